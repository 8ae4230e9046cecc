package scan_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/tree/scan"
)

func TestAGuestsListOfFilesIsBounded(t *testing.T) {
	huge := bytes.NewReader(binary.BigEndian.AppendUint64(nil, 128<<20+1))
	if _, err := scan.ReceiveReport(huge); !fault.Is(err, fault.Limit) {
		t.Errorf("a list of too many bytes gave %v", err)
	}
	many := bytes.Repeat(scan.Encode([]scan.Record{{Path: "a"}}), 1_000_001)
	if _, err := scan.Decode(string(many)); !fault.Is(err, fault.Limit) {
		t.Errorf("a list of too many paths gave %v", err)
	}
	if _, _, err := scan.DecodeScan("\x00" + string(many)); !fault.Is(err, fault.Limit) {
		t.Errorf("a scan of too many paths gave %v", err)
	}
	if records, err := scan.ReceiveFromHost(scan.ListReader(many)); len(records) != 1_000_001 {
		t.Errorf("the host's list gave %d records, %v", len(records), err)
	}
}

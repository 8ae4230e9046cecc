package wire

import (
	"bytes"
	"testing"
	"time"

	"github.com/berth/berth/fault"
)

func TestAnAnswerThatWouldSwellInMemoryIsRefused(t *testing.T) {
	// Gob goes by the names of fields, so these decode as FileInfo, at a byte each.
	type slim struct{ Exists bool }
	var stream bytes.Buffer
	if err := respond(&stream, make([]slim, 4_000_000), nil); err != nil {
		t.Fatal(err)
	}
	if list, err := answer[[]FileInfo](&stream); !fault.Is(err, fault.Limit) {
		t.Errorf("got %d entries, %v", len(list), err)
	}

	large := make([]FileInfo, 100_000)
	for i := range large {
		large[i] = FileInfo{Name: "name", Exists: true, Mode: 0o644, Size: 4096, ModTime: time.Unix(1e9, 0)}
	}
	if err := respond(&stream, large, nil); err != nil {
		t.Fatal(err)
	}
	if list, err := answer[[]FileInfo](&stream); len(list) != len(large) {
		t.Errorf("a large directory gave %d entries, %v", len(list), err)
	}
}

package scan

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"strings"

	"github.com/berth/berth/fault"
)

const (
	// maxList bounds an encoded list of the host's, at some ten million paths.
	maxList = 1 << 30
	// What a guest reports is not trusted, and takes up the host's memory.
	maxReport      = 128 << 20
	maxReportPaths = 1_000_000
)

// AppendString encodes a string of any bytes.
func AppendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// AppendEntry encodes an entry. The encoding is stored, so it cannot change.
func AppendEntry(b []byte, e Entry) []byte {
	for _, n := range [...]uint64{uint64(e.Kind), uint64(e.Skip), uint64(e.Mode), uint64(e.Size)} {
		b = binary.AppendUvarint(b, n)
	}
	return AppendString(b, e.Content)
}

// Encode encodes records. Two encodings, joined, are an encoding.
func Encode(records []Record) []byte {
	b := make([]byte, 0, 80*len(records))
	for _, r := range records {
		b = binary.AppendUvarint(AppendEntry(AppendString(b, r.Path), r.Entry), r.Stamp)
	}
	return b
}

// Decode reverses Encode, for no more records than a guest may report. They share
// the memory of data.
func Decode(data string) ([]Record, error) { return NewDecoder(data).records(maxReportPaths) }

// Records reads all that is left, as records.
func (d *Decoder) Records() ([]Record, error) { return d.records(math.MaxInt) }

func (d *Decoder) records(most int) ([]Record, error) {
	records := make([]Record, 0, min(most, len(d.rest)/64))
	for d.More() {
		if len(records) == most {
			return nil, tooMany("has over %d paths", most)
		}
		records = append(records, Record{Path: d.Path(), Entry: d.Entry(), Stamp: d.Uint()})
	}
	return records, d.Err()
}

func tooMany(format string, limit int) error {
	return fault.New(fault.Limit, "a list of files "+format, limit).
		WithHint("move the bulk of the files into a git-ignored directory with a CACHEDIR.TAG")
}

// Decoder reads encoded values, which it does not trust. After a bad one it
// returns zeros, and Err tells.
type Decoder struct {
	rest string
	bad  bool
}

// NewDecoder starts at the beginning of data.
func NewDecoder(data string) *Decoder { return &Decoder{rest: data} }

// More reports whether anything is left.
func (d *Decoder) More() bool { return d.rest != "" }

// Err fails with damaged if a value was malformed.
func (d *Decoder) Err() error {
	if d.bad {
		return fault.New(fault.Damaged, "a list of files is malformed")
	}
	return nil
}

func (d *Decoder) require(ok bool) bool {
	if !ok {
		d.rest, d.bad = "", true
	}
	return ok
}

// Uint reads what binary.AppendUvarint wrote.
func (d *Decoder) Uint() uint64 {
	if d.rest != "" && d.rest[0] < 0x80 {
		value := d.rest[0]
		d.rest = d.rest[1:]
		return uint64(value)
	}
	value, size := binary.Uvarint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if d.require(size > 0) {
		d.rest = d.rest[size:]
	}
	return value
}

// Text reads what AppendString wrote.
func (d *Decoder) Text() (text string) {
	if size := d.Uint(); d.require(size <= uint64(len(d.rest))) {
		text, d.rest = d.rest[:size], d.rest[size:]
	}
	return text
}

// Path reads a text that has to be a clean path beneath the root.
func (d *Decoder) Path() string {
	path := d.Text()
	start := 0
	for i := 0; i <= len(path); i++ {
		if i == len(path) || path[i] == '/' {
			d.require(i-start > 2 || path[start:i] != ".."[:i-start]) // nor "." or ""
			start = i + 1
		} else if path[i] == 0 {
			d.require(false)
		}
	}
	return path
}

// Entry reads what AppendEntry wrote.
func (d *Decoder) Entry() Entry {
	e := Entry{
		Kind: Kind(d.Uint()), Skip: Skip(d.Uint()), Mode: uint16(d.Uint()), Size: int64(d.Uint()), Content: d.Text(),
	}
	d.require(e.Kind <= Other && e.Skip <= OverBudget && e.Mode <= 0o7777 && e.Size >= 0)
	return e
}

// SendList writes what [ListReader] yields.
func SendList(w io.Writer, data []byte) error {
	_, err := io.Copy(w, ListReader(data))
	return err
}

// ListReader yields encoded data with its length in front.
func ListReader(data []byte) io.Reader {
	size := binary.BigEndian.AppendUint64(nil, uint64(len(data)))
	return io.MultiReader(bytes.NewReader(size), bytes.NewReader(data))
}

// ReceiveList reads what the host wrote with SendList, and not a byte more.
func ReceiveList(r io.Reader) (string, error) { return receiveList(r, maxList) }

func receiveList(r io.Reader, most int) (string, error) {
	var size uint64
	if err := binary.Read(r, binary.BigEndian, &size); err != nil || size == 0 {
		return "", err
	}
	if size > uint64(most) {
		return "", tooMany("takes over %d bytes", most)
	}
	var data strings.Builder
	data.Grow(int(min(size, 16<<20)))
	_, err := io.CopyN(&data, r, int64(size))
	return data.String(), err
}

// ReceiveReport is [ReceiveList] for what a guest sends.
func ReceiveReport(r io.Reader) (string, error) { return receiveList(r, maxReport) }

// EncodeScan encodes what a scan has found.
func EncodeScan(times Times, changes []Record) []byte {
	return append(AppendString(nil, string(times.Encode())), Encode(changes)...)
}

// DecodeScan reverses EncodeScan, for no more paths than a guest may report.
func DecodeScan(data string) (Times, []Record, error) {
	d, times := NewDecoder(data), Times{}
	if err := times.decode(d.Text(), maxReportPaths); err != nil {
		return nil, nil, err
	}
	changes, err := d.records(maxReportPaths)
	return times, changes, err
}

// ReceiveFromHost reads a list of records for a guest, which is told of the whole tree.
func ReceiveFromHost(r io.Reader) ([]Record, error) {
	data, err := ReceiveList(r)
	if err != nil {
		return nil, err
	}
	return NewDecoder(data).Records()
}

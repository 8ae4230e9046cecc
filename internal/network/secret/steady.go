package secret

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// SteadyReader is [Mask.Reader] for data on whose pieces nobody waits. It always holds back
// as many bytes, so nothing of a value passes, and no piece's size says whether the data
// resembles one.
func (m *Mask) SteadyReader(r io.Reader) io.Reader {
	const leastRead = 4096
	return bufio.NewReaderSize(&steadyReader{mask: m, source: r}, m.longest+leastRead)
}

// steadyReader needs room for more than the longest pattern at each read.
type steadyReader struct {
	mask   *Mask
	source io.Reader
	// tail and covered are as in [Stream].
	tail, covered []byte
	err           error
}

func (r *steadyReader) Read(p []byte) (int, error) {
	for r.err == nil {
		var n int
		held := copy(p, r.tail)
		n, r.err = r.source.Read(p[held:])
		data := p[:held+n]
		pass := max(0, len(data)-r.mask.longest)
		if errors.Is(r.err, io.EOF) {
			pass = len(data)
		}
		tail := bytes.Clone(data[pass:])
		r.mask.cover(data)
		keepCovered(data, r.tail, r.covered)
		r.tail, r.covered = tail, bytes.Clone(data[pass:])
		if pass > 0 {
			return pass, nil
		}
	}
	return 0, r.err
}

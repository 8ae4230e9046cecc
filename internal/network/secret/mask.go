package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	// shortestMasked keeps a value such as "admin" from being masked in every
	// download, which would corrupt that and give the value away.
	shortestMasked = 8
	// gram is how many bytes the filter looks at together.
	gram       = 4
	filterBits = 15
	// maxLead is how much of a pattern's start may pass before it is known to be
	// one. Otherwise a stream would stall whenever a message ended in its first byte.
	maxLead = 3
)

// Mask overwrites values with text of the same length, so that no length or
// offset in a response changes. Its streams may be used at the same time.
type Mask struct {
	patterns []pattern
	// Every pattern is long enough to have a gram that starts at a multiple of
	// stride, wherever it lies, and filter has those grams. So most bytes are skipped.
	stride  int
	longest int
	filter  [1 << filterBits / 64]uint64
}

type pattern struct{ text, cover []byte }

// Add has it overwrite a further value. It must not be in use yet.
func (m *Mask) Add(value string) { m.addValue(value, "") }

// Empty reports whether it has nothing to overwrite.
func (m *Mask) Empty() bool { return len(m.patterns) == 0 }

// addValue adds a value as servers are likely to write it: as it is, escaped for
// JSON or a URL, and anywhere within base64.
func (m *Mask) addValue(value, placeholder string) {
	if len(value) < shortestMasked {
		return
	}
	m.add(value, placeholder)
	quoted, _ := json.Marshal(value) // a string always encodes
	m.add(string(quoted[1:len(quoted)-1]), "")
	m.add(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value), "")
	m.add(strings.ReplaceAll(value, "/", `\/`), "")
	m.add(url.QueryEscape(value), "")
	for shift := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
		// The characters at each end also depend on what stands beside the value.
		core := encoded[(shift*8+5)/6 : (shift+len(value))*8/6]
		m.add(core, "")
		m.add(strings.ReplaceAll(strings.ReplaceAll(core, "+", "-"), "/", "_"), "")
	}
}

// add has text overwritten with cover if that is as long, and otherwise with x's.
func (m *Mask) add(text, cover string) {
	known := func(p pattern) bool { return string(p.text) == text }
	if len(text) < shortestMasked || slices.ContainsFunc(m.patterns, known) {
		return
	}
	if len(cover) != len(text) {
		cover = strings.Repeat("x", len(text))
	}
	p := pattern{[]byte(text), []byte(cover)}
	m.patterns, m.longest = append(m.patterns, p), max(m.longest, len(text))
	const widest = 32
	stride := min(len(text)-gram+1, widest)
	if m.stride == 0 || stride < m.stride {
		m.stride = stride
	}
	for i := range stride {
		h := hash(p.text[i:])
		m.filter[h/64] |= 1 << (h % 64)
	}
}

func hash(b []byte) uint32 { return binary.LittleEndian.Uint32(b) * 0x9e3779b1 >> (32 - filterBits) }

// cover overwrites every pattern that lies wholly in data, and reports whether there was one.
func (m *Mask) cover(data []byte) bool {
	type match struct {
		at    int
		cover []byte
	}
	var matches []match
	for at := 0; m.stride > 0 && at+gram <= len(data); at += m.stride {
		if h := hash(data[at:]); m.filter[h/64]&(1<<(h%64)) == 0 {
			continue
		}
		for _, p := range m.patterns {
			for start := max(0, at-m.stride+1); start <= at; start++ {
				if data[start] == p.text[0] && bytes.HasPrefix(data[start:], p.text) {
					matches = append(matches, match{start, p.cover})
				}
			}
		}
	}
	for _, found := range matches {
		copy(data[found.at:], found.cover)
	}
	return len(matches) > 0
}

// undecided returns where the end of data may be the start of a pattern, and how
// much of data can pass nevertheless.
func (m *Mask) undecided(data []byte) (from, pass int) {
	from, pass = len(data), len(data)
	for _, p := range m.patterns {
		for at := max(0, len(data)-len(p.text)+1); at < len(data); at++ {
			if data[at] == p.text[0] && bytes.HasPrefix(p.text, data[at:]) {
				from, pass = min(from, at), min(pass, at+min(maxLead, len(p.text)/shortestMasked))
				break
			}
		}
	}
	return from, pass
}

// Text returns a text with the values overwritten.
func (m *Mask) Text(text string) string {
	data := []byte(text)
	if !m.cover(data) {
		return text
	}
	return string(data)
}

// Header overwrites the values in a response's header or trailer, and drops a
// field whose name has one.
func (m *Mask) Header(header http.Header) {
	for name, lines := range header {
		for i, line := range lines {
			lines[i] = m.Text(line)
		}
		// A name's case has been changed on the way.
		inName := func(p pattern) bool {
			return len(name) >= len(p.text) && strings.Contains(strings.ToLower(name), strings.ToLower(string(p.text)))
		}
		if slices.ContainsFunc(m.patterns, inName) {
			delete(header, name)
		}
	}
}

// Stream masks data that comes in pieces, wherever it is split. It holds back only
// what may be the start of a value.
type Stream struct {
	mask *Mask
	// tail is the undecided end of the data as it came, and covered the same bytes
	// as they are to leave. The first passed of them have left already.
	tail, covered []byte
	passed        int
	// Found becomes true when something has been overwritten.
	Found bool
}

// Stream starts one.
func (m *Mask) Stream() *Stream { return &Stream{mask: m} }

// Next takes a piece, which it may change, and returns what can pass now.
func (s *Stream) Next(piece []byte) []byte {
	data := piece
	if len(s.tail) > 0 {
		data = slices.Concat(s.tail, piece)
	}
	from, pass := s.mask.undecided(data)
	pass = max(pass, s.passed)
	old, tail := s.tail, bytes.Clone(data[from:])
	if s.mask.cover(data) {
		s.Found = true
	}
	keepCovered(data, old, s.covered)
	out := data[s.passed:pass]
	s.tail, s.covered, s.passed = tail, bytes.Clone(data[from:]), pass-from
	return out
}

// keepCovered overwrites again what was overwritten in the tail with which data starts,
// since a value that ended there may have begun before it.
func keepCovered(data, tail, covered []byte) {
	for i, b := range covered {
		if b != tail[i] {
			data[i] = b
		}
	}
}

// Holding reports whether something has been held back.
func (s *Stream) Holding() bool { return s.passed < len(s.tail) }

// End returns what was held back. The stream can then take the next message.
func (s *Stream) End() []byte {
	rest := s.covered[s.passed:]
	s.tail, s.covered, s.passed = nil, nil, 0
	return rest
}

// Reader masks what is read from r. If that breaks off, what was held back is dropped.
func (m *Mask) Reader(r io.Reader) io.Reader { return &maskedReader{source: r, stream: m.Stream()} }

type maskedReader struct {
	source io.Reader
	stream *Stream
	ready  []byte
	err    error
}

func (r *maskedReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.source.Read(p)
		out := r.stream.Next(p[:n])
		if errors.Is(r.err, io.EOF) && r.stream.Holding() {
			out = slices.Concat(out, r.stream.End())
		}
		if len(out) > 0 && &out[0] == &p[0] {
			return len(out), nil
		}
		r.ready = out
	}
	if len(r.ready) == 0 {
		return 0, r.err
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

package proxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/berth/berth/internal/network/secret"
)

var (
	errUnreadable = errors.New("the response is compressed in a way that was not asked for, " +
		"so it cannot be checked for a secret")
	errEchoed = errors.New("a compressed response holds a secret")
)

// askReadable leaves a server only the encodings in which its response can be masked.
func askReadable(header http.Header) {
	header.Del("Sec-Websocket-Extensions")
	encoding := "identity"
	if accepts(header.Get("Accept-Encoding"), "gzip") && header.Get("Range") == "" {
		encoding = "gzip"
	}
	header.Set("Accept-Encoding", encoding)
}

func accepts(list, encoding string) bool {
	for item := range strings.SplitSeq(strings.ToLower(strings.ReplaceAll(list, " ", "")), ",") {
		name, weight, weighed := strings.Cut(item, ";q=")
		if name == encoding {
			return !weighed || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}

// maskResponse masks a response's body. Accepted is the client's own Accept-Encoding.
func maskResponse(response *http.Response, mask *secret.Mask, accepted string) error {
	if mask.Empty() {
		return nil
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		return maskWebSocket(response, mask)
	}
	bodiless := response.Request.Method == http.MethodHead || response.ContentLength == 0 ||
		response.StatusCode == http.StatusNotModified || response.StatusCode == http.StatusNoContent
	if bodiless {
		return nil
	}
	encodings := compressions(response.Header)
	masked := mask.Reader
	if response.ContentLength > 0 { // so it is no stream
		masked = mask.SteadyReader
	}
	var body io.Reader
	switch {
	case len(encodings) == 0:
		body = masked(response.Body)
	case len(encodings) > 1 || decoders[encodings[0]] == nil:
		return errUnreadable
	case accepts(accepted, encodings[0]):
		body = masked(&decoded{source: bufio.NewReader(response.Body), open: decoders[encodings[0]]})
		response.Header.Del("Content-Encoding")
		response.Header.Del("Content-Length")
		response.ContentLength = -1
	default:
		body = newVerbatim(response.Body, decoders[encodings[0]], mask)
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return nil
}

// compressions leaves out words such as "identity" and "UTF-8", which stores repeat from an upload.
func compressions(header http.Header) (names []string) {
	known := []string{"gzip", "deflate", "br", "zstd", "compress", "dcb", "dcz", "bzip2", "xz", "lz4", "snappy"}
	for name := range strings.SplitSeq(strings.Join(header.Values("Content-Encoding"), ","), ",") {
		name = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), "x-")
		if slices.Contains(known, name) {
			names = append(names, name)
		}
	}
	return names
}

type decoder func(io.Reader) (io.Reader, error)

// decoders read no further than they must from an [io.ByteReader], and give out
// what they have whenever the server has flushed.
var decoders = map[string]decoder{
	"gzip":    func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"deflate": func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
}

// decoded opens its decoder at the first read, so that the response's header need not wait for the body.
type decoded struct {
	source io.Reader
	open   decoder
	plain  io.Reader
}

func (d *decoded) Read(p []byte) (int, error) {
	if d.plain == nil {
		plain, err := d.open(d.source)
		if err != nil {
			return 0, err
		}
		d.plain = plain
	}
	return d.plain.Read(p)
}

// verbatim passes compressed bytes on unchanged, for a client that will not decode them
// and may check their hash, as pip does with an archive. It decodes them first, and
// breaks off before a secret.
type verbatim struct {
	source  *bufio.Reader
	plain   decoded
	stream  *secret.Stream
	scratch []byte
	// taken is what the decoder has consumed, and cleared the part that may pass.
	taken   bytes.Buffer
	cleared int
	err     error
}

func newVerbatim(body io.Reader, open decoder, mask *secret.Mask) *verbatim {
	// Twice a decoder's window, so that each read takes all that it has decoded.
	const scratch = 64 << 10
	v := &verbatim{source: bufio.NewReader(body), stream: mask.Stream(), scratch: make([]byte, scratch)}
	v.plain = decoded{source: verbatimSource{v}, open: open}
	return v
}

func (v *verbatim) Read(p []byte) (int, error) {
	for v.cleared == 0 && v.err == nil {
		var n int
		n, v.err = v.plain.Read(v.scratch)
		v.stream.Next(v.scratch[:n])
		switch {
		case v.stream.Found:
			v.err = errEchoed
		case errors.Is(v.err, io.EOF), v.err == nil && !v.stream.Holding():
			v.cleared = v.taken.Len()
		}
	}
	if v.cleared == 0 {
		return 0, v.err
	}
	n, _ := v.taken.Read(p[:min(len(p), v.cleared)])
	v.cleared -= n
	return n, nil
}

// verbatimSource keeps what the decoder reads.
type verbatimSource struct{ *verbatim }

// maxUncleared stops a server whose bytes decode to nothing from filling the memory.
const maxUncleared = 8 << 20

func (s verbatimSource) Read(p []byte) (int, error) {
	if s.taken.Len() > maxUncleared {
		return 0, errUnreadable
	}
	n, err := s.source.Read(p)
	s.taken.Write(p[:n])
	return n, err
}

func (s verbatimSource) ReadByte() (byte, error) {
	if s.taken.Len() > maxUncleared {
		return 0, errUnreadable
	}
	b, err := s.source.ReadByte()
	if err == nil {
		s.taken.WriteByte(b)
	}
	return b, err
}

package proxy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"

	"github.com/berth/berth/internal/network/secret"
)

// The bits of a frame's first two bytes, from RFC 6455.
const (
	finalBit, reservedBits, controlBit, opcodeBits = 0x80, 0x70, 0x08, 0x0f
	maskedBit, length16, length64                  = 0x80, 126, 127

	// maxFragment is the size above which a frame is passed on in several.
	maxFragment = 1 << 20
)

var errFrame = errors.New("the server sent a WebSocket frame that cannot be checked for a secret")

// maskWebSocket masks the messages that a server sends. The client's pass as they are.
func maskWebSocket(response *http.Response, mask *secret.Mask) error {
	conn, ok := response.Body.(io.ReadWriteCloser)
	if !ok || response.Header.Get("Sec-Websocket-Extensions") != "" {
		return errUnreadable
	}
	mask.Header(response.Header)
	response.Status = http.StatusText(response.StatusCode)
	response.Body = struct {
		io.Reader
		io.WriteCloser
	}{newFrames(conn, mask), conn}
	return nil
}

// frames reads a server's frames, and writes each again with its payload masked. A value
// may span the fragments of a message, so the end of one can move into the next.
type frames struct {
	in      *bufio.Reader
	mask    *secret.Mask
	message *secret.Stream
	// first is the first byte of the frame being read, of whose payload some is left.
	first byte
	left  uint64
	ready []byte
}

func newFrames(r io.Reader, mask *secret.Mask) *frames {
	return &frames{in: bufio.NewReader(r), mask: mask, message: mask.Stream()}
}

func (f *frames) Read(p []byte) (int, error) {
	if len(f.ready) == 0 {
		if err := f.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}

func (f *frames) next() error {
	if f.left == 0 {
		if err := f.readHeader(); err != nil {
			return err
		}
	}
	payload := make([]byte, min(f.left, maxFragment))
	if _, err := io.ReadFull(f.in, payload); err != nil {
		return err
	}
	f.left -= uint64(len(payload))
	first := f.first
	switch {
	case first&controlBit != 0:
		payload = []byte(f.mask.Text(string(payload)))
	case f.left > 0:
		first &^= finalBit
		f.first &^= opcodeBits // the rest continues it
		payload = f.message.Next(payload)
	case first&finalBit != 0:
		payload = f.message.Next(payload)
		payload = slices.Concat(payload, f.message.End())
	default:
		payload = f.message.Next(payload)
	}
	f.ready = frame(first, payload)
	return nil
}

func (f *frames) readHeader() error {
	var head [2]byte
	if _, err := io.ReadFull(f.in, head[:]); err != nil {
		return err
	}
	if head[0]&reservedBits != 0 || head[1]&maskedBit != 0 || head[0]&controlBit != 0 && head[1] >= length16 {
		return errFrame
	}
	f.first, f.left = head[0], uint64(head[1])
	if head[1] < length16 {
		return nil
	}
	var length [8]byte
	field := length[:]
	if head[1] == length16 {
		field = length[6:]
	}
	_, err := io.ReadFull(f.in, field)
	f.left = binary.BigEndian.Uint64(length[:])
	return err
}

func frame(first byte, payload []byte) []byte {
	head := []byte{first, byte(len(payload))}
	switch n := len(payload); {
	case n > math.MaxUint16:
		head = binary.BigEndian.AppendUint64([]byte{first, length64}, uint64(n))
	case n >= length16:
		head = binary.BigEndian.AppendUint16([]byte{first, length16}, uint16(n))
	}
	return append(head, payload...)
}

package e2b

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/fault"
)

// Connect's JSON framing. A unary call is a plain POST. In a stream, each message has a
// byte of flags and its length before it, and the last one has the outcome.
const (
	unaryType  = "application/json"
	streamType = "application/connect+json"

	frameHeader = 5
	lastFrame   = 2

	// heartbeat keeps proxies from dropping a stream that has nothing to say.
	heartbeat = 15 * time.Second
)

// none is a message without fields.
type none struct{}

type rpcError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

type streamEnd struct {
	Error *rpcError `json:"error,omitempty"`
}

// errDeadline is the end of the time that the client gave a stream.
var errDeadline = fault.New(fault.Canceled, "the time-out has passed")

func (c *call) isRPC() bool { return c.route.inside && strings.Contains(c.route.name, ".") }

func (c *call) mediaType() string {
	media, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	return media
}

func (c *call) expect(media string) error {
	encoding := c.r.Header.Get("Content-Encoding") + c.r.Header.Get("Connect-Content-Encoding")
	if c.mediaType() == media && (encoding == "" || encoding == "identity") {
		return nil
	}
	return unsupported("encoding for this call but plain "+media, "use Connect's JSON codec, with no compression")
}

// timeout is the time that the client gives the call, or zero.
func (c *call) timeout() (time.Duration, error) {
	text := c.r.Header.Get("Connect-Timeout-Ms")
	if text == "" {
		return 0, nil
	}
	ms, err := strconv.ParseUint(text, 10, 40)
	if err != nil {
		return 0, fault.New(fault.Invalid, "%.40q is not a time-out in milliseconds", text)
	}
	return time.Duration(ms) * time.Millisecond, nil
}

func unary[In, Out any](run func(context.Context, *call, In) (Out, error)) func(context.Context, *call) error {
	return func(ctx context.Context, c *call) error {
		if err := c.expect(unaryType); err != nil {
			return err
		}
		request, err := decode[In](c.body)
		if err != nil {
			return err
		}
		answer, err := run(ctx, c, request)
		if err != nil {
			return err
		}
		return c.reply(http.StatusOK, answer)
	}
}

// stream sends the messages of one call. It is safe for concurrent use.
type stream[Out any] struct {
	c  *call
	mu sync.Mutex
}

func (s *stream[Out]) send(message Out) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.c.writeFrame(0, message)
}

// keepAlive sends a message from time to time, until stop is called.
func (s *stream[Out]) keepAlive(message Out) (stop func()) {
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(heartbeat):
				_ = s.send(message) // a client that has gone ends the context
			}
		}
	})
	return func() {
		close(done)
		beating.Wait()
	}
}

func streaming[In, Out any](
	run func(context.Context, *call, In, *stream[Out]) error,
) func(context.Context, *call) error {
	return func(ctx context.Context, c *call) error {
		if err := c.expect(streamType); err != nil {
			return err
		}
		request, err := readFrame[In](strings.NewReader(string(c.body)))
		if errors.Is(err, io.EOF) {
			return fault.New(fault.Invalid, "the request has no message")
		} else if err != nil {
			return err
		}
		limit, err := c.timeout()
		if err != nil {
			return err
		}
		if limit > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, limit, errDeadline)
			defer cancel()
		}
		err = run(ctx, c, request, &stream[Out]{c: c})
		switch {
		case err == nil:
			return c.writeFrame(lastFrame, streamEnd{})
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
		return err
	}
}

// readFrame returns EOF only between messages.
func readFrame[T any](r io.Reader) (message T, _ error) {
	broken := fault.New(fault.Invalid, "the request broke off inside a message")
	var header [frameHeader]byte
	_, err := io.ReadFull(r, header[:])
	size := int64(binary.BigEndian.Uint32(header[1:]))
	switch {
	case errors.Is(err, io.EOF):
		return message, io.EOF
	case err != nil:
		return message, broken
	case header[0] != 0:
		return message, unsupported("compressed messages", "turn compression off")
	case size > maxBody:
		return message, tooLarge()
	}
	data, err := io.ReadAll(io.LimitReader(r, size))
	if err != nil || int64(len(data)) < size {
		return message, broken
	}
	return decode[T](data)
}

func (c *call) writeFrame(flags byte, message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if !c.answering {
		c.answering = true
		c.w.Header().Set("Content-Type", streamType)
		c.w.Header().Set("X-Accel-Buffering", "no")
	}
	_, err = c.w.Write(append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(data))), data...))
	if err == nil {
		err = http.NewResponseController(c.w).Flush()
	}
	if err != nil {
		return fault.New(fault.Canceled, "the client has gone: %w", err)
	}
	return nil
}

func (c *call) failRPC(err error) {
	code, status := rpcCode(err)
	failure := rpcError{Code: code, Message: message(err)}
	if c.mediaType() == streamType {
		_ = c.writeFrame(lastFrame, streamEnd{Error: &failure})
	} else {
		_ = c.reply(status, failure)
	}
}

// rpcCode returns Connect's code for an error, with the status that goes with it.
func rpcCode(err error) (string, int) {
	if _, gone := errors.AsType[notRunning](err); gone {
		return "unavailable", http.StatusServiceUnavailable
	}
	if errors.Is(err, errDeadline) {
		return "deadline_exceeded", http.StatusGatewayTimeout
	}
	switch code := fault.From(err).Code; code {
	case fault.NotFound:
		return "not_found", http.StatusNotFound
	case fault.Invalid, fault.Missing, fault.PathEscape:
		return "invalid_argument", http.StatusBadRequest
	case fault.Exists:
		return "already_exists", http.StatusConflict
	case fault.Unauthorized:
		return "unauthenticated", http.StatusUnauthorized
	case fault.Denied:
		return "permission_denied", http.StatusForbidden
	case fault.Limit:
		return "resource_exhausted", http.StatusTooManyRequests
	case fault.Unsupported:
		return "unimplemented", http.StatusNotImplemented
	case fault.Damaged:
		return "data_loss", http.StatusInternalServerError
	case fault.Busy, fault.Canceled, fault.OutcomeUnknown:
		return "aborted", http.StatusConflict
	default:
		if code.Rejects() {
			return "failed_precondition", http.StatusBadRequest
		}
		return "internal", http.StatusInternalServerError
	}
}

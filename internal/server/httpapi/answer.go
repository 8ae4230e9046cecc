package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
)

const (
	// heartbeat keeps proxies from dropping an answer that has nothing to say.
	heartbeat = 15 * time.Second
	// socketGrace is how long a socket outlives its operation's context, so that
	// the client can be told why it ends.
	socketGrace = 2 * time.Second

	eventStream = "text/event-stream"
	octetStream = "application/octet-stream"
)

// answer writes what an operation has to say, in the form that the client can
// take: frames if it accepts them, else server-sent events for a sequence and
// the bare bytes or result otherwise. Until something has been written, a
// failure has its own HTTP status.
type answer struct {
	w http.ResponseWriter
	// media is the content type once the answer has started to stream.
	media  string
	conn   *websocket.Conn
	socket *httpwire.Socket

	mu             sync.Mutex
	started, ended bool
	keepAlive      *time.Timer
}

func newAnswer(w http.ResponseWriter, r *http.Request, k kind) *answer {
	a := &answer{w: w}
	switch {
	case k == bothWays, strings.Contains(r.Header.Get("Accept"), httpwire.Frames):
		a.media = httpwire.Frames
	case k == itemsOut:
		a.media = eventStream
	case k == bytesOut:
		a.media = octetStream
	}
	return a
}

// accept upgrades to a WebSocket and returns its first item, the request.
func (a *answer) accept(ctx context.Context, r *http.Request) ([]byte, error) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return nil, fault.New(fault.Invalid, "this operation needs a WebSocket")
	}
	// The Origin header has been judged already, by stricter rules.
	conn, err := websocket.Accept(a.w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		a.ended = true // Accept has answered
		return nil, fault.New(fault.Invalid, "%w", err)
	}
	a.conn, a.socket = conn, httpwire.NewSocket(context.WithoutCancel(ctx), conn)
	drop := func() { a.socket.Close() }
	context.AfterFunc(ctx, func() { time.AfterFunc(socketGrace, drop) })
	defer time.AfterFunc(bodyWait, drop).Stop()
	first, err := a.socket.Receive()
	if err == nil && first.Item == nil {
		err = fault.New(fault.Invalid, `a socket's first message must be {"item": REQUEST}`)
	}
	return first.Item, err
}

// begin returns the context for the operation, whose progress it passes on.
func (a *answer) begin(ctx context.Context) context.Context {
	if a.media != httpwire.Frames && a.media != eventStream {
		return ctx
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	first := heartbeat
	if a.media == eventStream {
		first = time.Second // until then its client cannot tell that it is connected
	}
	a.keepAlive = time.AfterFunc(first, func() {
		if a.send(httpwire.Frame{}, "", nil) == nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.keepAlive.Reset(heartbeat)
		}
	})
	return berth.WithProgress(ctx, func(p api.Progress) {
		_ = a.send(httpwire.Frame{Progress: &p}, "", nil) // a client that has gone cancels the context
	})
}

// Write sends a download's bytes.
func (a *answer) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := a.send(httpwire.Frame{Data: int64(len(p))}, "", p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (a *answer) send(frame httpwire.Frame, id string, data []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended {
		return io.ErrClosedPipe
	}
	if err := a.write(frame, id, data); err != nil || a.socket != nil {
		return err
	}
	return http.NewResponseController(a.w).Flush()
}

func (a *answer) write(frame httpwire.Frame, id string, data []byte) (err error) {
	if a.socket != nil {
		return a.socket.SendFrame(frame)
	}
	if !a.started {
		a.started = true
		a.w.Header().Set("Content-Type", a.media)
		a.w.Header().Set("X-Accel-Buffering", "no")
	}
	switch a.media {
	case httpwire.Frames:
		err = json.NewEncoder(a.w).Encode(frame)
	case eventStream:
		err = writeEvent(a.w, frame, id)
	}
	if err == nil {
		_, err = a.w.Write(data)
	}
	if err != nil {
		return fault.New(fault.Canceled, "the client has gone: %w", err)
	}
	return nil
}

// writeEvent spells a frame as a server-sent event.
func writeEvent(w io.Writer, frame httpwire.Frame, id string) (err error) {
	switch {
	case frame.Item != nil:
		_, err = fmt.Fprintf(w, "id: %s\ndata: %s\n\n", id, frame.Item)
	case frame.Result != nil:
		_, err = io.WriteString(w, "event: end\ndata: {}\n\n")
	case frame.Error != nil:
		text, _ := json.Marshal(frame) // it holds only strings
		_, err = fmt.Fprintf(w, "event: failure\ndata: %s\n\n", text)
	default:
		_, err = io.WriteString(w, ":\n\n")
	}
	return err
}

// handOver lets someone else answer instead, unless this answer has started.
// It reports whether they did.
func (a *answer) handOver(other func(http.ResponseWriter) bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.started || a.socket != nil {
		return false
	}
	a.ended = true // also if other panics
	a.ended = other(a.w)
	return a.ended
}

// end sends the outcome.
func (a *answer) end(result any, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.keepAlive != nil {
		a.keepAlive.Stop()
	}
	if a.ended {
		return
	}
	a.ended = true
	var last httpwire.Frame
	if err == nil {
		last.Result, err = json.Marshal(result)
	}
	last.Error = httpwire.OfRequest(a.w, fault.From(err))
	switch {
	case a.socket != nil:
		_ = a.socket.SendFrame(last) // nobody is left to tell if these fail
		_ = a.conn.Close(websocket.StatusNormalClosure, "")
	case !a.started && err != nil:
		httpwire.Fail(a.w, err)
	case !a.started && (a.media == "" || a.media == httpwire.Frames):
		httpwire.Reply(a.w, last.Result)
	case a.media == octetStream && err != nil:
		panic(http.ErrAbortHandler) // bare bytes have no other way to say that they are not whole
	default:
		_ = a.write(last, "", nil)
	}
}

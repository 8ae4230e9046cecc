package httpwire

import (
	"bytes"
	"context"
	"encoding/json"
	"io"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

const maxMessage = 8 << 20

// Socket is either end of an operation that runs over a WebSocket. The client
// sends the request as its first item. Then both sides send items (JSON) and
// data (bytes) as the operation defines, until the server sends the result.
//
// Any number of goroutines may send; one at a time may receive.
type Socket struct {
	ctx    context.Context
	conn   *websocket.Conn
	buffer bytes.Buffer
	result json.RawMessage
	ended  error
}

// Message is what the other end sent: an item when Item is set, else data.
type Message struct {
	Item json.RawMessage
	// Data is valid until the next Receive.
	Data []byte
}

// NewSocket wraps a connection. The socket closes when ctx ends, and passes
// the progress that it receives to ctx's sink.
func NewSocket(ctx context.Context, conn *websocket.Conn) *Socket {
	conn.SetReadLimit(maxMessage)
	return &Socket{ctx: ctx, conn: conn}
}

// SendFrame sends a frame as it is.
func (s *Socket) SendFrame(frame Frame) error { return s.lost(wsjson.Write(s.ctx, s.conn, frame)) }

// Send sends an item.
func (s *Socket) Send(item any) error {
	raw, err := json.Marshal(item)
	if err != nil {
		return err
	}
	return s.SendFrame(Frame{Item: raw})
}

// SendData sends bytes as one message.
func (s *Socket) SendData(data []byte) error {
	return s.lost(s.conn.Write(s.ctx, websocket.MessageBinary, data))
}

// Receive returns the next message. It returns io.EOF once the result has
// arrived, the operation's error if it failed, and outcome_unknown if the
// other end went away.
func (s *Socket) Receive() (Message, error) {
	for s.ended == nil {
		kind, data, err := s.next()
		var frame Frame
		switch {
		case err != nil:
			s.ended = s.lost(err)
		case kind == websocket.MessageBinary:
			return Message{Data: data}, nil
		case json.Unmarshal(data, &frame) != nil:
			s.ended = fault.New(fault.Invalid, "a text message on the socket is not a JSON frame")
		case frame.Item != nil:
			return Message{Item: frame.Item}, nil
		case frame.Progress != nil:
			caller.Report(s.ctx, *frame.Progress)
		case frame.Error != nil:
			s.ended = frame.Error
		case frame.Result != nil:
			s.result, s.ended = frame.Result, io.EOF
		}
	}
	return Message{}, s.ended
}

// next reads a message into the one buffer, so that a stream of gigabytes makes
// no work for the garbage collector.
func (s *Socket) next() (websocket.MessageType, []byte, error) {
	kind, message, err := s.conn.Reader(s.ctx)
	s.buffer.Reset()
	if err == nil {
		_, err = s.buffer.ReadFrom(message)
	}
	return kind, s.buffer.Bytes(), err
}

// Result decodes the operation's result, once Receive has returned io.EOF.
func (s *Socket) Result(into any) error { return json.Unmarshal(s.result, into) }

// Close drops the connection.
func (s *Socket) Close() error { return s.conn.CloseNow() }

func (s *Socket) lost(err error) error {
	if err == nil {
		return nil
	}
	return Lost(s.ctx, err)
}

// Lost explains a connection that broke after the request was sent. It does
// not wrap err, which may be an io.EOF that would pass for a proper end.
func Lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fault.From(ctx.Err())
	}
	return fault.New(fault.OutcomeUnknown, "the connection to berth broke before the operation ended (%s)",
		err.Error()).WithHint("repeat the command; it finishes whatever was interrupted")
}

// On a process's socket the client's data is stdin, and an empty message its
// EOF. The first byte of the server's data says which stream the rest is.
const (
	Stdout byte = 1
	Stderr byte = 2
)

// InputWindow is how many data messages a client may send ahead of their
// receipts. Within it, a process that reads nothing still gets its signals.
const InputWindow = 8

// ProcessItem is a message on a process's socket. One field is set.
type ProcessItem struct {
	// The server sends Started before any output, and a Receipt for each data
	// message that it has passed on.
	Started *api.Process `json:"started,omitempty"`
	Receipt bool         `json:"receipt,omitempty"`

	// The client sends the rest. CloseStdout says that nobody reads it any more.
	Signal      api.StopMode      `json:"signal,omitempty"`
	Resize      *api.TerminalSize `json:"resize,omitempty"`
	CloseStdout bool              `json:"close_stdout,omitempty"`
}

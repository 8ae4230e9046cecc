// Package duplex makes calls in both directions over one socket.
//
// A call that is made with the context of a handler is within the call that the
// handler answers. Its own handler then gets the values of the context with which
// that outer call was made. So values pass through any depth of callbacks, and
// never cross the socket: the other end can name a context, but not make one.
package duplex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
)

const (
	// MaxBody is the size of the largest request or reply, as JSON.
	MaxBody = 64 << 20
	// A larger body than maxPiece goes ahead of its message, as data.
	maxPiece = 1 << 20
	// maxOpen limits the calls that one end answers at a time, and maxHeld the values that it holds.
	maxOpen = 1024
	maxHeld = 16384
)

// message is a request if it has a method. Otherwise it cancels the sender's
// request with that ID, or reports on or answers the receiver's.
type message struct {
	ID       uint64          `json:"id"`
	Method   string          `json:"method,omitempty"`
	Within   uint64          `json:"within,omitempty"`
	Cancel   bool            `json:"cancel,omitempty"`
	Progress *api.Progress   `json:"progress,omitempty"`
	Body     json.RawMessage `json:"body,omitempty"`
	Error    *fault.Error    `json:"error,omitempty"`
}

// Peer is one end. It is safe for concurrent use once its handlers have been added.
type Peer struct {
	socket   *httpwire.Socket
	logger   *slog.Logger
	handlers map[string]handler
	sending  sync.Mutex
	// life is the context of calls that are within no other.
	life    context.Context
	end     context.CancelCauseFunc
	gone    chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	last     uint64
	asked    map[uint64]*question
	handling map[uint64]context.CancelFunc
	held     map[Handle]held
}

type handler func(ctx context.Context, body json.RawMessage) (json.RawMessage, error)

// question is a call of this end that has no reply yet.
type question struct {
	ctx   context.Context
	reply chan message
}

// New returns an end whose handlers are cancelled when ctx or the socket ends.
// The logger gets their panics.
func New(ctx context.Context, socket *httpwire.Socket, logger *slog.Logger) *Peer {
	p := &Peer{
		socket: socket, logger: logger, handlers: map[string]handler{}, gone: make(chan struct{}),
		asked: map[uint64]*question{}, handling: map[uint64]context.CancelFunc{}, held: map[Handle]held{},
	}
	p.life, p.end = context.WithCancelCause(ctx)
	release.Handle(p, p.release)
	return p
}

// Life ends with the socket, or with the context that [New] was given.
func (p *Peer) Life() context.Context { return p.life }

// Serve receives until the socket ends.
func (p *Peer) Serve() {
	err := p.receive()
	if errors.Is(err, io.EOF) {
		err = fault.New(fault.Canceled, "the session has ended")
	}
	p.end(err)
	close(p.gone)
}

// Drain waits for the handlers, and releases what is still held. Call it after [Peer.Life] has ended.
func (p *Peer) Drain() {
	p.mu.Lock()
	all := p.held
	p.held = nil
	p.mu.Unlock()
	p.running.Wait()
	for _, h := range all {
		_ = h.release(p.life) // nobody is left to tell
	}
}

func (p *Peer) receive() error {
	var ahead []byte
	for {
		received, err := p.socket.Receive()
		if err != nil {
			return err
		}
		if received.Item == nil {
			if len(ahead)+len(received.Data) > MaxBody {
				return errTooLarge()
			}
			ahead = append(ahead, received.Data...)
			continue
		}
		var m message
		if err := json.Unmarshal(received.Item, &m); err != nil {
			return fault.New(fault.Invalid, "a message of the session cannot be read: %w", err)
		}
		if ahead != nil {
			m.Body, ahead = ahead, nil
		}
		if err := p.dispatch(m); err != nil {
			return err
		}
	}
}

func (p *Peer) dispatch(m message) error {
	if m.Method != "" {
		return p.accept(m)
	}
	p.mu.Lock()
	q, cancel := p.asked[m.ID], p.handling[m.ID]
	if !m.Cancel && m.Progress == nil {
		delete(p.asked, m.ID)
	}
	p.mu.Unlock()
	switch {
	case m.Cancel && cancel != nil:
		cancel()
	case m.Cancel || q == nil:
	case m.Progress != nil:
		caller.Report(q.ctx, *m.Progress)
	default:
		q.reply <- m
	}
	return nil
}

type (
	peerKey   struct{}
	withinKey struct{ *Peer }
)

// Of returns the end that is answering the context's call, or nil.
func Of(ctx context.Context) *Peer {
	p, _ := ctx.Value(peerKey{}).(*Peer)
	return p
}

// accept starts the handler of a request.
func (p *Peer) accept(m message) error {
	p.mu.Lock()
	outer, open := p.asked[m.Within], len(p.handling)
	switch {
	case p.handling[m.ID] != nil:
		p.mu.Unlock()
		return fault.New(fault.Invalid, "two calls of the session have the id %d", m.ID)
	case p.life.Err() != nil:
		p.mu.Unlock()
		return p.answer(m.ID, nil, fault.New(fault.Canceled, "the session has ended; nothing was done"))
	case open >= maxOpen:
		p.mu.Unlock()
		return p.answer(m.ID, nil,
			fault.New(fault.Limit, "the session has %d calls under way; nothing was done", maxOpen))
	}
	defer p.mu.Unlock()
	ctx := p.life
	if outer != nil {
		ctx = outer.ctx
	}
	ctx = context.WithValue(context.WithValue(ctx, peerKey{}, p), withinKey{p}, m.ID)
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p.handling[m.ID] = cancel
	p.running.Go(func() {
		stop := context.AfterFunc(p.life, cancel)
		body, err := p.handle(ctx, m)
		stop()
		cancel()
		p.mu.Lock()
		delete(p.handling, m.ID)
		p.mu.Unlock()
		_ = p.answer(m.ID, body, err) // Serve notices a socket that has broken
	})
	return nil
}

// ForwardProgress sends what is reported to a handler's context on to its caller.
func (p *Peer) ForwardProgress(ctx context.Context) context.Context {
	id := p.within(ctx)
	return caller.WithProgress(ctx, func(progress api.Progress) {
		_ = p.send(message{ID: id, Progress: &progress}) // Serve notices a socket that has broken
	})
}

func (p *Peer) within(ctx context.Context) uint64 {
	id, _ := ctx.Value(withinKey{p}).(uint64)
	return id
}

func (p *Peer) answer(id uint64, body json.RawMessage, err error) error {
	return p.send(message{ID: id, Body: body, Error: Failure(err)})
}

// Failure is an error as it is sent. That leaves out the context which was wrapped
// around a [fault.Error], because a model may not read it.
func Failure(err error) *fault.Error {
	known, _ := errors.AsType[*fault.Error](err)
	return cmp.Or(known, fault.From(err))
}

func (p *Peer) send(m message) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	if len(m.Body) > maxPiece {
		for piece := range slices.Chunk(m.Body, maxPiece) {
			if err := p.socket.SendData(piece); err != nil {
				return err
			}
		}
		m.Body = nil
	}
	return p.socket.Send(m)
}

func errTooLarge() error {
	return fault.New(fault.Limit, "a message of a remote session can hold at most %d MiB", MaxBody>>20).
		WithHint("pass less at a time, or upload the content as a file")
}

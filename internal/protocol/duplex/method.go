package duplex

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"runtime/debug"
	"time"

	"github.com/berth/berth/fault"
)

const (
	// cancelWait is how long a cancelled call waits for the other end to stop.
	cancelWait = 15 * time.Second
	// reasonWait is how long one that could not be sent waits to learn why.
	reasonWait = time.Second
)

// Method is the name of a call, with the types of its request and its reply.
type Method[In, Out any] string

// None is the request or reply of a method that has none.
type None struct{}

// Handle has f answer the method. A request with an unknown field is refused, so
// that a restriction which this end does not know is never dropped.
func (m Method[In, Out]) Handle(p *Peer, f func(context.Context, In) (Out, error)) {
	p.handlers[string(m)] = func(ctx context.Context, body json.RawMessage) (json.RawMessage, error) {
		var in In
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&in); err != nil {
			return nil, fault.New(fault.Invalid, "the request for %s cannot be read: %w", m, err).
				WithHint("the client and the server may be different versions of berth")
		}
		out, err := f(ctx, in)
		if err != nil {
			return nil, err
		}
		return encode(out)
	}
}

func (p *Peer) handle(ctx context.Context, m message) (_ json.RawMessage, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			p.logger.Error("panic", "method", m.Method, "cause", cause, "stack", string(debug.Stack()))
			err = fault.New(fault.Internal, "%s failed at the other end of the session, which has logged why", m.Method)
		}
	}()
	f := p.handlers[m.Method]
	if f == nil {
		return nil, fault.New(fault.Unsupported, "the other end of the session has no %.64q", m.Method).
			WithHint("it may be an older berth")
	}
	return f(ctx, m.Body)
}

func encode[T any](value T) (json.RawMessage, error) {
	body, err := json.Marshal(value)
	if len(body) > MaxBody {
		return nil, errTooLarge()
	}
	return body, err
}

// Call waits for the reply. When the context ends, the handler is cancelled and
// its reply still awaited, as it would be if it were a function.
func (m Method[In, Out]) Call(ctx context.Context, p *Peer, in In) (out Out, err error) {
	body, err := encode(in)
	if err != nil {
		return out, err
	}
	reply, err := p.ask(ctx, message{Method: string(m), Within: p.within(ctx), Body: body})
	switch {
	case err != nil:
		return out, err
	case reply.Error == nil:
		return out, json.Unmarshal(reply.Body, &out)
	case reply.Error.Code == fault.Canceled && ctx.Err() != nil:
		return out, fault.From(ctx.Err())
	}
	return out, reply.Error
}

func (p *Peer) ask(ctx context.Context, request message) (message, error) {
	q := &question{ctx: ctx, reply: make(chan message, 1)}
	p.mu.Lock()
	p.last++
	request.ID, p.asked[p.last] = p.last, q
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.asked, request.ID)
	}()
	// A send can block on a connection that has stalled, and must not keep a cancelled call.
	failed := make(chan error, 1)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if err := p.send(request); err != nil {
			failed <- err
		}
	}()
	cancelled := ctx.Done()
	var (
		overdue <-chan time.Time
		sendErr error
	)
	for {
		select {
		case reply := <-q.reply:
			return reply, nil
		case sendErr = <-failed: // the other end's last message may say why it has gone
			overdue = time.After(reasonWait)
		case <-p.gone:
			if len(q.reply) == 0 {
				return message{}, Failure(context.Cause(p.life))
			}
		case <-cancelled:
			cancelled, overdue = nil, time.After(cancelWait)
			go func() {
				<-sent
				_ = p.send(message{ID: request.ID, Cancel: true}) // Serve notices a socket that has broken
			}()
		case <-overdue:
			return message{}, Failure(cmp.Or(sendErr, ctx.Err()))
		}
	}
}

// Package hosted serves a session whose custom tools, middleware and child agents
// run in a client. It opens an ordinary session of the library, with options that
// call back. So the client is held to the gate exactly as an embedding program is.
package hosted

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/protocol/sessionwire"
)

type none = duplex.None

// Socket is a client's, with what the server provides for it.
type Socket struct {
	*httpwire.Socket
	// Guard admits one request on it, as it would an HTTP request for op whose
	// Berth-Env header is env. It fails with [ErrMoved] in place of forwarding.
	Guard  func(ctx context.Context, op ops.Op, env string, run func(context.Context) error) error
	Logger *slog.Logger
}

// ErrMoved says that another replica has taken the workspace since the socket was opened.
var ErrMoved = errors.New("another replica has the workspace")

// host is the server's end of one socket.
type host struct {
	peer   *duplex.Peer
	socket Socket
	root   *session
	// rootTools belong to root. Tools that are built after it has opened are a child's.
	rootTools *toolset
	opened    atomic.Bool
}

// session remembers which tools the client has been told of.
type session struct {
	*berth.Session
	mu   sync.Mutex
	told []api.Tool
}

// Serve opens a session, and closes it when the socket or the context ends.
func Serve(ctx context.Context, w *berth.Workspace, req api.OpenSessionRequest, socket Socket) error {
	h := &host{peer: duplex.New(ctx, socket.Socket, socket.Logger), socket: socket}
	h.rootTools = &toolset{peer: h.peer}
	options, err := h.options(req)
	if err != nil {
		return err
	}
	root, err := w.OpenSession(ctx, options)
	if err != nil {
		return err
	}
	h.root = &session{Session: root}
	h.opened.Store(true)

	h.handleSession()
	h.handleCallbacks()
	h.handleBindings()
	go h.peer.Serve()
	<-h.peer.Life().Done()
	err = root.Close(context.WithoutCancel(ctx))
	h.peer.Drain()
	return errors.Join(ctx.Err(), err)
}

func (h *host) handleSession() {
	sessionwire.Open.Handle(h.peer, func(context.Context, none) (sessionwire.Opened, error) {
		return h.root.describe(sessionwire.Root), nil
	})
	guarded(h, ops.Op(ops.CallTools), sessionwire.Batch, batch)
	guarded(h, ops.Op(ops.RecheckEvidence), sessionwire.Recheck, noResult((*berth.Session).Recheck))
	guarded(h, ops.Op(ops.PublishActivity), sessionwire.Publish, noResult((*berth.Session).Publish))
	guarded(h, ops.Op(ops.ListNotices), sessionwire.Notice, h.nextNotice)
	sessionwire.Close.Handle(h.peer, func(ctx context.Context, which duplex.Handle) (none, error) {
		s, err := h.session(which)
		if err != nil {
			return none{}, nil // a child's has been closed for it
		}
		return none{}, s.Close(ctx)
	})
}

func batch(ctx context.Context, s *berth.Session, packed []sessionwire.Call) ([]api.ToolResult, error) {
	calls := make([]api.ToolCall, len(packed))
	for i, call := range packed {
		calls[i] = call.Unpack()
	}
	return s.Batch(ctx, calls)
}

func (h *host) nextNotice(ctx context.Context, s *berth.Session, req api.NoticesRequest) (*api.Notice, error) {
	for notice, err := range s.Notices(ctx, req) {
		return &notice, err
	}
	// A session that the server closes as it stops has not ended for the client.
	return nil, h.peer.Life().Err()
}

func noResult[In any](
	f func(*berth.Session, context.Context, In) error,
) func(context.Context, *berth.Session, In) (none, error) {
	return func(ctx context.Context, s *berth.Session, in In) (none, error) { return none{}, f(s, ctx, in) }
}

// guarded has f answer a request once the guard has admitted it.
func guarded[In, Out any](
	h *host, op ops.Op, method duplex.Method[sessionwire.Request[In], sessionwire.Response[Out]],
	f func(context.Context, *berth.Session, In) (Out, error),
) {
	method.Handle(h.peer, func(ctx context.Context, req sessionwire.Request[In]) (sessionwire.Response[Out], error) {
		var out sessionwire.Response[Out]
		s, err := h.session(req.Session)
		if err != nil {
			return out, err
		}
		err = h.socket.Guard(h.peer.ForwardProgress(ctx), op, req.Env, func(ctx context.Context) (err error) {
			out.Value, err = f(ctx, s.Session, req.Value)
			return err
		})
		if errors.Is(err, ErrMoved) {
			out.Moved, err = true, nil
		}
		if err == nil {
			out.Tools = s.changedTools()
		}
		return out, err
	})
}

func (h *host) session(which duplex.Handle) (*session, error) {
	if which == sessionwire.Root {
		return h.root, nil
	}
	return duplex.Held[*session](h.peer, which)
}

func (s *session) describe(as duplex.Handle) sessionwire.Opened {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.told = s.Tools()
	return sessionwire.Opened{Session: as, ID: s.ID(), Tools: s.told}
}

// changedTools returns nil if the client's list is current.
func (s *session) changedTools() []api.Tool {
	s.mu.Lock()
	defer s.mu.Unlock()
	tools := s.Tools()
	if reflect.DeepEqual(tools, s.told) {
		return nil
	}
	s.told = tools
	return tools
}

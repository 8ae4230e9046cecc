package client

import (
	"context"
	"io"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/tool"
)

// build makes the custom tools of one session. Set is the server's handle for them.
func (l *link) build(connect func(context.Context) (*duplex.Peer, error), set duplex.Handle) (*tool.Runner, error) {
	own := lasting{connect, set}
	return tool.NewRunner(tool.Config{Authorize: copyGrant, Bindings: tool.Bindings{
		Workspace: toolFiles{}, Processes: toolProcesses{l.root.workspace}, Delegate: toolDelegate{own}, Activity: own,
	}}, l.options.Tools...)
}

// copyGrant lets a tool see what the server's gate has let through. Only the server's grant counts.
func copyGrant(ctx context.Context, r gate.Request) (*gate.Grant, error) {
	return gate.Policy{}.Authorize(ctx, r, approved{})
}

type approved struct{}

func (approved) Saved(context.Context) ([]gate.Rule, error) { return nil, nil }

func (approved) Ask(context.Context, gate.Question) (gate.Answer, error) { return gate.Once, nil }

// inCall asks the server to use a binding, within the context's call of a tool.
func inCall[In, Out any](ctx context.Context, method duplex.Method[In, Out], in In) (out Out, _ error) {
	p := duplex.Of(ctx)
	if p == nil {
		return out, fault.New(fault.Invalid, "a tool can use the workspace only with the context of a call")
	}
	return method.Call(ctx, p, in)
}

// lasting is the way to what a session's tools can do between calls.
type lasting struct {
	connect func(context.Context) (*duplex.Peer, error)
	set     duplex.Handle
}

func (b lasting) Publish(ctx context.Context, a api.Activity) error {
	p, err := b.connect(ctx)
	if err == nil {
		_, err = sessionwire.ToolActivity.Call(ctx, p, sessionwire.Activity{Tools: b.set, Activity: a})
	}
	return err
}

type toolFiles struct{}

func (toolFiles) Resolve(ctx context.Context, name string) (string, error) {
	path, err := inCall(ctx, sessionwire.Resolve, sessionwire.Text(name))
	return string(path), err
}

func (toolFiles) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	held, err := inCall(ctx, sessionwire.OpenFile, sessionwire.Text(name))
	if err != nil {
		return nil, err
	}
	file := &toolFile{peer: duplex.Of(ctx), handle: held}
	file.next = func() (sessionwire.Piece, error) { return sessionwire.Read.Call(ctx, file.peer, held) }
	return file, nil
}

func (toolFiles) Glob(ctx context.Context, pattern string) ([]string, error) {
	return inCall(ctx, sessionwire.Glob, sessionwire.Text(pattern))
}

func (toolFiles) WriteFile(ctx context.Context, name string, content []byte) error {
	_, err := inCall(ctx, sessionwire.WriteFile, sessionwire.File{Name: sessionwire.Text(name), Content: content})
	return err
}

func (toolFiles) Remove(ctx context.Context, name string) error {
	_, err := inCall(ctx, sessionwire.Remove, sessionwire.Text(name))
	return err
}

// pieceReader reads something that the server holds. It can go on after an error.
type pieceReader struct {
	next func() (sessionwire.Piece, error)

	mu   sync.Mutex
	rest sessionwire.Piece
}

func (r *pieceReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.rest.Data) == 0 && len(p) > 0 {
		if r.rest.End {
			return 0, io.EOF
		}
		r.rest, err = r.next()
		if err != nil {
			return 0, err
		}
	}
	n = copy(p, r.rest.Data)
	r.rest.Data = r.rest.Data[n:]
	return n, nil
}

type toolFile struct {
	pieceReader
	peer   *duplex.Peer
	handle duplex.Handle
}

func (f *toolFile) Close() error { return f.peer.Release(f.handle) }

type toolDelegate struct{ own lasting }

func replied(r sessionwire.Reply, err error) (tool.Reply, error) {
	if r.Error != nil {
		err = r.Error
	}
	return r.Reply, err
}

func (toolDelegate) Start(
	ctx context.Context, name string, choice tool.AgentChoice, first tool.Message,
) (tool.Reply, error) {
	return replied(inCall(ctx, sessionwire.StartChild,
		sessionwire.ToChild{Child: name, Choice: choice, Message: first}))
}

func (toolDelegate) Send(ctx context.Context, child string, m tool.Message) (tool.Reply, error) {
	return replied(inCall(ctx, sessionwire.SendToChild, sessionwire.ToChild{Child: child, Message: m}))
}

// Children has none to list if the server cannot be asked, since they end with the connection.
func (d toolDelegate) Children() []tool.Child {
	ctx, cancel := context.WithTimeout(context.Background(), serverWait)
	defer cancel()
	p, err := d.own.connect(ctx)
	if err != nil {
		return nil
	}
	children, _ := sessionwire.Children.Call(ctx, p, d.own.set)
	return children
}

func (toolDelegate) Collect(ctx context.Context, child string, wait bool) ([]tool.Reply, error) {
	return inCall(ctx, sessionwire.Collect, sessionwire.ToChild{Child: child, Message: tool.Message{Wait: wait}})
}

func (toolDelegate) Interrupt(ctx context.Context, child string) (tool.Child, error) {
	return inCall(ctx, sessionwire.InterruptChild, child)
}

func (toolDelegate) End(ctx context.Context, child string) (tool.Child, error) {
	return inCall(ctx, sessionwire.EndChild, child)
}

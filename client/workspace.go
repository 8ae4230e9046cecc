package client

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// Workspace is a handle on a workspace of the server. It is safe for
// concurrent use.
type Workspace struct {
	c *Client
	// name and dir address the workspace until the server has described it.
	name, dir string
	seen      atomic.Pointer[api.Workspace]
}

// Named returns a handle without asking the server, which looks the name up
// in the repository that contains dir when the handle is used. The name ""
// stands for the workspace that contains dir.
func (c *Client) Named(dir, name string) *Workspace {
	return &Workspace{c: c, name: name, dir: dir}
}

// Find is [Client.Named], and fails at once if there is no such workspace.
func (c *Client) Find(ctx context.Context, dir, name string) (*Workspace, error) {
	return c.handle(c.Named(dir, name).Info(ctx))
}

// Get returns the workspace that has an id.
func (c *Client) Get(ctx context.Context, id string) (*Workspace, error) {
	return c.handle(call[api.Workspace](ctx, c, "GET /workspaces/{id}", api.Workspace{ID: id}))
}

func (c *Client) handle(info api.Workspace, err error) (*Workspace, error) {
	if err != nil {
		return nil, err
	}
	w := &Workspace{c: c}
	w.seen.Store(&info)
	return w, nil
}

// Seen is the workspace as the server last described it to this handle. For a
// handle from [Client.Named] it holds only the name until Info is called.
func (w *Workspace) Seen() api.Workspace {
	if info := w.seen.Load(); info != nil {
		return *info
	}
	return api.Workspace{Name: w.name}
}

// ID is Seen().ID.
func (w *Workspace) ID() string { return w.Seen().ID }

// Name is Seen().Name.
func (w *Workspace) Name() string { return w.Seen().Name }

// Path is Seen().Path.
func (w *Workspace) Path() string { return w.Seen().Path }

// Info describes the workspace as it is now.
func (w *Workspace) Info(ctx context.Context) (api.Workspace, error) {
	info, err := call[api.Workspace](ctx, withoutSecrets{w}, "GET ", none{})
	if err == nil {
		w.seen.Store(&info)
	}
	return info, err
}

func (w *Workspace) client() *Client { return w.c }

func (w *Workspace) address(ctx context.Context) (address, error) {
	if !w.c.local && w.seen.Load() == nil {
		if _, err := w.Info(ctx); err != nil {
			return address{}, err
		}
	}
	at, err := withoutSecrets{w}.address(ctx)
	w.addSecrets(ctx, at)
	return at, err
}

// secrets returns the values that a remote server has to be sent.
func (w *Workspace) secrets(ctx context.Context) []string {
	if w.c.local {
		return nil
	}
	named := w.Seen().Secrets
	return caller.Env(ctx).Filter(func(name string) bool { return slices.Contains(named, name) })
}

func (w *Workspace) addSecrets(ctx context.Context, at address) {
	if values := w.secrets(ctx); len(values) > 0 {
		at.header.Set(httpwire.EnvHeader, httpwire.EncodeEnv(values))
	}
}

// withoutSecrets addresses a workspace before its secrets' names are known.
type withoutSecrets struct{ *Workspace }

func (w withoutSecrets) address(ctx context.Context) (address, error) {
	at, err := w.c.address(ctx)
	segment := w.ID()
	if segment == "" {
		segment = cmp.Or(w.name, httpwire.Here)
		at.query.Set(httpwire.InParam, w.dir)
	}
	at.path = "/workspaces/" + httpwire.Segment(segment)
	return at, err
}

// secretsOf addresses the server itself, with a workspace's secrets.
type secretsOf struct{ *Workspace }

func (w secretsOf) address(ctx context.Context) (address, error) {
	at, err := w.c.address(ctx)
	w.addSecrets(ctx, at)
	return at, err
}

package client

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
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
	return c.handle(ops.GetWorkspace.Call(ctx, func(ctx context.Context) (ops.Target, error) {
		to, err := c.target(ctx)
		to.Subject = id
		return to, err
	}, none{}))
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
	info, err := ops.GetWorkspace.Call(ctx, w.withoutSecrets, none{})
	if err == nil {
		w.seen.Store(&info)
	}
	return info, err
}

// target first learns which secrets the workspace names, if it has to.
func (w *Workspace) target(ctx context.Context) (ops.Target, error) {
	if !w.c.local && w.seen.Load() == nil {
		if _, err := w.Info(ctx); err != nil {
			return ops.Target{}, err
		}
	}
	to, err := w.withoutSecrets(ctx)
	w.addSecrets(ctx, to)
	return to, err
}

func (w *Workspace) withoutSecrets(ctx context.Context) (ops.Target, error) {
	to, err := w.c.target(ctx)
	to.Subject = w.ID()
	if to.Subject == "" {
		to.Subject = cmp.Or(w.name, httpwire.Here)
		to.Query = url.Values{httpwire.InParam: {w.dir}}
	}
	return to, err
}

// secrets returns the values that a remote server has to be sent.
func (w *Workspace) secrets(ctx context.Context) []string {
	if w.c.local {
		return nil
	}
	named := w.Seen().Secrets
	return caller.Env(ctx).Filter(func(name string) bool { return slices.Contains(named, name) })
}

func (w *Workspace) addSecrets(ctx context.Context, to ops.Target) {
	if values := w.secrets(ctx); len(values) > 0 {
		to.Header.Set(httpwire.EnvHeader, httpwire.EncodeEnv(values))
	}
}

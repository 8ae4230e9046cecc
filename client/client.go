// Package client speaks berth's HTTP API. Its methods have the same names,
// requests and results as the library's, and fail with the same [fault.Error]
// codes:
//
//	c, err := client.New(client.Options{Server: "https://berth.example.com", Token: token})
//	ws, err := c.Create(ctx, api.CreateRequest{Name: "fix", Dir: "shop"})
//
// Package sdk has the interfaces that both satisfy. This package does not link
// the library.
//
// Directories in requests are the server's: a repository that its operator
// registered, by name, path or URL.
//
// A call whose connection breaks fails with outcome_unknown and is never
// repeated behind the caller's back. See [WithIdempotencyKey].
package client

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

// Options say which server to talk to.
type Options struct {
	// Server is its URL. Plain http is accepted for loopback only.
	Server string
	// Token is a bearer token from berth token create.
	Token string
	// Transport is [http.DefaultTransport] when nil.
	Transport http.RoundTripper
	// Local says that the server is the caller's own daemon, which is sent the
	// whole environment. Any other gets only the values of the secrets that a
	// workspace names.
	Local bool
	// Logger gets the failures of custom tools that a model may not read. By
	// default they are dropped.
	Logger *slog.Logger
}

// Client is safe for concurrent use.
type Client struct {
	base      string
	token     string
	local     bool
	transport http.RoundTripper
	logger    *slog.Logger
	// sessions has the open ones as its keys, each a *link.
	sessions sync.Map
}

// New checks the options. It does not connect.
func New(o Options) (*Client, error) {
	server, err := url.Parse(strings.TrimSpace(o.Server))
	if err != nil || server.Host == "" || (server.Scheme != "http" && server.Scheme != "https") {
		return nil, fault.New(fault.Invalid, "%q is not the URL of a server", o.Server).
			WithHint("write it as https://HOST:PORT, or http://127.0.0.1:PORT")
	}
	if server.Scheme == "http" && !httpwire.Loopback(server.Host) {
		return nil, fault.New(fault.Invalid, "the token would travel to %s unencrypted; nothing was sent", server.Host).
			WithHint("use https, or forward a local port to the server")
	}
	return &Client{
		base:      strings.TrimRight(server.String(), "/") + httpwire.Prefix,
		token:     strings.TrimSpace(o.Token),
		local:     o.Local,
		transport: cmp.Or(o.Transport, http.DefaultTransport),
		logger:    cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
	}, nil
}

// serverWait bounds a request of a method that takes no context.
const serverWait = 30 * time.Second

// Close closes the sessions that [Workspace.OpenSession] has opened. The
// server's workspaces go on running.
func (c *Client) Close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), serverWait)
	defer cancel()
	for l := range c.sessions.Range {
		err = errors.Join(err, l.(*link).close(ctx))
	}
	return err
}

// none is the request or result of an operation that has none.
type none = httpwire.None

func (c *Client) target(ctx context.Context) (ops.Target, error) {
	header := http.Header{}
	if c.token != "" {
		header.Set("Authorization", "Bearer "+c.token)
	}
	if c.local {
		header.Set(httpwire.EnvHeader, httpwire.EncodeEnv(caller.Env(ctx)))
	}
	if key, ok := ctx.Value(idempotencyKey{}).(string); ok {
		header.Set(httpwire.IdempotencyHeader, key)
	}
	return ops.Target{Transport: c.transport, Base: c.base, Header: header}, nil
}

// WithProgress has the server report on the calls made with the context.
func WithProgress(ctx context.Context, sink func(api.Progress)) context.Context {
	return caller.WithProgress(ctx, sink)
}

// WithEnv sets the environment that secrets' values are taken from, in place
// of this process's own.
func WithEnv(ctx context.Context, env []string) context.Context { return caller.WithEnv(ctx, env) }

type idempotencyKey struct{}

// WithIdempotencyKey makes one call safe to repeat: for a day, the server
// answers the same key with the first outcome and does nothing again. Use a new
// key for each distinct call.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, key)
}

// Rejected reports whether a failed call is certain to have changed nothing.
// Of the others, those with the code outcome_unknown, cleanup_unconfirmed or
// canceled may or may not have been carried out; the rest ran and failed.
func Rejected(err error) bool {
	return ops.Unsent(err) || err != nil && httpwire.Effect(err) == httpwire.Rejected
}

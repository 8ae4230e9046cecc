// Package kube is the little of the Kubernetes API that berth needs: kubeconfig
// files, JSON requests within one namespace, and exec over WebSocket.
//
// It stands in for client-go, whose initialisation every berth command would pay
// for; docs/deploy.md has the measurement.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
)

const (
	requestWait = 30 * time.Second
	pageSize    = "500"
)

// Client works in one namespace for one caller, whose login it keeps: another
// caller needs a client of their own. It is safe for concurrent use.
type Client struct {
	// Target must have been resolved.
	Target Target
	// Env is added to this process's for the kubeconfig's login program.
	Env caller.Environ

	mu    sync.Mutex
	login *login
}

// Status is a refusal by the API server.
type Status struct {
	Code    int
	Message string
}

func (s *Status) Error() string { return s.Message }

// Is reports whether err is a refusal with an HTTP status.
func Is(err error, code int) bool {
	s, ok := errors.AsType[*Status](err)
	return ok && s.Code == code
}

// Meta is an object's metadata.
type Meta struct {
	Name            string            `json:"name"`
	UID             string            `json:"uid,omitempty"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	Deleted         string            `json:"deletionTimestamp,omitempty"`
}

// Head is the part that all objects have.
type Head struct {
	Meta `json:"metadata"`
}

// Resource names a kind of object by its API's path and its own plural, and
// fixes its Go type.
type Resource[T any] struct{ API, Plural string }

func (r Resource[T]) path(c *Client, name string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s/namespaces/%s/%s/%s", r.API, url.PathEscape(c.Target.Namespace), r.Plural, url.PathEscape(name)), "/")
}

// Get reads an object.
func (r Resource[T]) Get(ctx context.Context, c *Client, name string) (T, error) {
	return call[T](ctx, c, http.MethodGet, r.path(c, name), nil)
}

// Create makes an object.
func (r Resource[T]) Create(ctx context.Context, c *Client, object T) (T, error) {
	return send[T](ctx, c, http.MethodPost, r.path(c, "")+"?fieldValidation=Strict", object)
}

// Replace overwrites an object, if it still has the version that this one names.
func (r Resource[T]) Replace(ctx context.Context, c *Client, name string, object T) (T, error) {
	return send[T](ctx, c, http.MethodPut, r.path(c, name), object)
}

// Delete starts an object's deletion, unless it is gone already. With a version,
// it fails with a conflict if the object has changed since.
func (r Resource[T]) Delete(ctx context.Context, c *Client, name, version string) error {
	var options struct {
		Preconditions struct {
			Version string `json:"resourceVersion,omitempty"`
		} `json:"preconditions"`
	}
	options.Preconditions.Version = version
	if _, err := send[struct{}](ctx, c, http.MethodDelete, r.path(c, name), options); !Is(err, http.StatusNotFound) {
		return err
	}
	return nil
}

// List returns the objects that a labelSelector or a fieldSelector picks.
func (r Resource[T]) List(ctx context.Context, c *Client, by, selector string) (all []T, _ error) {
	for query := (url.Values{by: {selector}, "limit": {pageSize}}); ; {
		page, err := call[struct {
			Metadata struct{ Continue string }
			Items    []T
		}](ctx, c, http.MethodGet, r.path(c, "")+"?"+query.Encode(), nil)
		if all = append(all, page.Items...); err != nil || page.Metadata.Continue == "" {
			return all, err
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

func send[Out, In any](ctx context.Context, c *Client, method, path string, in In) (out Out, _ error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return call[Out](ctx, c, method, path, body)
}

func call[Out any](ctx context.Context, c *Client, method, path string, body []byte) (out Out, _ error) {
	err := c.fetch(ctx, method, path, body, func(answer io.Reader) error { return json.NewDecoder(answer).Decode(&out) })
	return out, err
}

// Log returns the last lines that a container has printed.
func (c *Client) Log(ctx context.Context, pod, container string) (string, error) {
	query := url.Values{"container": {container}, "tailLines": {"40"}}
	var text []byte
	err := c.fetch(ctx, http.MethodGet, Resource[Head]{"/api/v1", "pods"}.path(c, pod)+"/log?"+query.Encode(), nil, func(answer io.Reader) (err error) {
		text, err = io.ReadAll(io.LimitReader(answer, 8<<10))
		return err
	})
	return string(clip.TrimEnd(text)), err
}

func (c *Client) fetch(ctx context.Context, method, path string, body []byte, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	return c.request(ctx, func(l *login, header http.Header) error {
		req, err := http.NewRequestWithContext(ctx, method, l.server+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		req.Header = header
		req.Header.Set("Content-Type", "application/json")
		resp, err := l.http.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode >= http.StatusMultipleChoices {
			return refusal(resp)
		}
		return read(resp.Body)
	})
}

func refusal(resp *http.Response) error {
	var status struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&status) // a proxy's answer may not be JSON
	return &Status{resp.StatusCode, cmp.Or(status.Message, resp.Status)}
}

// request repeats what was turned away unseen: once with a new login, and for as
// long as the context lasts while the server asks for patience.
func (c *Client) request(ctx context.Context, do func(*login, http.Header) error) error {
	var refused *login
	for {
		l, err := c.loggedIn(ctx, refused)
		if err != nil {
			return err
		}
		header := http.Header{"User-Agent": {"berth"}, "Accept": {"application/json"}}
		if l.token != "" {
			header.Set("Authorization", "Bearer "+l.token)
		}
		switch err = do(l, header); {
		case Is(err, http.StatusUnauthorized) && refused == nil:
			refused = l
		case Is(err, http.StatusTooManyRequests) && ctx.Err() == nil:
			time.Sleep(time.Second)
		case Is(err, http.StatusUnauthorized):
			return fault.New(fault.SandboxUnavailable, "%s does not accept berth's credentials: %w", l.server, err).WithHint("log in again, and check that kubectl works")
		default:
			return err
		}
	}
}

func (c *Client) loggedIn(ctx context.Context, refused *login) (*login, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.login; l != nil && l != refused && (l.expires.IsZero() || time.Now().Before(l.expires)) {
		return l, nil
	}
	l, err := logIn(ctx, c.Target, c.Env)
	if err == nil {
		c.login = l
	}
	return l, err
}

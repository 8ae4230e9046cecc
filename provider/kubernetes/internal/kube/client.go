// Package kube reaches one namespace of a cluster, through client-go's clientcmd,
// rest and remotecommand. It has no typed clientset, which would double the
// binary: objects are plain structs with the fields that berth uses.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/provider/internal/container"
)

const (
	requestWait = 30 * time.Second
	pageSize    = "500"
	logInAgain  = "log in again, and check that kubectl works"
)

// Client works in one namespace for one caller, whose login it keeps: another
// caller needs a client of their own. It is safe for concurrent use.
type Client struct {
	// Target must have been resolved.
	Target Target
	// Env is added to this process's for the kubeconfig's login program.
	Env caller.Environ

	// answered is set once the server has served a request.
	answered atomic.Bool

	mu    sync.Mutex
	login *login
}

// Is reports whether err is a refusal with an HTTP status.
func Is(err error, code int) bool { return statusCode(err) == code }

// Ignore returns nil for a refusal with an HTTP status, and any other error as it is.
func Ignore(err error, code int) error {
	if Is(err, code) {
		return nil
	}
	return err
}

func statusCode(err error) int {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(refusal.ErrStatus.Code)
	}
	return 0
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

// Get reads an object.
func (r Resource[T]) Get(ctx context.Context, c *Client, name string) (T, error) {
	return call[T](ctx, c, c.patience, func(l *login) *rest.Request {
		return r.request(c, l, http.MethodGet).Name(name)
	})
}

// Create makes an object. If it [Exists], that may be the doing of this very call.
func (r Resource[T]) Create(ctx context.Context, c *Client, object T) (T, error) {
	made, err := call[T](ctx, c, c.patienceToCreate, func(l *login) *rest.Request {
		return withBody(r.request(c, l, http.MethodPost).Param("fieldValidation", "Strict"), object)
	})
	return made, explainQuota(err)
}

// Replace overwrites an object, if it still has the version that this one names.
func (r Resource[T]) Replace(ctx context.Context, c *Client, name string, object T) (T, error) {
	return call[T](ctx, c, c.patience, func(l *login) *rest.Request {
		return withBody(r.request(c, l, http.MethodPut).Name(name), object)
	})
}

// Delete starts an object's deletion, unless it is gone already. With a version,
// it fails with a conflict if the object has changed since.
func (r Resource[T]) Delete(ctx context.Context, c *Client, name, version string) error {
	var options metav1.DeleteOptions
	if version != "" {
		options.Preconditions = &metav1.Preconditions{ResourceVersion: &version}
	}
	_, err := c.fetch(ctx, c.patience, func(l *login) *rest.Request {
		return withBody(r.request(c, l, http.MethodDelete).Name(name), options)
	})
	return Ignore(err, http.StatusNotFound)
}

// List returns the objects that a labelSelector or a fieldSelector picks.
func (r Resource[T]) List(ctx context.Context, c *Client, by, selector string) (all []T, _ error) {
	type list struct {
		Metadata metav1.ListMeta
		Items    []T
	}
	for next := ""; ; {
		page, err := call[list](ctx, c, c.patience, func(l *login) *rest.Request {
			return r.request(c, l, http.MethodGet).Param(by, selector).Param("limit", pageSize).Param("continue", next)
		})
		all, next = append(all, page.Items...), page.Metadata.Continue
		if err != nil || next == "" {
			return all, err
		}
	}
}

// Log returns the last lines that a container has printed.
func (c *Client) Log(ctx context.Context, pod, name string) (string, error) {
	text, err := c.fetch(ctx, c.patience, func(l *login) *rest.Request {
		return c.podRequest(l, pod, name, "log").
			Param("tailLines", container.LogLines).Param("limitBytes", strconv.Itoa(container.LogBytes))
	})
	return string(clip.TrimEnd(text)), err
}

func (r Resource[T]) request(c *Client, l *login, method string) *rest.Request {
	return l.rest.Verb(method).AbsPath(r.API).Namespace(c.Target.Namespace).Resource(r.Plural)
}

func (c *Client) podRequest(l *login, pod, container, subresource string) *rest.Request {
	pods := Resource[Head]{"/api/v1", "pods"}
	return pods.request(c, l, http.MethodGet).Name(pod).SubResource(subresource).Param("container", container)
}

func withBody[T any](request *rest.Request, object T) *rest.Request {
	body, _ := json.Marshal(object) // plain structs always encode
	return request.SetHeader("Content-Type", "application/json").Body(body)
}

func call[T any](
	ctx context.Context, c *Client, patience func(error) time.Duration, build func(*login) *rest.Request,
) (object T, _ error) {
	body, err := c.fetch(ctx, patience, build)
	if err == nil {
		err = json.Unmarshal(body, &object)
	}
	return object, err
}

func (c *Client) fetch(
	ctx context.Context, patience func(error) time.Duration, build func(*login) *rest.Request,
) (body []byte, err error) {
	send := func(ctx context.Context, l *login) error {
		result := build(l).Do(ctx)
		if result.Error() == nil {
			body, _ = result.Raw()
		}
		if result.Error() == nil || Is(result.Error(), http.StatusNotFound) {
			c.answered.Store(true)
		}
		return result.Error()
	}
	err = retry(ctx, patience, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestWait)
		defer cancel()
		return c.withLogin(ctx, send)
	})
	return body, err
}

// withLogin tries once more with a new login if the server refuses the first.
func (c *Client) withLogin(ctx context.Context, do func(context.Context, *login) error) error {
	// client-go would otherwise report each broken stream on standard error.
	ctx = logr.NewContext(ctx, logr.Discard())
	var refused *login
	for {
		l, err := c.loggedIn(ctx, refused)
		if err != nil {
			return err
		}
		err = do(ctx, l)
		switch {
		case !Is(err, http.StatusUnauthorized):
			return err
		case refused != nil:
			return fault.New(fault.SandboxUnavailable,
				"%s does not accept berth's credentials: %w", l.config.Host, err).WithHint(logInAgain)
		}
		refused = l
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

package tool

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/berth/berth/fault"
)

// Resource returns the way to something that a session's tools share, such as
// a language server or a browser. There is one for each key. It is opened when
// it is first asked for, with a directory of its own on the host that no
// sandbox sees, and a failed opening is tried again. It is closed, and the
// directory deleted, when the session ends.
func Resource[T io.Closer](
	b Bindings, key string, open func(ctx context.Context, dir string) (T, error),
) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) {
		var none T
		if b.resources == nil {
			return none, errors.New("tool: these bindings did not come from a runner")
		}
		value, err := b.resources.get(ctx, key,
			func(ctx context.Context, dir string) (io.Closer, error) { return open(ctx, dir) })
		if err != nil {
			return none, err
		}
		typed, ok := value.(T)
		if !ok {
			return none, errors.New("tool: two resources of different types have the key " + key)
		}
		return typed, nil
	}
}

type resources struct {
	parent string

	mu     sync.Mutex
	dir    string
	byKey  map[string]*resource
	opened []io.Closer
	closed bool
}

type resource struct {
	opening chan struct{}
	value   io.Closer
}

func errClosed() error { return fault.New(fault.Canceled, "the session has ended") }

func (r *resources) get(
	ctx context.Context, key string, open func(context.Context, string) (io.Closer, error),
) (io.Closer, error) {
	entry, dir, err := r.entry(key)
	if err != nil {
		return nil, err
	}
	select {
	case entry.opening <- struct{}{}:
		defer func() { <-entry.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if entry.value != nil {
		return entry.value, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	value, err := open(ctx, dir)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errors.Join(errClosed(), value.Close())
	}
	entry.value, r.opened = value, append(r.opened, value)
	return value, nil
}

func (r *resources) entry(key string) (entry *resource, dir string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, "", errClosed()
	}
	if r.dir == "" {
		if r.parent != "" {
			if err := os.MkdirAll(r.parent, 0o700); err != nil {
				return nil, "", err
			}
		}
		r.dir, err = os.MkdirTemp(r.parent, "resources-")
		if err != nil {
			return nil, "", err
		}
	}
	if r.byKey[key] == nil {
		r.byKey[key] = &resource{opening: make(chan struct{}, 1)}
	}
	sum := sha256.Sum256([]byte(key))
	return r.byKey[key], filepath.Join(r.dir, hex.EncodeToString(sum[:8])), nil
}

// close goes from the newest to the oldest, since one may use an earlier one.
func (r *resources) close() error {
	r.mu.Lock()
	opened, dir := r.opened, r.dir
	r.opened, r.dir, r.closed = nil, "", true
	r.mu.Unlock()
	var errs []error
	for _, value := range slices.Backward(opened) {
		errs = append(errs, value.Close())
	}
	return errors.Join(append(errs, os.RemoveAll(dir))...)
}

// Package caller carries what belongs to a request rather than to the process
// that serves it. The daemon inherits nothing from whoever started it, so the
// caller's environment and its progress sink travel in the context.
package caller

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/api"
)

type (
	envKey      struct{}
	progressKey struct{}
)

// Environ is an environment, as KEY=value entries of which the last one wins.
// A caller's may hold secrets: never store or log it whole.
type Environ []string

// Lookup returns a variable and whether it is set.
func (e Environ) Lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(e) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value, true
		}
	}
	return "", false
}

// Get returns a variable, or "" when it is not set.
func (e Environ) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// Filter returns a new environment of the variables whose names keep accepts.
func (e Environ) Filter(keep func(name string) bool) Environ {
	var kept Environ
	for _, entry := range e {
		if name, _, _ := strings.Cut(entry, "="); keep(name) {
			kept = append(kept, entry)
		}
	}
	return kept
}

// WithEnv sets the caller's environment.
func WithEnv(ctx context.Context, env []string) context.Context {
	return context.WithValue(ctx, envKey{}, Environ(env))
}

// Env is the caller's environment: this process's own when berth is embedded.
func Env(ctx context.Context) Environ {
	if env, ok := ctx.Value(envKey{}).(Environ); ok {
		return slices.Clip(env)
	}
	return os.Environ()
}

// WithProgress sets the sink, which must be safe for concurrent use.
func WithProgress(ctx context.Context, sink func(api.Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, sink)
}

// Sink returns the caller's progress sink, or nil.
func Sink(ctx context.Context) func(api.Progress) {
	sink, _ := ctx.Value(progressKey{}).(func(api.Progress))
	return sink
}

// Report tells the caller's sink, if there is one.
func Report(ctx context.Context, p api.Progress) {
	if sink := Sink(ctx); sink != nil {
		sink(p)
	}
}

// Status reports what is happening now.
func Status(ctx context.Context, format string, args ...any) {
	Report(ctx, api.Progress{Kind: api.ProgressStatus, Message: fmt.Sprintf(format, args...)})
}

// Note reports something that the user should read.
func Note(ctx context.Context, format string, args ...any) {
	Report(ctx, api.Progress{Kind: api.ProgressNote, Message: fmt.Sprintf(format, args...)})
}

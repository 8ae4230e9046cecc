// Package caller carries what belongs to a request rather than to the process
// that serves it. The daemon inherits nothing from whoever started it, so the
// [Caller] and its progress sink travel in the context.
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
	callerKey   struct{}
	progressKey struct{}
)

// Caller is the one that an operation acts for.
type Caller struct {
	// Env is for the host: it says where git, engines and settings are, and the
	// programs that berth starts there run with it. It is never a remote caller's.
	Env Environ
	// Secrets are for the sandbox only.
	Secrets Secrets
	// Local means that Env is the caller's own, and so are the logins that it leads to.
	Local bool
	// Token names the token that a remote caller came with. Its choices are held to
	// the operator's bounds, and it is recorded as the creator of what it makes.
	Token string
	// Admitted means that a front end has checked those choices itself, because it
	// adds some of the operator's own.
	Admitted bool
}

// Local is a caller on this machine, who keeps secrets in their environment.
func Local(env []string) Caller { return Caller{Env: env, Secrets: NewSecrets(env), Local: true} }

// Secrets are the values that a caller offers. They can only be asked for by
// name, so they cannot become a program's environment or be printed by mistake.
type Secrets struct {
	lookup func(name string) (string, bool)
}

// NewSecrets takes NAME=value entries, of which the last one wins.
func NewSecrets(entries []string) Secrets { return Secrets{Environ(entries).Lookup} }

// Lookup returns a secret's value and whether it was offered.
func (s Secrets) Lookup(name string) (string, bool) {
	if s.lookup == nil {
		return "", false
	}
	return s.lookup(name)
}

// Or returns secrets that have NAME=value entries where these have none.
func (s Secrets) Or(entries []string) Secrets {
	return Secrets{func(name string) (string, bool) {
		if value, offered := s.Lookup(name); offered {
			return value, true
		}
		return Environ(entries).Lookup(name)
	}}
}

// Values returns those of the named secrets that were offered, for redacting.
func (s Secrets) Values(names []string) (values []string) {
	for _, name := range names {
		if value, offered := s.Lookup(name); offered {
			values = append(values, value)
		}
	}
	return values
}

// Environ is an environment, as KEY=value entries of which the last one wins.
// A local caller's may hold secrets: never store or log it whole.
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

// With makes the calls that get the context act for a caller.
func With(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// WithEnv is [With] for a [Local] caller.
func WithEnv(ctx context.Context, env []string) context.Context { return With(ctx, Local(env)) }

// WithDefault is [With] unless the context has a caller already. It is for work
// that berth may also do unasked.
func WithDefault(ctx context.Context, c Caller) context.Context {
	if ctx.Value(callerKey{}) != nil {
		return ctx
	}
	return With(ctx, c)
}

// From returns the context's caller: this process itself when berth is embedded.
func From(ctx context.Context) Caller {
	if c, ok := ctx.Value(callerKey{}).(Caller); ok {
		return c
	}
	return Local(os.Environ())
}

// Env is the environment of the programs that berth starts on the host.
func Env(ctx context.Context) Environ { return slices.Clip(From(ctx).Env) }

// WithProgress sets the sink, which must be safe for concurrent use.
func WithProgress(ctx context.Context, sink func(api.Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, sink)
}

// Report tells the caller's sink, if there is one.
func Report(ctx context.Context, p api.Progress) {
	if sink, _ := ctx.Value(progressKey{}).(func(api.Progress)); sink != nil {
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

// Bounded reports whether the caller's choices have yet to be held to the operator's bounds.
func Bounded(ctx context.Context) bool {
	c := From(ctx)
	return c.Token != "" && !c.Admitted
}

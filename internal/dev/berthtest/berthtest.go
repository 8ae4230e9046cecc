// Package berthtest gives tests a real runtime, with a state directory of its
// own and none of the developer's settings.
package berthtest

import (
	"context"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
)

// Rig is a runtime and what a test needs to use it.
type Rig struct {
	*berth.Runtime
	TB testing.TB
	// Ctx carries the caller's environment.
	Ctx  context.Context
	Home string
}

// New opens a runtime whose config.toml has the given text.
func New(tb testing.TB, config string) *Rig {
	tb.Helper()
	home := gittest.Dir(tb)
	gittest.Write(tb, home, map[string]string{"config.toml": config})
	return Open(tb, berth.Options{Home: home})
}

// Open opens a runtime that is closed when the test ends.
func Open(tb testing.TB, opts berth.Options) *Rig {
	tb.Helper()
	ctx := berth.WithEnv(tb.Context(), gittest.Env())
	rt, err := berth.Open(ctx, opts)
	Must(tb, err)
	tb.Cleanup(func() {
		if err := rt.Close(); err != nil {
			tb.Errorf("close the runtime: %v", err)
		}
	})
	return &Rig{Runtime: rt, TB: tb, Ctx: ctx, Home: opts.Home}
}

// New creates a workspace.
func (r *Rig) New(repo, name string) *berth.Workspace {
	r.TB.Helper()
	ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: name})
	Must(r.TB, err)
	return ws
}

// Info describes a workspace.
func (r *Rig) Info(ws *berth.Workspace) api.Workspace {
	r.TB.Helper()
	info, err := ws.Info(r.Ctx)
	Must(r.TB, err)
	return info
}

// Sh runs a script inside a workspace, which must succeed, and returns its
// output without the final newline.
func (r *Rig) Sh(ws *berth.Workspace, script string) string {
	r.TB.Helper()
	var stdout, stderr strings.Builder
	p, err := ws.Exec(r.Ctx, api.ExecRequest{Argv: []string{"sh", "-ec", script}},
		api.Streams{Stdout: &stdout, Stderr: &stderr})
	if err != nil || p.ExitCode == nil || *p.ExitCode != 0 {
		r.TB.Fatalf("%s\nfailed: %v\n%s%s", script, err, stdout.String(), stderr.String())
	}
	return strings.TrimSuffix(stdout.String(), "\n")
}

// Must ends the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("%s: %v", fault.From(err).Code, err)
	}
}

// Fails ends the test unless err has the code, and a hint.
func Fails(tb testing.TB, err error, code fault.Code) *fault.Error {
	tb.Helper()
	f := fault.From(err)
	switch {
	case f == nil:
		tb.Fatalf("no error, want %s", code)
	case f.Code != code:
		tb.Fatalf("%s: %v\nwant %s", f.Code, f, code)
	case f.Hint == "":
		tb.Errorf("%q does not say what to do next", f.Message)
	}
	return f
}

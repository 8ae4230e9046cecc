package readiness_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// world is a runtime and a repository with a contract.
type world struct {
	*berthtest.Rig
	t    *testing.T
	repo string

	mu       sync.Mutex
	progress []api.Progress
}

func start(t *testing.T, contract string, files ...string) *world {
	t.Helper()
	return startWith(t, "", contract, files...)
}

// startWith takes the files to commit as names and contents in turn.
func startWith(t *testing.T, config, contract string, files ...string) *world {
	t.Helper()
	t.Parallel()
	all := map[string]string{"berth.toml": contract, "lock": "1\n", ".gitignore": ".env\nnode_modules/\nout/\n*.db\n"}
	for i := 0; i < len(files); i += 2 {
		all[files[i]] = files[i+1]
	}
	w := &world{Rig: berthtest.New(t, config), t: t, repo: gittest.New(t, all)}
	w.setEnv()
	return w
}

// setEnv replaces what the caller has beside git's variables.
func (w *world) setEnv(env ...string) {
	// The system's programs start faster than a version manager's shims.
	env = append(append(gittest.Env(), "PATH=/usr/bin:/bin:"+os.Getenv("PATH")), env...)
	w.Ctx = berth.WithProgress(berth.WithEnv(w.t.Context(), env), func(p api.Progress) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.progress = append(w.progress, p)
	})
}

// told returns the progress of one kind so far, a line each.
func (w *world) told(kind api.ProgressKind) (lines string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.progress {
		if p.Kind == kind {
			lines += fmt.Sprintf("%d/%d %s\n", p.Step, p.Steps, p.Message)
		}
	}
	return lines
}

func (w *world) make(name string) *berth.Workspace {
	w.t.Helper()
	return w.New(w.repo, name)
}

// makeReady ends the test unless the new workspace is ready.
func (w *world) makeReady(name string) *berth.Workspace {
	w.t.Helper()
	return w.mustBeReady(w.make(name))
}

func (w *world) mustBeReady(ws *berth.Workspace) *berth.Workspace {
	w.t.Helper()
	if info := w.Info(ws); !info.Ready {
		w.t.Fatalf("%s is not ready: %+v", ws.Name(), info.Readiness)
	}
	return ws
}

func (w *world) fork(ws *berth.Workspace, name string) *berth.Workspace {
	w.t.Helper()
	fork, err := ws.Fork(w.Ctx, api.ForkRequest{Name: name})
	berthtest.Must(w.t, err)
	return w.mustBeReady(fork)
}

func (w *world) revive(ws *berth.Workspace) {
	w.t.Helper()
	_, err := ws.Remove(w.Ctx, api.RemoveRequest{Allow: []string{"dirty"}})
	berthtest.Must(w.t, err)
	berthtest.Must(w.t, ws.Revive(w.Ctx))
	w.mustBeReady(ws)
}

func (w *world) proof(ws *berth.Workspace) api.Readiness {
	w.t.Helper()
	return *w.Info(ws).Readiness
}

func (w *world) ready(ws *berth.Workspace, req api.ReadyRequest) api.Readiness {
	w.t.Helper()
	result, err := ws.Ready(w.Ctx, req)
	berthtest.Must(w.t, err)
	return result
}

func (w *world) validate(ws *berth.Workspace) api.Readiness {
	w.t.Helper()
	result, err := ws.Validate(w.Ctx)
	berthtest.Must(w.t, err)
	return result
}

func (w *world) trust(req api.TrustRequest) api.Trust {
	w.t.Helper()
	req.Dir = w.repo
	result, err := w.Trust(w.Ctx, req)
	berthtest.Must(w.t, err)
	return result
}

func (w *world) trustAll() {
	w.t.Helper()
	w.trust(api.TrustRequest{Grant: w.trust(api.TrustRequest{}).Withheld})
}

// eventually waits for something that berth does by itself.
func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("it never came true that %s", what)
		}
	}
}

// outline gives a result as its outcome and each step's phase and exit code,
// with a star for one that was cached.
func outline(result api.Readiness) string {
	text := string(result.Outcome) + ":"
	for _, step := range result.Steps {
		text += fmt.Sprintf(" %s=%d", step.Phase, step.ExitCode)
		if step.Cached {
			text += "*"
		}
	}
	return text
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

package runenv_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/runenv"
)

// directory is an environment that is only asked where it is.
type directory struct {
	runenv.Environment
	path string
}

func (d directory) Path() string { return d.path }

// claiming is a factory that makes a directory, and would delete it.
func claiming(path string, isolated bool) runenv.Factory {
	return func(context.Context, runenv.Request) (runenv.Made, error) {
		return runenv.Made{
			Environment: directory{path: path}, Isolated: isolated,
			Destroy: func(context.Context) error { return os.RemoveAll(path) },
		}, os.MkdirAll(path, 0o755)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestTheFactoryComesBeforeTheStaticEnvironmentAndThatBeforeTheStub(t *testing.T) {
	root := gittest.Dir(t)
	static := directory{path: gittest.Dir(t)}
	for want, p := range map[runenv.Source]runenv.Placement{
		runenv.FromFactory: {Root: root, Factory: claiming(filepath.Join(root, "a"), true), Static: static},
		runenv.FromStatic:  {Static: static},
		runenv.FromStub:    {},
	} {
		run, err := p.Prepare(t.Context(), runenv.Request{Task: "a"})
		berthtest.Must(t, err)
		if run.Source() != want || run.Owned() != (want == runenv.FromFactory) {
			t.Errorf("got %s, owned %t; want %s", run.Source(), run.Owned(), want)
		}
		berthtest.Must(t, run.Close(t.Context()))
	}
	if exists(filepath.Join(root, "a")) || !exists(static.path) {
		t.Error("closing did not destroy exactly what the factory made")
	}
}

func TestTheStubSaysUnsupported(t *testing.T) {
	ctx := t.Context()
	run, err := runenv.Placement{}.Prepare(ctx, runenv.Request{})
	berthtest.Must(t, err)
	_, list := run.ListFiles(ctx, api.FileRequest{})
	_, read := run.ReadFile(ctx, api.FileRequest{Path: "a"}, io.Discard)
	_, write := run.WriteFile(ctx, api.Upload{Path: "a"}, nil)
	_, exec := run.Exec(ctx, api.ExecRequest{Argv: []string{"true"}}, api.Streams{})
	for _, err := range []error{list, read, write, exec} {
		_ = berthtest.Fails(t, err, fault.Unsupported)
	}
}

func TestSomeRequestsAreRefusedBeforeTheFactoryIsCalled(t *testing.T) {
	factory := func(context.Context, runenv.Request) (runenv.Made, error) {
		t.Error("the factory was called")
		return runenv.Made{}, nil
	}
	_, err := runenv.Placement{Factory: factory}.Prepare(t.Context(), runenv.Request{})
	_ = berthtest.Fails(t, err, fault.Invalid)
	_, err = runenv.Placement{Factory: factory, Root: "/runs"}.Prepare(t.Context(),
		runenv.Request{Dir: "/runs/a", ResumeDir: "/runs/b"})
	_ = berthtest.Fails(t, err, fault.Invalid)
}

func TestARefusalDestroysWhatWasMadeAndNothingOfAnothers(t *testing.T) {
	for name, c := range map[string]struct {
		path      string
		shared    bool
		req       runenv.Request
		code      fault.Code
		destroyed bool
	}{
		"outside the fence":      {path: "elsewhere/a", code: fault.PathEscape, destroyed: true},
		"a sibling of the fence": {path: "runs-2/a", code: fault.PathEscape, destroyed: true},
		"through a link":         {path: "runs/link/a", code: fault.PathEscape, destroyed: true},
		"the fence itself":       {path: "runs", code: fault.PathEscape},
		"not isolated": {
			path: "runs/a", shared: true, req: runenv.Request{Isolated: true}, code: fault.Unsupported, destroyed: true,
		},
		"the parent's": {
			path: "runs/a", req: runenv.Request{Isolated: true, ParentDir: "runs/a"}, code: fault.Unsupported,
		},
		"around the parent's": {
			path: "runs/a", req: runenv.Request{Isolated: true, ParentDir: "runs/a/b"}, code: fault.Unsupported,
		},
		"the parent's, by a link": {
			path: "runs/link", req: runenv.Request{Isolated: true, ParentDir: "elsewhere"}, code: fault.Unsupported,
		},
		"not where it resumes": {
			path: "runs/a", req: runenv.Request{ResumeDir: "runs/b"}, code: fault.Mismatched, destroyed: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(gittest.Dir(t))
			berthtest.Must(t, errors.Join(os.Mkdir("runs", 0o755), os.Mkdir("elsewhere", 0o755),
				os.Symlink("../elsewhere", "runs/link")))
			_, err := runenv.Placement{Root: "runs", Factory: claiming(c.path, !c.shared)}.Prepare(t.Context(), c.req)
			_ = berthtest.Fails(t, err, c.code)
			if exists(c.path) == c.destroyed {
				t.Errorf("destroyed: %t, want %t", !c.destroyed, c.destroyed)
			}
		})
	}
}

func TestAFailureUnwindsInReverseAndStaysTheError(t *testing.T) {
	root := gittest.Dir(t)
	released := make(chan string, 3)
	var incidents []string
	p := runenv.Placement{
		Root: root, Factory: claiming(filepath.Join(root, "a"), true), StepTimeout: time.Second,
		Incident: func(step string, _ error) { incidents = append(incidents, step) },
	}
	acquire := func(name string, then func() error) func(context.Context, *runenv.Run) error {
		return func(_ context.Context, run *runenv.Run) error {
			run.Defer(name, func(context.Context) error {
				released <- name
				return then()
			})
			return nil
		}
	}
	first := errors.New("no model")
	_, err := p.Prepare(t.Context(), runenv.Request{},
		acquire("fine", func() error { return nil }),
		acquire("stuck", func() error { <-t.Context().Done(); return nil }),
		acquire("broken", func() error { return errors.New("no") }),
		func(context.Context, *runenv.Run) error { return first })
	if !errors.Is(err, first) {
		t.Errorf("got %v, want the first error", err)
	}
	if order := []string{<-released, <-released, <-released}; !slices.Equal(order,
		[]string{"broken", "stuck", "fine"}) {
		t.Errorf("released in the order %v", order)
	}
	if !slices.Equal(incidents, []string{"broken", "stuck"}) || exists(filepath.Join(root, "a")) {
		t.Errorf("incidents %v; the environment is left: %t", incidents, exists(filepath.Join(root, "a")))
	}
}

func TestAnEnvironmentThatIsKeptSurvivesAFailure(t *testing.T) {
	root := gittest.Dir(t)
	p := runenv.Placement{Root: root, Factory: claiming(filepath.Join(root, "a"), true)}
	_, err := p.Prepare(t.Context(), runenv.Request{}, func(_ context.Context, run *runenv.Run) error {
		run.Keep()
		return errors.New("someone is in it")
	})
	if err == nil || !exists(filepath.Join(root, "a")) {
		t.Errorf("error %v; the environment is left: %t", err, exists(filepath.Join(root, "a")))
	}
}

func TestRunsGetWorkspacesAndLoseNoWork(t *testing.T) {
	r := berthtest.New(t, "")
	repo := gittest.New(t, map[string]string{"a": "1\n"})
	prepare := func(req runenv.Request) *runenv.Run {
		run, err := r.Placement(repo).Prepare(r.Ctx, req)
		berthtest.Must(t, err)
		return run
	}
	parent := prepare(runenv.Request{Task: "fix", Isolated: true})
	gittest.Write(t, parent.Path(), map[string]string{"a": "2\n"})

	child := prepare(runenv.Request{Task: "try", Isolated: true, ParentDir: parent.Path()})
	if child.Path() == parent.Path() || gittest.Read(t, child.Path(), "a") != "2\n" {
		t.Error("the isolated child has no copy of its parent's work")
	}
	for _, run := range []*runenv.Run{
		child,
		prepare(runenv.Request{Task: "look", ParentDir: parent.Path()}),
		prepare(runenv.Request{Task: "fix", ResumeDir: parent.Path()}),
	} {
		berthtest.Must(t, run.Close(r.Ctx))
	}
	if exists(child.Path()) || !exists(parent.Path()) {
		t.Fatal("closing did not remove exactly the fork")
	}

	berthtest.Must(t, parent.Close(r.Ctx))
	ws, err := r.Find(r.Ctx, repo, "fix")
	berthtest.Must(t, err)
	berthtest.Must(t, ws.Revive(r.Ctx))
	if got := r.Sh(ws, "cat a"); got != "2" {
		t.Errorf("the revived workspace has %q", got)
	}
}

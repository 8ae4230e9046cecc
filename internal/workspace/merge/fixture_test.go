package merge_test

import (
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// notBoth passes with x or with y, and fails with both or with a bug.
const notBoth = `validate = ["test ! -e x -o ! -e y", "test ! -e bug"]` + "\n"

type world struct {
	*berthtest.Rig
	t    *testing.T
	repo string
	// validations counts those that have begun.
	validations atomic.Int32
	// during, if set, is called as each begins.
	during func()
}

func start(t *testing.T, contract string) *world {
	t.Parallel()
	w := &world{Rig: berthtest.New(t, "[spares]\ncount = 0\n"), t: t}
	w.repo = gittest.New(t, map[string]string{"berth.toml": contract, "a": "a\n", ".gitignore": "ignored\nbuilt\n"})
	w.Ctx = berth.WithProgress(w.Ctx, func(p api.Progress) {
		if p.Kind == api.ProgressStatus && strings.HasPrefix(p.Message, "validate: ") && p.Step == 1 {
			w.validations.Add(1)
			if w.during != nil {
				w.during()
			}
		}
	})
	return w
}

// work makes a workspace and runs a script in it.
func (w *world) work(name, script string) *berth.Workspace {
	w.t.Helper()
	ws := w.New(w.repo, name)
	w.Sh(ws, script)
	return ws
}

func (w *world) git(args ...string) string {
	w.t.Helper()
	return gittest.Git(w.t, w.repo, args...)
}

func (w *world) merge(ws *berth.Workspace) api.Merge {
	w.t.Helper()
	result, err := ws.Merge(w.Ctx, api.MergeRequest{})
	berthtest.Must(w.t, err)
	return result
}

func (w *world) try(ctx context.Context, ws *berth.Workspace) error {
	_, err := ws.Merge(ctx, api.MergeRequest{})
	return err
}

// queue returns each workspace's outcome, as its error's code or as "merged".
func (w *world) queue(req api.MergeRequest, names ...string) string {
	w.t.Helper()
	before := w.validations.Load()
	queue, err := w.MergeQueue(w.Ctx, api.MergeQueueRequest{Dir: w.repo, Names: names, MergeRequest: req})
	berthtest.Must(w.t, err)
	equal(w.t, "validations reported", queue.Validations, int(w.validations.Load()-before))
	var outcomes []string
	for i, r := range queue.Results {
		equal(w.t, "name", r.Name, names[i])
		equal(w.t, "merged", r.Merged, r.Error == nil)
		if r.Merged {
			outcomes = append(outcomes, "merged")
		} else {
			outcomes = append(outcomes, string(r.Error.Code))
		}
	}
	return strings.Join(outcomes, " ")
}

// files names what a revision has beyond the first commit.
func (w *world) files(revision string) string {
	w.t.Helper()
	first := w.git("rev-list", "--max-parents=0", "main")
	return strings.Join(strings.Fields(w.git("diff", "--name-only", first, revision)), " ")
}

// noScratch fails if the repository or the state has more than the named workspaces need.
func (w *world) noScratch(workspaces int) {
	w.t.Helper()
	equal(w.t, "branches", w.git("branch", "--list", "berth-merge-*"), "")
	equal(w.t, "worktrees", strings.Count(w.git("worktree", "list"), "\n"), workspaces)
	trees, err := filepath.Glob(filepath.Join(w.Home, "trees", "*"))
	berthtest.Must(w.t, err)
	equal(w.t, "trees", len(trees), workspaces)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q lacks %q", text, want)
	}
}

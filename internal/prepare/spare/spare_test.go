package spare_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func (w *world) fork(source *berth.Workspace) *berth.Workspace {
	w.t.Helper()
	w.count++
	ws, err := source.Fork(w.Ctx, api.ForkRequest{Name: fmt.Sprint("fork", w.count)})
	berthtest.Must(w.t, err)
	return ws
}

func TestSpareLeavesNoTraceInTheRepository(t *testing.T) {
	w := start(t, "", nil)
	listing := func() string {
		var all strings.Builder
		berthtest.Must(t, filepath.Walk(w.repo, func(path string, _ os.FileInfo, err error) error {
			fmt.Fprintln(&all, path, identity(t, path))
			return err
		}))
		return all.String()
	}
	before := listing()
	spares := w.warm(2)
	equal(t, "spares", len(spares), 2)
	equal(t, "their commit", spares[0].Commit, gittest.Git(t, w.repo, "rev-parse", "HEAD"))
	equal(t, "the repository", listing(), before)
	equal(t, "spares after a repeat", len(w.warm(2)), 2)
	equal(t, "spares after asking for none", len(w.warm(0))+len(w.trees()), 0)
}

func TestClaimWritesOnlyWhatDiffersBetweenCommits(t *testing.T) {
	w := start(t, "", nil)
	w.warm()
	spare := w.trees()[0]
	before := witness(t, spare)
	gittest.Git(t, w.repo, "rm", "-qr", "other")
	gittest.Commit(t, w.repo, "Move on", map[string]string{"a.txt": "later\n", "new/file": "new\n"})
	ws, tree := w.next(w.Rig)
	equal(t, "a file that both commits have", witness(t, tree), before)
	w.equalsFresh(ws)

	w.Sh(ws, "echo edited > a.txt; rm new/file")
	_, err := ws.Undo(w.Ctx)
	berthtest.Must(t, err)
	equal(t, "the files after an undo", w.Sh(ws, "cat a.txt new/file"), "later\nnew")
}

func TestSpareNeverDiffersFromAFreshTree(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(w *world, spare string){
		"edited file": func(w *world, spare string) {
			gittest.Write(w.t, spare, map[string]string{"dir/b.txt": "X\n"})
		},
		"added file": func(w *world, spare string) { gittest.Write(w.t, spare, map[string]string{"x.log": "x\n"}) },
		"deleted tree": func(w *world, spare string) {
			berthtest.Must(w.t, os.RemoveAll(filepath.Dir(filepath.Dir(spare))))
		},
		"line endings": func(w *world, _ string) { gittest.Git(w.t, w.repo, "config", "core.autocrlf", "true") },
		"attributes": func(w *world, _ string) {
			gittest.Commit(w.t, w.repo, "Attributes", map[string]string{".gitattributes": "*.txt eol=crlf\n"})
		},
		"sparse patterns": func(w *world, _ string) { gittest.Git(w.t, w.repo, "sparse-checkout", "set", "still") },
		"edited dependency": func(w *world, _ string) {
			gittest.Write(w.t, w.repo, map[string]string{"node_modules/p/lib/index.js": "patched\n"})
		},
		"no dependencies": func(w *world, _ string) {
			berthtest.Must(w.t, os.RemoveAll(filepath.Join(w.repo, "node_modules")))
		},
		"new submodule": func(w *world, _ string) {
			gittest.Git(w.t, w.repo, "submodule", "add",
				"-q", gittest.New(w.t, map[string]string{"l.txt": "l\n"}), "lib")
			gittest.Commit(w.t, w.repo, "Add lib", nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, "", nil)
			gittest.Write(t, w.repo, map[string]string{"node_modules/p/lib/index.js": "p\n"})
			w.warm()
			change(w, w.trees()[0])
			ws, _ := w.next(w.Rig)
			w.equalsFresh(ws)
			w.settle()
			equal(t, "trees", len(w.trees()), 1)
		})
	}
}

func TestAnotherProcessClaimsOnlyAnIntactSpare(t *testing.T) {
	w := start(t, "", nil)
	w.warm(2)
	spares := w.witnesses()
	gittest.Write(t, w.trees()[0], map[string]string{"dir/sub/c.txt": "X\n"})
	other := berthtest.Open(t, berth.Options{Home: w.Home})
	_, first := w.next(other)
	_, second := w.next(other)
	equal(t, "the intact one was taken", witness(t, first), spares[1])
	equal(t, "the other tree's file", gittest.Read(t, second, "dir/sub/c.txt"), "c\n")
}

func TestRacingClaimsGetATreeEach(t *testing.T) {
	w := start(t, "", nil)
	w.warm(2)
	spares, paths := w.witnesses(), make([]string, 4)
	rigs := []*berthtest.Rig{w.Rig, berthtest.Open(t, berth.Options{Home: w.Home})}
	var group sync.WaitGroup
	for i := range paths {
		group.Go(func() {
			ws, err := rigs[i%2].Create(w.Ctx, api.CreateRequest{Dir: w.repo, Name: fmt.Sprint("racer", i)})
			if err != nil {
				t.Error(err)
				return
			}
			info, _ := ws.Info(w.Ctx)
			paths[i] = info.Path
		})
	}
	group.Wait()
	for i := range paths {
		paths[i] = witness(t, paths[i])
	}
	slices.Sort(paths)
	if len(slices.Compact(slices.Clone(paths))) != 4 || !slices.Contains(paths, spares[0]) ||
		!slices.Contains(paths, spares[1]) {
		t.Errorf("the spares %v went to %v", spares, paths)
	}
}

func TestSpareHasTheSetUpAndTheChecksStillRun(t *testing.T) {
	w := start(t, "", map[string]string{
		"berth.toml": building + "[[check]]\nrun = 'test -s built/from && touch checked.log'\n",
	})
	gittest.Write(t, w.repo, map[string]string{".env": "secret\n"})
	w.warm(2)
	for _, spare := range w.trees() {
		equal(t, "where it was built", gittest.Read(t, spare, "built/where"), spare+"\n")
		if left, _ := filepath.Glob(spare + "/[.c][eh]*"); len(left) > 0 {
			t.Errorf("a spare holds %v", left)
		}
	}
	list, err := w.List(w.Ctx, api.ListRequest{Closed: true})
	berthtest.Must(t, err)
	equal(t, "workspaces", len(list.Workspaces), 0)
	equal(t, "refs", gittest.Git(t, w.repo, "for-each-ref", "--format=%(refname)"), "refs/heads/main")

	ws, _ := w.next(w.Rig)
	equal(t, "the set-up", w.Info(ws).Readiness.Steps[0].Summary, "skipped, because its inputs have not changed")
	equal(t, "the files", w.Sh(ws, "cat checked.log .env"), "secret")

	gittest.Commit(t, w.repo, "Drop the contract", map[string]string{"berth.toml": ""})
	ws, _ = w.next(w.Rig)
	w.equalsFresh(ws)
}

func TestWarmReportsASetUpThatFails(t *testing.T) {
	w := start(t, "", map[string]string{
		"berth.toml": "[[setup]]\nrun = 'echo broken; false'\ninputs = ['lock']\noutputs = ['built']\n",
	})
	_, err := w.Warm(w.Ctx, api.WarmRequest{Dir: w.repo})
	if f := berthtest.Fails(t, err, fault.NotReady); !strings.Contains(f.Hint, "broken") {
		t.Errorf("the step's output is missing: %s", f.Hint)
	}
	equal(t, "worktrees", strings.Count(gittest.Git(t, w.repo, "worktree", "list"), "\n"), 0)
}

func TestForkAndRevivalClaimSpares(t *testing.T) {
	w := start(t, "", map[string]string{"berth.toml": building})
	source, _ := w.next(w.Rig)
	w.Sh(source, "echo edited > a.txt; echo new > new.txt")
	w.warm(2)
	spares := w.trees()
	fork := w.fork(source)
	for range 2 {
		if path := w.Info(fork).Path; !slices.Contains(spares, path) {
			t.Errorf("%s was no spare", path)
		}
		equal(t, "the work", w.Sh(fork, `cat a.txt new.txt built/from; test "$(cat built/where)" = "$PWD"`),
			"edited\nnew\n1")
		w.remove(fork)
		w.settle()
		spares = w.trees()
		berthtest.Must(t, fork.Revive(w.Ctx))
	}
}

func TestRepositoryInUseGetsASpareByItself(t *testing.T) {
	w := start(t, "", nil)
	w.next(w.Rig)
	for len(w.trees()) < 2 {
		time.Sleep(100 * time.Millisecond) // the test's own time limit bounds this
	}
	w.settle()
	spares := w.witnesses()
	if _, path := w.next(w.Rig); !slices.Contains(spares, witness(t, path)) {
		t.Errorf("%s was no spare", path)
	}
}

func TestOperatorBoundsSpares(t *testing.T) {
	w := start(t, "[spares]\nbudget = 1\n", nil)
	count := func(n int) api.WarmRequest { return api.WarmRequest{Dir: w.repo, Count: &n} }
	_, err := w.Warm(w.Ctx, count(1))
	berthtest.Fails(t, err, fault.Limit)
	_, err = w.Warm(w.Ctx, count(-1))
	berthtest.Fails(t, err, fault.Invalid)
	_, err = w.cold.Warm(w.Ctx, count(1))
	berthtest.Fails(t, err, fault.Denied)
	for _, r := range []*berthtest.Rig{w.Rig, w.cold} {
		ws, _ := w.next(r)
		w.remove(ws)
		w.Rig = r
		w.settle()
		equal(t, "trees", len(w.trees()), 0)
	}
}

func TestSparesGoWithTheirRepository(t *testing.T) {
	w := start(t, "", nil)
	w.warm()
	w.settle()
	equal(t, "trees", len(w.trees()), 1)
	berthtest.Must(t, os.RemoveAll(w.repo))
	w.settle()
	equal(t, "trees", len(w.trees()), 0)
}

func TestTenantsDoNotShareSpares(t *testing.T) {
	w := start(t, "", nil)
	w.warm()
	spare := w.witnesses()[0]
	other := *w.Rig
	other.Runtime = w.Tenant("other")
	if _, path := w.next(&other); witness(t, path) == spare {
		t.Error("another tenant got the spare")
	}
}

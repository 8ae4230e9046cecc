package git

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/tree/index"
)

type files = map[string]string

func testContext(t *testing.T) context.Context { return caller.WithEnv(t.Context(), gittest.Env()) }

// must panics, which fails the test with the place and the error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

func equalList(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s = %q, want %q", what, got, want)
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

func wantFault(t *testing.T, err error, code fault.Code, parts ...string) {
	t.Helper()
	if !fault.Is(err, code) {
		t.Fatalf("got %v, want %s", err, code)
	}
	contains(t, err.Error(), parts...)
}

// request plans a workspace of the checkout at dir.
func request(t *testing.T, dir, name, from string) (Repo, WorktreeSpec) {
	t.Helper()
	r := must(Discover(testContext(t), dir))
	plan := must(r.Plan(testContext(t), PlanRequest{Branch: "berth/" + name, From: from}))
	home := gittest.Dir(t)
	return r, WorktreeSpec{
		Path: filepath.Join(home, "tree"), Rel: ".", Branch: plan.Branch, Base: plan.Base,
		Reason: "berth workspace " + name, PrivateRoot: filepath.Join(home, "git"),
		RefPrefix: "refs/berth/" + name + "/",
		Stores:    filepath.Join(home, "stores"),
	}
}

// space is a workspace whose tree the tests change with the host's git.
type space struct {
	Worktree
	t         *testing.T
	worktrees []Worktree
	notes     string
	created   map[string]rawFile
}

func newSpace(t *testing.T, dir string) *space { return namedSpace(t, dir, "fix") }

func namedSpace(t *testing.T, dir, name string) *space {
	t.Helper()
	r, w := request(t, dir, name, "")
	worktrees, notes, err := r.AddWorktree(testContext(t), w)
	check(t, err)
	return &space{
		Worktree: worktrees[0], t: t, worktrees: worktrees, notes: strings.Join(notes, "\n"),
		created: readRaw(t, w.Path),
	}
}

type rawFile struct {
	mode    fs.FileMode
	content string
}

func readRaw(t *testing.T, root string) map[string]rawFile {
	t.Helper()
	found := map[string]rawFile{}
	check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		file := rawFile{mode: info.Mode()}
		switch {
		case info.Name() == ".git" && info.IsDir():
			return filepath.SkipDir
		case info.Name() == ".git":
			return nil
		case info.Mode().IsRegular():
			file.content = string(must(os.ReadFile(path)))
		case !info.IsDir():
			file.content = must(os.Readlink(path))
		}
		found[path[len(root)+1:]] = file
		return nil
	}))
	return found
}

func (s *space) git(args ...string) string { s.t.Helper(); return gittest.Git(s.t, s.Tree, args...) }

// stored is git as berth runs it, with the store.
func (s *space) stored(args ...string) string {
	return must(s.Repo.Shared().Line(testContext(s.t), args...))
}

func (s *space) write(content files) { s.t.Helper(); gittest.Write(s.t, s.Tree, content) }

func (s *space) commit(content files) string {
	s.t.Helper()
	return gittest.Commit(s.t, s.Tree, "Work", content)
}

// snapshot does what a checkpoint does.
func (s *space) snapshot() Snapshot {
	s.t.Helper()
	snapshot, now := Snapshot{Worktrees: s.worktrees}, readRaw(s.t, s.Tree)
	for name, file := range now {
		if file != s.created[name] {
			snapshot.Changes = append(snapshot.Changes, Change{
				Path: name, Mode: file.mode, Open: func(context.Context) (io.ReadCloser, error) {
					return io.NopCloser(strings.NewReader(file.content)), nil
				},
			})
		}
	}
	for name := range s.created {
		if _, ok := now[name]; !ok {
			snapshot.Changes = append(snapshot.Changes, Change{Path: name, Deleted: true})
		}
	}
	for _, u := range s.worktrees {
		snapshot.States = append(snapshot.States, stateOf(s.t, u))
	}
	return snapshot
}

func (s *space) works() []Work {
	return must(s.snapshot().Work(testContext(s.t), WorkOptions{}))
}

// addAll is the tree that git itself makes of the files.
func (s *space) addAll() string {
	s.t.Helper()
	s.git("add", "-A")
	return s.git("write-tree")
}

// withSubmodule returns a repository that has lib, which in turn has deep.
func withSubmodule(t *testing.T) string {
	t.Helper()
	deep, lib, dir := gittest.New(t, files{"d": "deep\n"}), gittest.New(t, files{"l": "lib\n"}), gittest.New(t,
		files{"a": "a\n"})
	gittest.Git(t, lib, "submodule", "add", "-q", deep, "deep")
	gittest.Commit(t, lib, "Add deep", nil)
	gittest.Git(t, dir, "submodule", "add", "-q", lib, "lib")
	gittest.Git(t, dir, "submodule", "update", "-q", "--init", "--recursive")
	gittest.Commit(t, dir, "Add lib", nil)
	check(t, os.RemoveAll(deep))
	check(t, os.RemoveAll(lib))
	return dir
}

func stateOf(t *testing.T, u Worktree) State {
	t.Helper()
	ctx := testContext(t)
	state := State{
		Worktree: u.Rel, Commit: must(u.Git().Resolve(ctx, "HEAD")), Index: gittest.Git(t, u.Tree, "write-tree"),
	}
	ix := must(index.Parse(must(os.ReadFile(filepath.Join(u.Admin, "index"))), index.Format(u.Repo.Format), nil))
	state.IndexExtra = must(u.Repo.writeMarks(ctx, ix.Extra()))
	return state
}

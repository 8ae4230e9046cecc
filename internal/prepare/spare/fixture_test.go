package spare_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/prepare/spare"
)

const (
	off = "[spares]\ncount = 0\n"
	// forged is a time that only a test gives a file.
	forged = 1_000_000_000
	// building is a contract whose outputs name the tree that they were made in.
	building = `carry = [".env"]
[[setup]]
run = """mkdir -p built/deep/er built/empty; cp lock built/from; echo same > built/deep/er/same
echo "$PWD" > built/where; ln -s "$PWD/a.txt" built/link"""
inputs = ["lock"]
outputs = ["built"]
`
)

// world has a repository, a runtime with spares and one without.
type world struct {
	*berthtest.Rig
	t     *testing.T
	repo  string
	cold  *berthtest.Rig
	count int
}

func start(t *testing.T, config string, files map[string]string) *world {
	t.Helper()
	t.Parallel()
	all := map[string]string{
		"a.txt": "a\n", "dir/b.txt": "b\n", "dir/sub/c.txt": "c\n", "other/c.txt": "other\n", "still/witness": "w\n",
		"lock": "1\n", ".gitignore": ".env\n*.log\nnode_modules/\nbuilt/\n",
	}
	maps.Copy(all, files)
	return &world{Rig: berthtest.New(t, config), t: t, repo: gittest.New(t, all), cold: berthtest.New(t, off)}
}

func (w *world) needRecycling() {
	if !spare.Recyclable(w.Home) {
		need.Skip(w.t, "needs a file system on which trees are recycled")
	}
}

func (w *world) warm(count ...int) []api.Spare {
	w.t.Helper()
	req := api.WarmRequest{Dir: w.repo}
	if len(count) > 0 {
		req.Count = &count[0]
	}
	done, err := w.Warm(w.Ctx, req)
	berthtest.Must(w.t, err)
	return done.Spares
}

// next makes a workspace, and returns its path too.
func (w *world) next(r *berthtest.Rig) (*berth.Workspace, string) {
	w.t.Helper()
	w.count++
	ws := r.New(w.repo, fmt.Sprint("task", w.count))
	info := r.Info(ws)
	if !info.Ready {
		w.t.Fatalf("not ready: %+v", info.Readiness)
	}
	return ws, info.Path
}

func (w *world) remove(ws *berth.Workspace) {
	w.t.Helper()
	_, err := ws.Remove(w.Ctx, api.RemoveRequest{Allow: []string{"dirty", "busy"}, Discard: true})
	berthtest.Must(w.t, err)
}

// settle waits for recycling, without making a spare.
func (w *world) settle() {
	w.t.Helper()
	_, err := w.GC(w.Ctx)
	berthtest.Must(w.t, err)
}

// trees lists the trees on disk, spare or not.
func (w *world) trees() []string {
	trees, _ := filepath.Glob(filepath.Join(w.Home, "trees/*/work/repo"))
	return trees
}

// identity is the same only for the very same file, never written since.
func identity(t *testing.T, path string) string {
	t.Helper()
	var st unix.Stat_t
	berthtest.Must(t, unix.Lstat(path, &st))
	return fmt.Sprint(st.Ino, st.Ctim)
}

func witness(t *testing.T, tree string) string {
	return identity(t, filepath.Join(tree, "still/witness"))
}

// witnesses tells the trees on disk apart, whatever they are renamed to.
func (w *world) witnesses() (all []string) {
	for _, tree := range w.trees() {
		all = append(all, witness(w.t, tree))
	}
	return all
}

// describe lists all that a workspace holds, in a form that does not depend on
// where it is.
func describe(t *testing.T, r *berthtest.Rig, ws *berth.Workspace) []string {
	t.Helper()
	tree := r.Info(ws).Path
	dir := filepath.Dir(filepath.Dir(tree))
	var lines []string
	berthtest.Must(t, filepath.WalkDir(tree, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == ".git" {
			return err
		}
		info, _ := entry.Info()
		st := info.Sys().(*syscall.Stat_t)
		line := fmt.Sprint(path, " ", info.Mode(), " ", st.Uid, ":", st.Gid, " forged=",
			info.ModTime().Unix() == forged)
		if target, err := os.Readlink(path); err == nil {
			line += " -> " + target
		} else if info.Mode().IsRegular() {
			line += fmt.Sprintf(" links=%d %q", st.Nlink, gittest.Read(t, path, ""))
		}
		names := make([]byte, 1024)
		n, _ := unix.Llistxattr(path, names)
		lines = append(lines, line+fmt.Sprintf(" %q%s", names[:max(n, 0)], flagsOf(path, info)))
		return nil
	}))
	lines = append(lines, strings.Split(
		r.Sh(ws, `git status --porcelain --ignored; git rev-parse HEAD; git ls-files -v --stage; git stash list
		git branch --list 'side*'; git config task.mark || true; git submodule status; cd; find . "$TMPDIR/" -name 'left*'`), "\n")...)
	lines = append(lines, "outside: "+gittest.Git(t, tree, "status", "--porcelain"))
	for i := range lines {
		lines[i] = strings.ReplaceAll(lines[i], dir, "DIR")
	}
	return lines
}

// equalsFresh compares a workspace with one that is made from nothing.
func (w *world) equalsFresh(ws *berth.Workspace) {
	w.t.Helper()
	fresh, _ := w.next(w.cold)
	defer w.remove(fresh)
	got, want := describe(w.t, w.Rig, ws), describe(w.t, w.cold, fresh)
	for _, line := range got {
		if !slices.Contains(want, line) {
			w.t.Errorf("a fresh tree lacks: %s", line)
		}
	}
	for _, line := range want {
		if !slices.Contains(got, line) {
			w.t.Errorf("only a fresh tree has: %s", line)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

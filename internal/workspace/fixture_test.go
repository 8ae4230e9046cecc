package workspace_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// start begins a parallel test with a runtime and a small repository.
func start(t *testing.T, config string) (*berthtest.Rig, string) {
	t.Helper()
	t.Parallel()
	return berthtest.New(t, config), project(t)
}

func project(t *testing.T) string {
	t.Helper()
	return gittest.New(t, map[string]string{"a.txt": "a\n", "b.txt": "b\n", ".gitignore": ".env\nnode_modules/\n"})
}

func allow(kinds ...string) api.RemoveRequest { return api.RemoveRequest{Allow: kinds} }

func remove(r *berthtest.Rig, ws *berth.Workspace, kinds ...string) api.Removal {
	r.TB.Helper()
	removal, err := ws.Remove(r.Ctx, allow(kinds...))
	berthtest.Must(r.TB, err)
	return removal
}

// revive returns the new path.
func revive(r *berthtest.Rig, ws *berth.Workspace) string {
	r.TB.Helper()
	berthtest.Must(r.TB, ws.Revive(r.Ctx))
	return r.Info(ws).Path
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// footprint is all that berth could leave in a repository.
func footprint(t *testing.T, repo string) string {
	t.Helper()
	return strings.Join([]string{
		gittest.Git(t, repo, "for-each-ref"),
		gittest.Git(t, repo, "worktree", "list", "--porcelain"),
		gittest.Read(t, repo, ".git/config"),
	}, "\n")
}

// trees counts the workspace directories on disk.
func trees(r *berthtest.Rig) int {
	entries, _ := os.ReadDir(filepath.Join(r.Home, "trees"))
	return len(entries)
}

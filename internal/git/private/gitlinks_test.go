package private

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
)

// trap makes a repository at dir that leaves the file "ran" in the top of the
// tree when git status enters it.
func trap(dir string) string {
	return "git init -q " + dir + "; git -C " + dir + " -c user.name=a -c user.email=a@b commit -q --allow-empty -m a; "
}

func arm(dir string) string {
	return `git -C ` + dir + ` config core.fsmonitor "touch '$PWD/ran'; false"; `
}

// lookFromOutside is what a user or an editor does at the top of the tree. It
// leaves each .git as it is.
func (w *workspace) lookFromOutside() {
	w.t.Helper()
	shell(w.t, w.worktree().Tree, gittest.Env(), "git status; git diff; git diff HEAD; test ! -e ran")
}

func withLibrary(t *testing.T) string {
	repo := newRepo(t)
	gittest.Git(t, repo, "submodule", "add", "-q", newRepo(t), "lib")
	gittest.Commit(t, repo, "Add lib", nil)
	return repo
}

func TestTheHostsGitDoesNotEnterANestedRepository(t *testing.T) {
	t.Parallel()
	w := start(t)
	staged := w.step(trap("sub") + "git add sub;" + arm("sub"))
	w.lookFromOutside()
	committed := w.step("git commit -qm sub; rm -f ran")
	w.lookFromOutside()
	w.restore(staged)
	w.lookFromOutside()

	// The mark is no part of the work.
	w.outside("echo more >> a; git add a")
	equal(t, w.quiet().IndexExtra+staged.IndexExtra+committed.IndexExtra, "")
	equal(t, w.inside("git ls-files -v sub"), "H sub")
	w.lookFromOutside()
}

func TestAGitlinkInConflictIsHidden(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.step(trap("sub") + arm("sub") + `id=$(git -C sub rev-parse HEAD)
		printf '160000 %s 2\tsub\n160000 %s 3\tsub\n' $id $id | git update-index --index-info`)
	equal(t, w.outside("git ls-files -v sub"), "m sub\nm sub")
	w.lookFromOutside()
}

func TestASubmoduleThatIsReplacedDuringACommandIsNotEntered(t *testing.T) {
	t.Parallel()
	w := open(t, withLibrary(t), options{})
	equal(t, w.inside("git ls-files -v lib"), "H lib")
	shell(t, w.worktree().Tree, insideEnv(), "mv lib moved;"+trap("lib")+arm("lib"))
	w.lookFromOutside()

	w.check(ExposeGitlinks(w.config.Worktrees))
	w.lookFromOutside()
	shell(t, w.worktree().Tree, insideEnv(), "rm -rf lib; mv moved lib")
	w.check(ExposeGitlinks(w.config.Worktrees))
	equal(t, w.outside("git ls-files -v lib"), "H lib")
}

func TestAGitlinkThatTheUsersGitExposedIsHiddenAgain(t *testing.T) {
	t.Parallel()
	w := start(t)
	state := w.step(trap("sub") + "git add sub;" + arm("sub"))
	w.outside("git update-index --no-assume-unchanged sub; git update-index --split-index")
	equal(t, must(GitlinksHidden(w.worktree())), false)
	w.reopen()
	equal(t, w.quiet(), state)
	equal(t, must(GitlinksHidden(w.worktree())), true)
	w.lookFromOutside()
}

func TestARenameOverAFileOfTheSameSizeIsSeen(t *testing.T) {
	t.Parallel()
	for _, stored := range []string{"", "[core]\n\tcheckstat = \"minimal\"\n"} {
		if stored != "" && os.Geteuid() != 0 {
			continue // only root's workspaces were given it
		}
		w := start(t)
		config := filepath.Join(w.worktree().Private, "config")
		w.check(os.WriteFile(config, append(must(os.ReadFile(config)), stored...), 0o644))
		w.step("touch -t 200001010000 a b; git status")
		w.step("mv b a; git add -A; git commit -qm moved")
		equal(t, strings.TrimSpace(w.outside("git show HEAD:a")), "b")
	}
}

package private

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// readable prints those of some objects that git inside can get at.
func readable(ids string) string {
	return "for id in " + ids + "; do git cat-file -e $id 2>/dev/null && echo $id; done; true"
}

func TestAnIsolatedWorktreeCannotReadAnothersCommits(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"whole":    "git clone -q $UP repo",
		"separate": "git clone -q $UP repo",
		"shallow":  "git clone -q --depth 2 $UP repo",
		"partial":  "git clone -q --filter=blob:none $UP repo",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo, pools := clone(t, upstream(t), script), gittest.Dir(t)
			sibling := open(t, repo, options{name: "sibling", pools: pools})
			sibling.step(commit("private", "secret"))
			ids := sibling.user("echo $(git rev-parse sibling sibling:private)")

			w := open(t, repo, options{pools: pools, separate: name == "separate"})
			w.step("true")
			w.step("git remote set-url origin /nonexistent")
			equal(t, w.inside(readable("sibling "+ids)), "")
			equal(t, w.inside("git show main~:a"), "second")
			equal(t, w.step(commit("own", "mine")).Commit, w.user("git rev-parse task"))
		})
	}
}

func TestAWorktreeThatBecomesIsolatedKeepsItsOwnWork(t *testing.T) {
	t.Parallel()
	w := start(t)
	open(t, w.repo, options{name: "sibling"}).step(commit("private", "secret"))
	w.outside(commit("host", "outside"))
	w.step("echo stashed > a; git stash -q; echo staged > b; git add b")
	w.step("git show sibling:private")

	w.config.Worktrees = Isolate(w.config.Worktrees, gittest.Dir(t))
	w.reopen()
	w.check(w.Supply(w.ctx))
	const own = "git fsck --no-dangling --no-reflogs >&2; git show HEAD:host stash:a :b"
	equal(t, w.inside(readable("sibling "+w.user("git rev-parse sibling:private"))), "")
	equal(t, w.inside(own), "outside\nstashed\nstaged")

	w.inside("rm -rf $P/objects")
	w.sync()
	w.said("was damaged")
	equal(t, w.inside(own), "outside\nstashed\nstaged")
}

func TestIsolatedSubmodulesAndLargeFilesWork(t *testing.T) {
	t.Parallel()
	need.Env(t, "BERTH_TEST_LONG")
	need.Program(t, "git-lfs")
	nested := open(t, withSubmodules(t), options{pools: gittest.Dir(t)})
	nested.step("cd lib/inner;" + commit("a", "deep") + "cd ..; git commit -qam inner; cd ..; git add lib")
	nested.agree()

	env := []string{"GIT_CONFIG_GLOBAL=" + filepath.Join(gittest.Dir(t), "gitconfig")}
	repo := clone(t, "", "git init -q -b main repo; cd repo; git lfs install --skip-repo; git lfs track '*.bin';"+
		"git add .;"+commit("x.bin", "old")+commit("x.bin", "new"), env...)
	w := open(t, repo, options{env: env, pools: gittest.Dir(t)})
	equal(t, w.inside("git checkout -q HEAD~ x.bin; cat x.bin"), "old")
}

func TestAPoolCombinesItsPacks(t *testing.T) {
	t.Parallel()
	need.Env(t, "BERTH_TEST_LONG")
	w := open(t, newRepo(t), options{pools: gittest.Dir(t)})
	for i := range maxPoolPacks + 1 {
		w.user(commit("count", fmt.Sprint(i)))
		w.quiet()
	}
	packs := must(filepath.Glob(filepath.Join(poolObjects(w.worktree()), "pack", "*.pack")))
	equal(t, len(packs), 3)
	equal(t, w.inside("git fsck --no-dangling >&2; git show main~20:count"), fmt.Sprint(maxPoolPacks-20))
}

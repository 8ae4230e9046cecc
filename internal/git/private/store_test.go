package private

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/git"
)

// stored is git as berth runs it, with the store.
func (w *workspace) stored(script string) string {
	w.t.Helper()
	return w.user("export GIT_ALTERNATE_OBJECT_DIRECTORIES=" + w.worktree().Store().Objects() + ";" + script)
}

// age makes all of the store old enough to be pruned.
func (w *workspace) age() {
	w.t.Helper()
	w.user("find " + w.worktree().Repo.Store + " -exec touch -t 200101010101 {} +")
}

// inherit is what a fork does first.
func (w *workspace) inherit(source *workspace) {
	w.t.Helper()
	w.check(w.worktree().Store().Inherit(w.ctx, source.worktree().Repo.Store))
}

func (w *workspace) count(pattern string) int {
	return len(must(filepath.Glob(pattern)))
}

// kinds are repositories in which origin/pr is one commit beside main.
func kinds(t *testing.T, test func(*testing.T, *workspace)) {
	const pr = "git switch -qc pr; mkdir -p new;" +
		"echo pr > new/file; git add new; git commit -qm pr; git switch -q main"
	for name, script := range map[string]string{
		"whole":    "git clone -q $UP repo",
		"separate": "git clone -q $UP repo",
		"shallow":  "git clone -q --depth 1 --no-single-branch $UP repo",
		"partial":  "git clone -q --filter=blob:none $UP repo; git -C repo show origin/pr >/dev/null",
		"reftable": "git clone -q --ref-format=reftable $UP repo",
		"colon":    "git clone -q $UP a:b; ln -s a:b repo",
		"sha256": "git init -q -b main --object-format=sha256 repo; cd repo;" + commit("a", "a") +
			commit("b", "b") + pr +
			"; git update-ref refs/remotes/origin/pr pr; git branch -qD pr",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "reftable" &&
				exec.Command("git", "init", "-q", "--ref-format=reftable", t.TempDir()).Run() != nil {
				t.Skip("reftable came with git 2.45")
			}
			up := upstream(t)
			shell(t, up, gittest.Env(), pr)
			w := open(t, clone(t, up, script), options{separate: name == "separate"})
			w.quiet()
			test(t, w)
		})
	}
}

func TestWhatASandboxSeesOutlivesTheUsersGC(t *testing.T) {
	t.Parallel()
	kinds(t, func(t *testing.T, w *workspace) {
		// One long command, with no sync in between.
		w.user("git update-ref -d refs/remotes/origin/pr")
		w.collect()
		w.inside("git switch -qc side origin/pr;" + commit("b", "side") + "git switch -q task")
		state := w.quiet()
		w.check(w.Save(w.ctx))

		w.check(w.worktree().Unregister(w.ctx))
		w.remove()
		w.collect()
		again := open(t, w.repo, options{separate: w.config.RemoteTree})
		again.restore(state)
		again.check(again.Revive(again.ctx))
		equal(t, again.inside("git show side:new/file side:b; git log --format=%s -2 side"), "pr\nside\nside\npr")
		again.check(again.worktree().Store().Verify(again.ctx))
	})
}

func TestTheRepositoryGetsOnlyTheBranchAndTheIndex(t *testing.T) {
	t.Parallel()
	kinds(t, func(t *testing.T, w *workspace) {
		before := w.user("git rev-list --all | sort")
		w.step("git switch -q --detach origin/pr;" + commit("b", "side") +
			"git branch side; git tag -am tag v1; git switch -q task")
		w.step("echo stashed > a; echo untracked > u; git stash -qu")
		w.step("echo staged > a; git add a")
		has := func(text string) string {
			return w.user("GIT_ALLOW_PROTOCOL=none git cat-file -e $(echo " + text +
				" | git hash-object --stdin) 2>/dev/null && echo yes || echo no")
		}
		equal(t, has("side")+has("stashed")+has("untracked")+has("staged"), "nononoyes")
		equal(t, w.user("git rev-list --all | sort"), before)
		equal(t, w.user("git init -q --bare --object-format=$(git rev-parse --show-object-format) .git/mirror;"+
			"git push --mirror --dry-run --porcelain .git/mirror | grep berth || true"), "")
		w.collect()
		w.agree()
	})
}

func TestManyCommitsLeaveNoPileOfPacks(t *testing.T) {
	t.Parallel()
	w := start(t)
	var states []git.State
	for i := range 20 {
		states = append(states, w.step(commit("a", fmt.Sprint("c", i))))
	}
	equal(t, w.count(w.repo+"/.git/objects/pack/*.pack"), 0)
	if packs := w.count(w.worktree().Store().Objects() + "/pack/*.pack"); packs > 8 {
		t.Fatalf("the store has %d packs", packs)
	}
	w.step("git reset -q --hard main; git reflog expire --expire=now --all; git gc -q --prune=now")
	w.collect()
	w.restore(states[18])
	equal(t, w.outside("git show HEAD:a HEAD~18:a"), "c18\nc0")
}

func TestTheUsersCommitsArePinnedAndNotCopied(t *testing.T) {
	t.Parallel()
	w := start(t)
	var state git.State
	for _, text := range []string{"one", "two"} {
		w.user(commit("b", text))
		w.quiet()
		state = w.step("git merge -q --no-ff -m merge main")
	}
	tip := w.user("git rev-parse main")
	equal(t, w.user("git for-each-ref --format='%(refname)' 'refs/berth-*' | grep -v base"), "refs/berth-task-0-"+tip)
	equal(t, w.user("GIT_OBJECT_DIRECTORY="+w.worktree().Store().Objects()+
		" git cat-file -e main~ 2>/dev/null || echo no"), "no")
	w.step("git reset -q --hard " + w.worktree().Base)
	w.user("git reset -q --hard " + w.worktree().Base)
	w.check(w.worktree().Unregister(w.ctx))
	w.collect()
	equal(t, w.stored("git show "+state.Commit+":b "+state.Commit+"~:b"), "two\none")
	w.check(w.worktree().Store().Drop(w.ctx))
	equal(t, w.user("git for-each-ref | grep berth || true")+fmt.Sprint(exists(w.worktree().Repo.Store)), "false")
}

func TestAForkOutlivesItsSourcesStore(t *testing.T) {
	t.Parallel()
	source := start(t)
	state := source.step(commit("a", "one") + "echo staged > b; git add b")
	fork := open(t, source.repo, options{name: "fork"})
	fork.inherit(source)
	fork.restore(state)
	fork.step("git reset -q --hard main")
	source.remove()
	source.check(source.worktree().Store().Drop(source.ctx))
	source.user("git branch -qD task")
	source.collect()
	fork.restore(state)
	equal(t, fork.outside("git show HEAD:a :b"), "one\nstaged")
}

func TestATransferPastTheBoundsIsRefusedAndCanBeUndone(t *testing.T) {
	t.Parallel()
	const large = "for n in 1 2 3; do id=$(printf %064d $n); mkdir -p $P/lfs/objects/00/00; " +
		"echo 123456789 > $P/lfs/objects/00/00/$id; done;"
	for name, c := range map[string]struct {
		bounds       bounds
		script, said string
	}{
		"objects": {bounds{2, 1 << 20, 9, 99}, "", "more than the 2 objects"},
		"bytes": {bounds{99, 5000, 9, 99}, "head -c 300000 /dev/urandom > big; git add big;",
			"more than the 5000 bytes"},
		"large objects": {bounds{99, 1 << 20, 2, 99}, large, "LFS objects come to more than the 2 objects"},
		"large bytes":   {bounds{99, 1 << 20, 9, 25}, large, "LFS objects come to more than the 25 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			w.config.bounds = &c.bounds
			w.reopen()
			good := w.quiet()
			const files = "find . .. -path '*objects*' -type f | sort"
			before := w.user(files)
			w.inside(c.script + commit("a", "one"))
			equal(t, w.sync(), good)
			w.said(c.said)
			equal(t, fault.From(w.Save(w.ctx)).Code, fault.Unsaved)
			equal(t, w.user(files), before)
			w.restore(good)
			w.check(w.Save(w.ctx))
		})
	}
}

func TestALargeFileInAStashOutlivesGitLFSPrune(t *testing.T) {
	t.Parallel()
	need.Program(t, "git-lfs")
	env := []string{"GIT_CONFIG_GLOBAL=" + filepath.Join(gittest.Dir(t), "gitconfig")}
	repo := clone(t, "", "git init -q -b main repo; cd repo; git lfs install --skip-repo; "+
		"git lfs track '*.bin'; git add .;"+commit("x.bin", "old"), env...)
	w := open(t, repo, options{env: env})
	w.step("echo stashed > x.bin; git stash -q")
	w.check(w.Save(w.ctx))
	w.remove()
	w.user("git lfs prune")
	equal(t, w.user("grep -rl stashed .git/lfs || true"), "")

	again := open(t, repo, options{env: env})
	again.check(again.Revive(again.ctx))
	equal(t, again.inside("git stash pop -q; cat x.bin; git commit -qam stashed"), "stashed")
	again.quiet()
	equal(t, strings.Count(w.user("git merge -q task; cat x.bin"), "stashed"), 1)
}

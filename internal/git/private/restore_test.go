package private

import (
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
)

func TestEveryStateCanBeRestoredAfterTheUsersGC(t *testing.T) {
	t.Parallel()
	w := start(t)
	const view = "git symbolic-ref -q HEAD || true; git rev-parse HEAD; git ls-files -s -v; " +
		"git diff --cached --name-status"
	var (
		states []git.State
		views  []string
	)
	for _, script := range []string{
		"echo staged > a; git add a; touch meant; git add -N meant; git update-index --skip-worktree dir/c",
		"git commit -qam one; git switch -qc side",
		"git commit -q --amend -m two; git switch -q --detach",
		"echo stashed > a; git stash -q;" + commit("a", "other") + "! git stash pop; git stash drop -q",
		"git reset -q --hard main; git switch -qC task; git branch -qD side",
	} {
		states, views = append(states, w.step(script)), append(views, w.inside(view))
	}
	w.step("git reflog expire --expire=now --all; git gc -q --prune=now")
	w.collect()
	files := w.inside("cat a b; ls")
	for _, i := range []int{3, 0, 2, 1, 4} {
		w.restore(states[i])
		equal(t, w.inside(view), views[i])
		equal(t, w.quiet(), states[i])
		w.agree()
	}
	equal(t, w.inside("cat a b; ls"), files)
	equal(t, w.user("git for-each-ref --format='%(refname)' | grep berth"), "refs/berth-task-0-base")
}

func TestPruneKeepsOnlyTheGivenStates(t *testing.T) {
	t.Parallel()
	w := start(t)
	kept := w.step("echo kept > a; git add a")
	dropped := w.step("echo dropped > a; git add a")
	present := w.step("echo present > a; git add a")
	w.age()
	w.check(Prune(w.ctx, w.worktree(), w.config.Dir, []git.State{kept}))
	w.collect()
	equal(t, w.stored("for t in "+kept.Index+" "+dropped.Index+" "+present.Index+
		"; do git show $t:a || echo gone; done"), "kept\ngone\npresent")
}

func TestAForkTakesAStateUnderItsOwnBranch(t *testing.T) {
	t.Parallel()
	source := start(t)
	state := source.step(commit("a", "one") + "echo staged > b; git add b")
	fork := open(t, source.repo, options{name: "fork"})
	fork.inherit(source)
	fork.restore(state)
	source.step("git reset -q --hard main")
	source.check(source.Prune(source.ctx, nil))
	equal(t, fork.inside("git symbolic-ref HEAD; git rev-parse HEAD; git show :b"),
		"refs/heads/fork\n"+state.Commit+"\nstaged")
	fork.agree()
	equal(t, source.user("git rev-parse task"), source.worktree().Base)
}

func TestARebaseCanBeUndoneAndTakenUpElsewhere(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.user(commit("a", "user"))
	before := w.step(commit("a", "agent") + commit("b", "after"))
	stopped := w.step("! git rebase main")
	const finish = "git checkout -q HEAD b; echo both > a; git add a; git rebase --continue >&2; " +
		"git symbolic-ref HEAD; git log --format=%s"
	finished := w.inside(finish)
	w.quiet()

	w.restore(stopped)
	equal(t, w.quiet(), stopped)
	equal(t, w.inside(finish), finished)
	w.restore(stopped)
	w.restore(before)
	equal(t, w.step("test ! -e $P/rebase-merge"), before)
	w.agree()

	fork := open(t, w.repo, options{name: "fork"})
	fork.inherit(w)
	fork.restore(stopped)
	equal(t, fork.inside(finish), strings.Replace(finished, "task", "fork", 1))
	equal(t, fork.quiet().Commit, w.user("git rev-parse fork"))
}

func TestRestoreKeepsWhatTheUserCommittedMeanwhile(t *testing.T) {
	t.Parallel()
	w := start(t)
	first := w.quiet()
	w.step(commit("a", "one") + "git bisect start")
	theirs := w.outside(commit("b", "user") + "git rev-parse HEAD")
	w.restore(first)
	w.said("kept as commit " + theirs)
	w.agree()
}

func TestRestoreWaitsForTheUsersGit(t *testing.T) {
	t.Parallel()
	w := start(t)
	first := w.quiet()
	second := w.step(commit("a", "one"))
	w.outside("touch -t 200101010101 $A/index.lock")
	equal(t, fault.From(w.Restore(w.ctx, []git.State{first})).Code, fault.Busy)
	equal(t, w.quiet(), second)
	w.outside("rm $A/index.lock")
	w.inside("touch $P/index.lock $P/HEAD.lock")
	w.restore(first)
	equal(t, w.quiet(), first)
}

func TestPrivateWorkComesBackAfterARemoval(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.step(commit("a", "own") + "git branch merged; git switch -qc idea;" + commit("a", "idea") +
		"git tag -am note v1;" +
		"git switch -qc present task; echo 1 > b; git stash -qm first; touch new; git stash -qum second")
	const view = "git for-each-ref refs/heads refs/tags refs/stash; git stash list; git symbolic-ref HEAD"
	before, state := w.inside(view), w.quiet()
	w.check(w.Save(w.ctx))
	w.remove()
	w.collect()
	equal(t, strings.Join(must(Unmerged(w.ctx, w.worktree(), state.Commit)), " "), "idea stash@{0} stash@{1} tags/v1")

	again := open(t, w.repo, options{})
	again.quiet()
	again.restore(state)
	for range 2 {
		again.check(again.Revive(again.ctx))
		equal(t, again.inside(view), before)
	}
	again.step("git stash pop -q; test -e new; git stash clear; git tag -d v1; git branch -qD idea")
	equal(t, len(must(Unmerged(w.ctx, w.worktree(), ""))), 0)
}

package private

import (
	"testing"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

const refsView = "git for-each-ref refs/heads refs/tags refs/notes refs/stash; git stash list --format='%H %gs'; " +
	"git symbolic-ref -q HEAD || true"

func TestRefsAndStashesAreRestoredWithTheirState(t *testing.T) {
	t.Parallel()
	for name, separate := range map[string]bool{"shared files": false, "separate files": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := open(t, newRepo(t), options{separate: separate})
			states, views := []git.State{w.quiet()}, []string{w.inside(refsView)}
			for _, script := range []string{
				"echo 1 > a; git stash -qm one; echo 2 > a; git stash -qm two; git tag -am note v1; " +
					"git notes add -m note",
				"git stash drop -q 'stash@{1}'; git switch -qc side;" + commit("b", "side"),
				"git switch -q task; git branch -m side side/deep; git branch -qD main; git pack-refs --all",
				"git switch -q side/deep; git branch main; git branch -f task; git stash clear; git tag -d v1",
			} {
				states, views = append(states, w.step(script)), append(views, w.inside(refsView))
			}
			w.step("git reflog expire --expire=now --all; git gc -q --prune=now")
			w.check(w.Prune(w.ctx, states))
			w.collect()
			for _, i := range []int{2, 3, 1, 4, 2, 0} {
				w.restore(states[i])
				equal(t, w.inside(refsView), views[i])
				equal(t, w.quiet(), states[i])
				w.inside("git fsck --no-dangling")
			}
		})
	}
}

func TestAStateWithNoRecordOfTheRefsDeletesNone(t *testing.T) {
	t.Parallel()
	w := start(t)
	first := w.quiet().WithoutRefs()
	w.step(commit("a", "one") + "git branch side; git tag v1; echo s > a; git stash -q")
	w.restore(first)
	equal(t, w.inside("git show side:a v1:a stash:a HEAD:a"), "one\none\ns\na")
}

func TestUndoingRefsKeepsWhatWasMadeSince(t *testing.T) {
	t.Parallel()
	w := start(t)
	before := w.step("for n in 1 2 3; do echo $n > a; git stash -qm $n; done; git branch old")
	after := w.step("git stash drop -q 'stash@{1}'; echo x > a; git stash -qm step; git branch -m old new")
	present := w.step("echo y > a; git stash -qm later; git tag later")
	present.Refs = must(w.UndoRefs(w.ctx, present, before, after))
	w.restore(present)
	equal(t,
		w.inside("git stash list --format=%gs | cut -d' ' -f3; "+
			"git for-each-ref --format='%(refname:short)' refs/heads refs/tags"),
		"later\n3\n2\n1\nmain\nold\ntask\nlater")
}

func TestACopyOfTheUsersBranchCatchesUpAfterARestore(t *testing.T) {
	t.Parallel()
	w := start(t)
	looking := w.step("git switch -q main")
	w.step("git switch -q task")
	later := w.user(commit("a", "later") + "git rev-parse HEAD")
	equal(t, w.quiet().Refs, git.NoRefs)
	w.restore(looking)
	equal(t, w.quiet(), looking)
	equal(t, w.step("git switch -q task").Refs, git.NoRefs)
	equal(t, w.inside("git rev-parse main"), later)
}

// startOnUsersBranch starts on a branch with a commit that main lacks.
func startOnUsersBranch(t *testing.T) *workspace {
	repo := newRepo(t)
	shell(t, repo, append(insideEnv(), "GIT_AUTHOR_NAME=u", "GIT_COMMITTER_NAME=u", "EMAIL=u@example.com"),
		"git switch -q --detach;"+commit("a", "first")+commit("a", "unmerged"))
	w := open(t, repo, options{})
	w.config.UsersBranches = []string{"."}
	w.reopen()
	return w
}

func TestLookingElsewhereLeavesTheUsersBranch(t *testing.T) {
	t.Parallel()
	w := startOnUsersBranch(t)
	states := []git.State{w.quiet()}
	for _, script := range []string{
		"git checkout -q main",
		"git switch -qc topic task;" + commit("b", "topic"),
		"git switch -q --detach main;" + commit("b", "detached"),
		"git switch -q task; git bisect start HEAD main",
		"git bisect reset main",
		"git switch -q --orphan fresh;" + commit("b", "root"),
	} {
		states = append(states, w.step(script))
		equal(t, w.user("git rev-parse task"), w.worktree().Base)
	}
	for _, state := range states {
		w.restore(state)
		equal(t, w.quiet(), state)
		equal(t, w.user("git rev-parse task"), w.worktree().Base)
	}

	// The branch itself is followed, wherever HEAD ends up.
	w.step("git switch -qf task;" + commit("b", "mine") + "git switch -q main")
	equal(t, w.user("git log -2 --format=%s task"), "mine\nunmerged")
	w.restore(states[1])
	w.quiet()
	equal(t, w.user("git rev-parse task"), w.worktree().Base)
	w.step("git switch -q task; git commit -q --amend -m amended")
	equal(t, w.user("git log -2 --format=%s task"), "amended\nfirst")
	w.agree()
}

func TestGoingBackKeepsTheUsersCommitsOnTheirBranch(t *testing.T) {
	t.Parallel()
	w := startOnUsersBranch(t)
	first := w.quiet()
	looking := w.step("git switch -q main")
	w.step("git switch -q task;" + commit("b", "agent"))
	theirs := w.outside(commit("b", "user") + "git rev-parse HEAD")
	after := w.quiet()
	w.step(commit("b", "more"))
	w.restore(after)
	w.quiet()
	equal(t, w.user("git rev-parse task"), theirs)

	w.collect()
	for _, state := range []git.State{first, looking} {
		w.restore(state)
		w.said("task stays at " + theirs[:12])
		w.quiet()
		equal(t, w.user("git rev-parse task"), theirs)
		equal(t, w.inside("git rev-parse task"), theirs)
	}
}

func TestTheUsersCommitStaysOnTheirBranchWhenBothCommit(t *testing.T) {
	t.Parallel()
	w := startOnUsersBranch(t)
	theirs := w.outside(commit("a", "user") + "git rev-parse HEAD")
	ours := w.inside(commit("b", "agent") + "git rev-parse HEAD")
	equal(t, w.sync().Commit, theirs)
	w.said(ours[:12])
	w.agree()
	equal(t, w.inside("git status --porcelain; git show "+ours+":b"), "M  b\nagent")
}

func TestABranchThatFollowedHeadBeforeAnUpgradeLosesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, want string }{
		"ahead":   {"git switch -qc topic;" + commit("b", "topic"), "topic"},
		"rewound": {"git switch -q main", "unmerged"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := startOnUsersBranch(t)
			w.config.UsersBranches = nil
			w.reopen()
			w.step(c.script)
			u := w.worktrees[0]
			u.SavedRefs.ID, u.SavedRefs.Own, u.Inside.State.Refs = "", "", ""
			w.check(u.save())
			w.config.UsersBranches = []string{"."}
			w.reopen()
			w.quiet()
			equal(t, w.user("git log -1 --format=%s task"), c.want)
			w.step("git switch -q task")
			equal(t, w.user("git log -1 --format=%s task"), c.want)
		})
	}
}

func TestABranchThatWasRemovedAheadBeforeAnUpgradeStaysAhead(t *testing.T) {
	t.Parallel()
	w := startOnUsersBranch(t)
	w.config.UsersBranches = nil
	w.reopen()
	state, base := w.step("git switch -qc topic;"+commit("b", "topic")), w.worktree().Base
	old := gitdir.SavedRefs{Refs: gitdir.Refs{"refs/heads/task": base, "refs/heads/topic": state.Commit}}
	w.check(w.worktree().Store().Pin(w.ctx, removedRefsPin, must(w.worktrees[0].objects.storeSavedRefs(w.ctx, old))))
	w.remove()

	again := open(t, w.repo, options{})
	again.config.UsersBranches = []string{"."}
	again.reopen()
	again.restore(state.WithoutRefs())
	again.check(again.Revive(again.ctx))
	equal(t, w.user("git rev-parse task"), state.Commit)
}

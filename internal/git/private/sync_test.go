package private

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestWorkInsideReachesTheHost(t *testing.T) {
	t.Parallel()
	w := start(t)
	for _, script := range []string{
		"true",
		"echo 1 > new; git add new",
		"git commit -qm one",
		"echo 2 >> new; git commit -qa --amend -m amended",
		"git reset -q --soft HEAD~",
		"git reset -q",
		"git add -N new",
		"git add new; git mv a moved; git rm -q b; chmod +x dir/c; ln -s a link; git add .",
		"git stash -q",
		"git stash pop -q --index; git commit -qm two",
		"git update-index --skip-worktree dir/c; git update-index --assume-unchanged new",
		"git update-index --no-skip-worktree dir/c; git update-index --no-assume-unchanged new",
		"git update-index --index-version 4; echo 3 > \"$(printf 'odd\\n\\tname \"')\"; git add .",
		"git update-index --split-index; echo 4 > new; git rm -q --cached link; git add new",
		"git commit -qm three; git gc -q --prune=now",
	} {
		state := w.step(script)
		w.agree()
		equal(t, w.user("git rev-parse task"), state.Commit)
	}
	w.collect()
}

func TestWorkInTheEditorComesIn(t *testing.T) {
	t.Parallel()
	w := start(t)
	for _, script := range []string{
		"echo 1 > new; git add new",
		"git commit -qm one",
		"echo 2 > later; git add -N later; git update-index --skip-worktree a",
		"git reset -q --hard HEAD~",
	} {
		w.outside(script)
		w.quiet()
		w.agree()
	}
	equal(t, w.inside("git reflog -1 --format=%gs"), "berth: changed outside the sandbox")
}

func TestWhatBothSidesStagedIsCombined(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.outside("echo user > a; git add a; git rm -q dir/c")
	w.step(commit("b", "agent"))
	w.agree()
	equal(t, w.inside("git status --porcelain"), "M  a\nD  dir/c")

	w.outside("git commit -qm user")
	w.step("echo more > b; git add b")
	w.agree()
	equal(t, w.inside("git log -1 --format=%s; git status --porcelain"), "user\nM  b")
}

func TestBothSidesCommittingKeepsBothAndSaysSoOnce(t *testing.T) {
	t.Parallel()
	w := start(t)
	theirs := w.outside(commit("a", "user") + "git rev-parse HEAD")
	ours := w.inside(commit("b", "agent") + "git rev-parse HEAD")
	equal(t, w.sync().Commit, ours)
	w.said("kept as commit " + theirs)
	w.quiet()
	w.agree()
	w.check(w.Prune(w.ctx, nil))
	w.collect()
	equal(t, w.user("git rev-parse task"), ours)
	equal(t, w.inside("git show "+theirs+":a"), "user")
	equal(t, w.inside("git status --porcelain"), "M  a")
}

func TestBothSidesStagingOnePathKeepsBoth(t *testing.T) {
	t.Parallel()
	for name, scripts := range map[string][2]string{
		"content":            {"echo user > x; git add x", "echo agent > x; git add x"},
		"file and directory": {"echo user > x; git add x", "rm x; mkdir x; echo agent > x/y; git add x"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			w.outside(scripts[0])
			w.inside(scripts[1])
			w.sync()
			_, kept, _ := strings.Cut(w.notes[0], "kept as commit ")
			w.said("the other is kept")
			w.agree()
			equal(t, w.inside("git show "+kept[:40]+":x"), "user")
		})
	}
}

func TestTheBranchFollowsHeadWhereverItIs(t *testing.T) {
	t.Parallel()
	w := start(t)
	main := w.user("git rev-parse main")
	for _, c := range []struct{ script, head string }{
		{"git switch -qc feature;" + commit("a", "one"), "refs/heads/feature"},
		{"git switch -q --detach;" + commit("a", "two"), ""},
		{"git switch -q main;" + commit("a", "three"), "refs/heads/main"},
	} {
		state := w.step(c.script)
		equal(t, state.Head, c.head)
		equal(t, w.user("git rev-parse task main"), state.Commit+"\n"+main)
		w.agree()
	}
	equal(t, w.user("git branch --format='%(refname:short)'"), "main\ntask")

	before := w.user("git rev-parse task")
	w.step("git switch -q --orphan fresh")
	equal(t, w.user("git rev-parse task"), before)
	equal(t, w.step(commit("a", "root")).Commit, w.user("git rev-parse task"))
}

func TestNothingMovesDuringAnOperation(t *testing.T) {
	t.Parallel()
	for operation, scripts := range map[string][2]string{
		"rebase":      {"! git rebase main", "echo both > a; git add a; git rebase --continue"},
		"merge":       {"! git merge main", "echo both > a; git commit -qam merged"},
		"cherry-pick": {"! git cherry-pick main", "echo both > a; git add a; git cherry-pick --continue"},
		"bisect":      {"git bisect start HEAD HEAD~2", "git bisect reset;" + commit("a", "fix")},
	} {
		t.Run(operation, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			w.user(commit("a", "user"))
			before := w.step(commit("b", "first") + commit("a", "agent"))
			equal(t, w.step(scripts[0]).Operation, operation)
			equal(t, w.outside("git rev-parse HEAD; git write-tree"), before.Commit+"\n"+before.Index)
			w.collect()
			after := w.step(scripts[1])
			equal(t, after.Operation, "")
			equal(t, w.user("git rev-parse task"), after.Commit)
			w.agree()
		})
	}
}

func TestConflictsInTheIndexCrossOver(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.step("echo stashed > a; git stash -q;" + commit("a", "other") + "! git stash pop")
	w.agree()
	equal(t, w.outside("git status --porcelain; git show :3:a"), "UU a\nstashed")
	w.outside("git add a")
	w.quiet()
	w.agree()
}

func TestTheUsersOtherBranchIsNeverMoved(t *testing.T) {
	t.Parallel()
	w := start(t)
	base := w.outside("git switch -qc mine; git rev-parse HEAD")
	w.inside(commit("a", "agent"))
	state := w.sync()
	w.said("not on task")
	w.quiet()
	equal(t, w.user("git rev-parse mine task"), base+"\n"+base)
	w.outside("git switch -q task")
	w.quiet()
	equal(t, w.user("git rev-parse mine task"), base+"\n"+state.Commit)
}

func TestTheHostsRefsStayFreshInside(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	shell(t, repo, gittest.Env(), "git branch gone; git branch theirs; echo x > a; git stash -q;"+
		"git update-ref refs/remotes/origin/main HEAD; "+
		"git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main")
	w := open(t, repo, options{})
	w.step("git switch -q theirs;" + commit("b", "agent") + "git switch -q task")
	mine := w.inside("git rev-parse theirs")

	main := w.user(commit("a", "today") +
		"git branch -qD gone; git branch -f theirs; git branch new/deep; git tag -am v1 v1;" +
		"git update-ref refs/remotes/origin/main HEAD; mkdir -p .git/info; echo junk > .git/info/exclude; " +
		"git rev-parse HEAD")
	w.quiet()
	equal(t, w.inside("git for-each-ref --format='%(refname:short)' refs/heads refs/tags refs/stash refs/berth"),
		"main\nnew/deep\ntask\ntheirs\nv1")
	equal(t, w.inside("git rev-parse main v1^{} origin/HEAD theirs"), strings.Repeat(main+"\n", 3)+mine)
	equal(t, w.step("touch junk; git rebase -q main; test -z \"$(git status --porcelain)\"").Commit, main)

	w.step("git switch -q main")
	later := w.user(commit("a", "later") + "git rev-parse HEAD")
	equal(t, w.quiet().Commit, main)
	w.step("git switch -q task")
	equal(t, w.inside("git rev-parse main"), later)
}

func TestGitInsideCannotHarmTheRepository(t *testing.T) {
	t.Parallel()
	w := start(t)
	const repository = "cat .git/config; git rev-parse main; git status --porcelain; git stash list; git tag; " +
		"ls .git/hooks 2>/dev/null || true"
	before := w.user(repository)
	w.step("git branch -qD main; git tag v1; git config core.editor x; touch $P/hooks/pre-commit; echo x > a; " +
		"git stash -q;" +
		commit("b", "agent") + "git reflog expire --expire=now --all; git gc -q --prune=now")
	equal(t, w.user(repository), before)
	w.collect()
	w.inside("git fsck --no-dangling; git stash pop -q")
}

func TestEachWorkspaceHasItsOwnStash(t *testing.T) {
	t.Parallel()
	one := start(t)
	two := open(t, one.repo, options{name: "second"})
	one.step("echo one > a; git stash -q")
	two.step("echo two > a; git stash -q")
	equal(t, one.inside("git stash pop -q; cat a; git stash list"), "one")
	equal(t, one.user("git stash list"), "")
}

func TestTheUsersGCHarmsNothingInside(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.user("git switch -qc doomed;" + commit("a", "doomed") + "git switch -q main")
	w.quiet()
	w.step("git switch -qc on-top doomed;" + commit("b", "mine") + "echo s > b; git stash -q; git switch -q task")
	w.user("git branch -qD doomed")
	w.quiet()
	w.check(w.Prune(w.ctx, nil))
	w.collect()
	equal(t, w.inside("git fsck --no-dangling; git show on-top:a stash:b"), "doomed\ns")
}

// watchGit makes both sides find a git that records each start.
func watchGit(w *workspace) (runs func() string) {
	dir := gittest.Dir(w.t)
	log := filepath.Join(dir, "log")
	script := "#!/bin/sh\necho \"$*\" >> " + log + "\nexec " + must(exec.LookPath("git")) + " \"$@\"\n"
	shell(w.t, dir, append(gittest.Env(), "S="+script), `printf %s "$S" > git; chmod +x git`)
	w.ctx = caller.WithEnv(w.ctx, append(caller.Env(w.ctx), "PATH="+dir))
	w.config.Env = append(w.config.Env, "PATH="+dir)
	w.reopen()
	return func() string {
		defer os.Remove(log)
		data, _ := os.ReadFile(log)
		return string(data)
	}
}

func TestNoGitRunsWhenNothingChanged(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.step(commit("a", "one") + "echo two > b; git add b; git branch side")
	env := caller.Env(w.ctx)
	// A stamp is not trusted until the clock has moved on from it.
	for range 200 {
		w.quiet()
		if w.worktrees[0].Mirror.foldersStamp != "" {
			break
		}
		time.Sleep(25 * time.Millisecond)
	}
	runs := watchGit(w)
	w.quiet()
	w.inside("touch -t 200101010101 a b; git status")
	shell(t, w.worktree().Tree, env, "git status")
	shell(t, w.worktree().Repo.Root, env, "git reset -q --hard") // which locks a ref, and changes none
	w.quiet()
	equal(t, runs(), "")
	w.step(commit("a", "three"))
	if !strings.Contains(runs(), "index-pack --stdin --strict") {
		t.Fatal("the commit did not go through git index-pack --strict")
	}
}

func TestAnImageWithoutGitWorks(t *testing.T) {
	t.Parallel()
	for name, separate := range map[string]bool{"shared files": false, "separate files": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := open(t, newRepo(t), options{separate: separate})
			w.config.Env = []string{"PATH=/nonexistent"}
			w.reopen()
			first := w.quiet()
			w.outside(commit("a", "user") + "echo staged > b; git add b")
			equal(t, w.quiet().Commit, w.user("git rev-parse task"))
			w.quiet()
			w.restore(first)
			equal(t, w.quiet(), first)
			w.check(w.Save(w.ctx))
			w.agree()
		})
	}
}

func BenchmarkSyncWithNothingChanged(b *testing.B) {
	w := start(b)
	for b.Loop() {
		w.sync()
	}
}

func BenchmarkGitStatusBaseline(b *testing.B) {
	repo := newRepo(b)
	for b.Loop() {
		gittest.Git(b, repo, "status", "--porcelain")
	}
}

package private

import (
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
)

func TestAWreckedDirectoryIsMended(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"emptied":        "rm -rf $P/*",
		"no refs":        "rm -rf $P/refs $P/logs",
		"no objects":     "rm -rf $P/objects",
		"no config":      "rm $P/config",
		"garbled index":  "echo garbage > $P/index",
		"garbled head":   "echo 'ref: refs/../../x' > $P/HEAD",
		"garbled branch": "echo --all > $P/refs/heads/task",
		"wrong kinds":    "cd $P; rm index HEAD config; mkfifo index; mkdir HEAD; ln -s ../elsewhere config",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			state := w.step(commit("a", "one") +
				"git branch side; echo s > a; git stash -q; echo staged > b; git add b")
			w.inside(script)
			equal(t, w.sync(), state)
			w.said("was damaged")
			w.agree()
			equal(t, w.inside("git show side:a stash:a main:a"), "one\ns\na")
			equal(t, w.step("git commit -qm two").Commit, w.user("git rev-parse task"))
		})
	}
}

func TestMendingKeepsACommitThatWasNotSyncedYet(t *testing.T) {
	t.Parallel()
	w := start(t)
	tip := w.inside(commit("a", "one") + "git rev-parse HEAD; rm $P/HEAD $P/config")
	equal(t, w.sync().Commit, tip)
	equal(t, w.user("git rev-parse task"), tip)
}

func TestWhatGitWouldRejectNeverReachesTheHost(t *testing.T) {
	t.Parallel()
	const commitTree = "git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)"
	for name, script := range map[string]string{
		"a .git entry":      `tree=$(printf '100644 blob %s\t.git\n' $(git rev-parse :a) | git mktree);` + commitTree,
		"a missing blob":    `tree=$(printf '100644 blob %040d\tx\n' 1 | git mktree --missing);` + commitTree,
		"a missing commit":  "printf '%040d\n' 1 > $P/refs/heads/task",
		"a blob for a head": "git rev-parse :a > $P/refs/heads/task",
		"a broken config":   commit("a", "two") + "echo '[' >> $P/config",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			good := w.step(commit("a", "one"))
			objects := w.user("find .git/objects " + w.worktree().Repo.Store + " -type f | sort")
			w.inside(script)
			equal(t, w.sync(), good)
			w.said("could not be copied out")
			equal(t, w.quiet(), good)
			equal(t, fault.From(w.Save(w.ctx)).Code, fault.Unsaved)
			equal(t, w.user("git rev-parse task"), good.Commit)
			equal(t, w.user("find .git/objects "+w.worktree().Repo.Store+" -type f | sort"), objects)

			w.restore(good)
			equal(t, w.quiet(), good)
			w.check(w.Save(w.ctx))
			w.collect()
		})
	}
}

func TestAPartialCloneRefusesDanglingLinksToo(t *testing.T) {
	t.Parallel()
	w := open(t, clone(t, upstream(t), "git clone -q --filter=blob:none $UP repo"), options{})
	w.inside(
		`git update-ref HEAD $(git commit-tree -p HEAD -m bad $(printf '100644 blob %040d\tx\n' 1 | GIT_ALLOW_PROTOCOL=none git mktree --missing))`)
	equal(t, w.sync().Commit, w.worktree().Base)
	w.said("could not be copied out")
}

func TestAHeldLockOnlyDelaysTheSync(t *testing.T) {
	t.Parallel()
	w := start(t)
	finish := w.hold("echo held > b; GIT_EDITOR='echo editing; read x #' git commit -qa")
	theirs := w.outside(commit("a", "user") + "git rev-parse HEAD")
	equal(t, w.sync().Commit, w.worktree().Base)
	w.said("git is running inside")
	w.quiet()
	equal(t, finish(), 1)
	equal(t, w.quiet().Commit, theirs)

	w.outside("touch -t 200101010101 $A/index.lock")
	ours := w.inside(commit("b", "agent") + "git rev-parse HEAD")
	equal(t, w.sync().Commit, ours)
	w.said("index.lock exists in")
	equal(t, w.outside("rm $A/index.lock; git rev-parse HEAD"), theirs)
	w.quiet()
	w.agree()
}

func TestALockThatAKilledSyncLeftIsCleared(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.quiet()
	u := w.worktrees[0]
	tip := w.inside(commit("a", "agent") + "git rev-parse HEAD")
	must(gitdir.With(hostDir(u.Worktree), func(d *gitdir.Dir) (*gitdir.Lock, error) {
		return d.LockIndex(&index.Index{Format: u.format()}, u.Host.Look.IndexDigest)
	}))
	must(gitdir.With(u.privateDir(), func(d *gitdir.Dir) (*gitdir.Lock, error) {
		return d.LockIndex(&index.Index{Format: u.format()}, "")
	}))
	w.outside("test -e $A/index.lock -a -e " + u.Private + "/index.lock")
	w.reopen()
	w.quiet()
	equal(t, w.user("git rev-parse task"), tip)
	w.step(commit("a", "more"))
	w.agree()
}

func TestASyncThatWasCutShortIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	for name, scripts := range map[string][2]string{
		"before the sync state was written": {"true", "true"},
		"between branch and index":          {"cp $A/index $A/before", "mv $A/before $A/index"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			w.quiet()
			file := w.worktrees[0].file("json")
			before := must(os.ReadFile(file))
			w.outside(scripts[0])
			state := w.step(commit("a", "agent") + "echo staged > b; git add b")
			w.outside(scripts[1])
			w.check(os.WriteFile(file, before, 0o600))
			w.reopen()
			equal(t, w.quiet(), state)
			w.agree()
		})
	}
}

func TestALostSyncStateLosesNoWork(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.step(commit("a", "one"))
	tip := w.inside(commit("a", "two") + "git rev-parse HEAD")
	w.outside("echo user > b; git add b")
	w.check(os.Truncate(w.worktrees[0].file("json"), 0))
	w.reopen()
	equal(t, w.sync().Commit, tip)
	w.agree()
	equal(t, w.inside("git status --porcelain"), "M  b")
}

func TestNamesAndIDsFromTheGuestAreChecked(t *testing.T) {
	t.Parallel()
	id, u := strings.Repeat("a", 40), newPair(git.Worktree{}, nil).sandbox
	equal(t, checkLook(gitdir.Look{Head: "refs/heads/ok", Commit: id}, "sha1"), nil)
	for _, bad := range []string{
		"--all", "HEAD", id + "\n", id[1:], id[2:] + "^0", strings.Repeat("0", 40), strings.ToUpper(id),
	} {
		if checkLook(gitdir.Look{Commit: bad}, "sha1") == nil ||
			u.checkSavedRefs(gitdir.SavedRefs{Stash: []gitdir.Stashed{{Commit: bad}}}) == nil {
			t.Errorf("the id %q was accepted", bad)
		}
	}
	for _, bad := range []string{
		"-x", "refs/../config", "refs/heads/a\nb", "refs/heads/\x1b[2J", "refs/heads/a.lock", "refs//a",
		"refs/heads/a b",
	} {
		if checkLook(gitdir.Look{Head: bad, Commit: id}, "sha1") == nil ||
			u.checkSavedRefs(gitdir.SavedRefs{Refs: gitdir.Refs{bad: id}}) == nil {
			t.Errorf("the name %q was accepted", bad)
		}
	}
}

func TestRefsMadeInsideNeverBecomeTheHosts(t *testing.T) {
	t.Parallel()
	w := start(t)
	const refs = "git for-each-ref | grep -v refs/heads/task"
	before := w.user(refs)
	w.step(commit("a", "one") + "for r in berth/other/0/base replace/$(git rev-parse main) heads/-x heads/main; " +
		"do git update-ref refs/$r HEAD; done")
	equal(t, w.user(refs), before)
}

package workspace_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func onHost(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, gittest.Env()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// Each kind of work is made by the agent inside and by the user outside, is
// removed by force, and has to outlast the user's git gc too.
func TestForcedRemovalKeepsEveryKindOfWork(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, make, read string
		dirty            bool
	}{
		{"an edit", "echo kept > a.txt", "cat a.txt", true},
		{"an untracked file", "echo kept > new.txt", "cat new.txt", true},
		{"an ignored file", "echo kept > .env", "cat .env", false},
		{"an unmerged commit", "git commit -q --allow-empty -m kept", "git log -1 --format=%s", false},
		{"a detached commit", "git switch -q --detach; git commit -q --allow-empty -m kept",
			"git log -1 --format=%s", false},
		{"a skip-worktree edit", "git update-index --skip-worktree a.txt; echo kept > a.txt", "cat a.txt", true},
		{"a hidden untracked file", "git config status.showUntrackedFiles no; echo kept > new.txt",
			"cat new.txt", true},
		{"a submodule's commit", "git -C lib commit -q --allow-empty -m kept", "git -C lib log -1 --format=%s", true},
		{"what only the index has", "echo kept > a.txt; git add a.txt; echo a > a.txt", "git show :a.txt", true},
		{"a nested repository",
			"git init -q inner; git -C inner -c user.name=T -c user.email=t@example.com commit -q " +
				"--allow-empty -m kept; echo x > inner/x", "git -C inner log -1 --format=%s", true},
	} {
		for _, where := range []string{"inside", "outside"} {
			t.Run(c.name+" "+where, func(t *testing.T) {
				r, repo := start(t, "")
				if strings.Contains(c.make, "lib") {
					gittest.Git(t, repo, "submodule", "add", "-q", project(t), "lib")
					gittest.Commit(t, repo, "Add lib", nil)
				}
				ws := r.New(repo, "fix")
				if where == "inside" {
					r.Sh(ws, c.make)
				} else {
					onHost(t, ws.Path(), c.make)
				}
				if c.dirty {
					_, err := ws.Remove(r.Ctx, allow())
					berthtest.Fails(t, err, fault.Dirty)
				}
				remove(r, ws, "dirty", "mismatched")
				equal(t, "the tree is left", exists(ws.Path()), false)
				onHost(t, repo, "for r in . lib; do [ ! -d $r ] || { git -C $r reflog expire --expire=now --all; "+
					"git -C $r gc -q --prune=now; }; done")
				revive(r, ws)
				equal(t, "after the revival", r.Sh(ws, c.read), "kept")
			})
		}
	}
}

func TestPrivateBranchesAndStashesComeBack(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, `git switch -qc idea; git commit -q --allow-empty -m Idea; git switch -q berth/fix
		echo stashed > a.txt; git stash -q`)
	remove(r, ws)
	equal(t, "the user's stash", gittest.Git(t, repo, "stash", "list"), "")
	berthtest.Fails(t, ws.Forget(r.Ctx, api.ForgetRequest{}), fault.Unsaved)
	revive(r, ws)
	equal(t, "revived", r.Sh(ws, "git log -1 --format=%s idea; git stash pop -q; cat a.txt"), "Idea\nstashed")
}

func TestBranchIsDeletedOnlyOnceItsWorkHasLanded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		land string
		kept bool
	}{
		"unmerged": {"true", true},
		"merged":   {"git merge -q berth/fix", false},
		"squashed and then changed": {"git merge -q --squash berth/fix; git commit -qm Squash; echo later > a.txt; " +
			"git commit -qam Later", false},
	} {
		t.Run(name, func(t *testing.T) {
			r, repo := start(t, "")
			ws := r.New(repo, "fix")
			r.Sh(ws, "echo 1 > a.txt; git commit -qam One; echo 2 > a.txt; git commit -qam Two")
			onHost(t, repo, c.land)
			removal := remove(r, ws)
			equal(t, "state", removal.State, api.Closed)
			equal(t, "reported as kept", len(removal.KeptBranches) == 1, c.kept)
			equal(t, "kept", gittest.Git(t, repo, "branch", "--list", "berth/fix") != "", c.kept)
			equal(t, "a repeat", remove(r, ws).Already, true)
			if err := ws.Forget(r.Ctx, api.ForgetRequest{}); fault.Is(err, fault.Unsaved) != c.kept {
				t.Errorf("forget: %v", err)
			}
		})
	}
}

func TestEachRefusalHasItsOwnCodeAndAllowance(t *testing.T) {
	t.Parallel()
	for code, cause := range map[fault.Code]string{
		fault.Dirty:      "echo x > a.txt",
		fault.Locked:     "git worktree unlock .; git worktree lock --reason 'on a USB drive' .",
		fault.Missing:    `rm -rf "$PWD"`,
		fault.Unowned:    `rm -rf "$(git rev-parse --absolute-git-dir)"`,
		fault.Mismatched: "git switch -qc other",
	} {
		t.Run(string(code), func(t *testing.T) {
			r, repo := start(t, "")
			ws := r.New(repo, "fix")
			r.Sh(ws, "echo saved > .env")
			onHost(t, ws.Path(), cause)
			worktrees := gittest.Git(t, repo, "worktree", "list", "--porcelain")

			var others []string
			for _, kind := range []string{"dirty", "locked", "missing", "unowned", "mismatched"} {
				if kind != string(code) {
					others = append(others, kind)
				}
			}
			_, err := ws.Remove(r.Ctx, allow(others...))
			berthtest.Fails(t, err, code)
			equal(t, "state", r.Info(ws).State, api.Active)
			equal(t, "worktrees", gittest.Git(t, repo, "worktree", "list", "--porcelain"), worktrees)

			remove(r, ws, string(code))
			_, err = r.GC(r.Ctx)
			berthtest.Must(t, err)
			equal(t, "the directory stays", exists(filepath.Join(ws.Path(), "a.txt")), code == fault.Unowned)
			equal(t, "worktrees left", strings.Count(gittest.Git(t, repo, "worktree", "list"), "\n"), 0)
			equal(t, "revived", gittest.Read(t, revive(r, ws), ".env"), "saved\n")
		})
	}
}

func TestRefusalLeavesProcessesRunningAndRemovalSavesTheirLastWords(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, `echo x > a.txt; mkfifo "$TMPDIR/up"
		(trap 'echo last > last.txt; exit' TERM; echo > "$TMPDIR/up"
			while :; do sleep 1 & wait; done) >/dev/null 2>&1 &
		cat "$TMPDIR/up"`)
	_, err := ws.Remove(r.Ctx, allow())
	berthtest.Fails(t, err, fault.Dirty)
	equal(t, "busy after the refusal", fmt.Sprint(r.Busy()), "[fix]")
	r.Sh(ws, "true")

	remove(r, ws, "dirty")
	equal(t, "busy after the removal", len(r.Busy()), 0)
	equal(t, "written on the way out", gittest.Read(t, revive(r, ws), "last.txt"), "last\n")
}

func TestRemovalWaitsForOtherUsersOfTheTree(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other users are found through /proc")
	}
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	other := exec.CommandContext(t.Context(), "sleep", "600")
	other.Dir = ws.Path()
	berthtest.Must(t, other.Start())

	_, err := ws.Remove(r.Ctx, allow("dirty"))
	if f := berthtest.Fails(t, err, fault.Busy); !strings.Contains(f.Message, fmt.Sprint(other.Process.Pid)) {
		t.Errorf("the process is not named: %s", f.Message)
	}
	berthtest.Must(t, other.Process.Kill())
	_ = other.Wait()
	remove(r, ws)
}

// As git's maintenance does, which a commit leaves behind.
func TestRemovalOutlastsAGitThatEndsByItself(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, "true")
	other := exec.CommandContext(t.Context(), "git", "hash-object", "--stdin")
	other.Dir, other.Env = ws.Path(), gittest.Env()
	input, err := other.StdinPipe()
	berthtest.Must(t, err)
	berthtest.Must(t, other.Start())
	time.AfterFunc(500*time.Millisecond, func() { _ = input.Close() })

	remove(r, ws)
	berthtest.Must(t, other.Wait())
}

func TestWhatCannotBeSavedNeedsDiscard(t *testing.T) {
	r, repo := start(t, "[checkpoints]\nmax_file_size = \"1 MiB\"\nworkspace_budget = \"4 MiB\"\n")
	ws := r.New(repo, "fix")
	r.Sh(ws, "head -c 8000000 /dev/urandom > huge.bin; head -c 2000000 /dev/urandom > large.bin; mkdir node_modules; "+
		"echo x > node_modules/x")
	_, err := ws.Remove(r.Ctx, allow("dirty"))
	if f := berthtest.Fails(t, err, fault.Unsaved); !strings.Contains(f.Message, "(huge.bin)") {
		t.Errorf("it does not name just the one file: %s", f.Message)
	}
	removal, err := ws.Remove(r.Ctx, api.RemoveRequest{Allow: []string{"dirty"}, Discard: true})
	berthtest.Must(t, err)
	equal(t, "discarded", fmt.Sprint(removal.Discarded), "[huge.bin]")
	equal(t, "the file that fits", len(gittest.Read(t, revive(r, ws), "large.bin")), 2000000)
}

func TestPartialRemovalIsUnknownUntilRepeated(t *testing.T) {
	r, repo := start(t, "")
	second := project(t)
	ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: "fix", Repos: []string{second}})
	berthtest.Must(t, err)
	obstacle := filepath.Join(second, ".git", "berth") // where a registration is moved to be deleted
	berthtest.Must(t, os.WriteFile(obstacle, nil, 0o644))

	_, err = ws.Remove(r.Ctx, allow())
	berthtest.Fails(t, err, fault.CleanupUnconfirmed)
	info := r.Info(ws)
	equal(t, "states", fmt.Sprint(info.State, " ", info.Repos[0].State, " ", info.Repos[1].State),
		"unknown removed unknown")

	berthtest.Must(t, os.Remove(obstacle))
	done, err := r.GC(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "finished", fmt.Sprint(done.Finished), "[fix]")
	equal(t, "state", r.Info(ws).State, api.Closed)
	equal(t, "branch", gittest.Git(t, second, "branch", "--list", "berth/fix"), "")
}

func TestRevivalNeverMovesABranchThatTheUserHasTakenOver(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, "git commit -q --allow-empty -m Agent")
	remove(r, ws)
	onHost(t, repo, "git switch -q berth/fix; git commit -q --allow-empty -m User; git switch -q main")
	revive(r, ws)
	equal(t, "the user's branch", gittest.Git(t, repo, "log", "-1", "--format=%s", "berth/fix"), "User")
	equal(t, "the workspace", r.Sh(ws, "git log -1 --format=%s"), "Agent")
}

func TestNameCanBeUsedAgainAfterRemoval(t *testing.T) {
	r, repo := start(t, "")
	old := r.New(repo, "fix")
	r.Sh(old, "echo old > note.txt")
	remove(r, old, "dirty")
	fresh := r.New(repo, "fix")
	equal(t, "the old file is in the new tree", exists(filepath.Join(fresh.Path(), "note.txt")), false)
	berthtest.Fails(t, old.Revive(r.Ctx), fault.Exists)
	remove(r, fresh)
	equal(t, "revived", gittest.Read(t, revive(r, old), "note.txt"), "old\n")
}

func TestForgetLeavesTreesAndBranches(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, "git commit -q --allow-empty -m Work")
	gittest.Git(t, repo, "merge", "-q", "berth/fix")
	berthtest.Must(t, ws.Forget(r.Ctx, api.ForgetRequest{}))
	_, err := r.GC(r.Ctx)
	berthtest.Must(t, err)

	_, err = r.Find(r.Ctx, repo, "fix")
	berthtest.Fails(t, err, fault.NotFound)
	equal(t, "anchors", gittest.Git(t, repo, "for-each-ref", "refs/berth", "refs/berth-*"), "")
	equal(t, "the tree", gittest.Git(t, ws.Path(), "status", "--porcelain"), "")
	gittest.Git(t, repo, "worktree", "remove", "--force", ws.Path())
	equal(t, "the branch", gittest.Git(t, repo, "log", "-1", "--format=%s", "berth/fix"), "Work")
}

func TestLifetimePutsAwayOnlyWhatIsClean(t *testing.T) {
	r, repo := start(t, "")
	committed, edited := r.New(repo, "committed"), r.New(repo, "edited")
	r.Sh(committed, "git commit -q --allow-empty -m Work")
	r.Sh(edited, "echo x > a.txt")
	r.New(repo, "clean")
	done, err := r.GC(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "expired with no lifetime", len(done.Expired), 0)

	gittest.Write(t, r.Home, map[string]string{"config.toml": "[limits]\nlifetime = \"1ms\"\ncleanup_operations = 1\n"})
	_, err = r.GC(r.Ctx)
	berthtest.Fails(t, err, fault.Limit)
	equal(t, "committed", r.Info(committed).State, api.Closed)
	equal(t, "its branch", gittest.Git(t, repo, "log", "-1", "--format=%s", "berth/committed"), "Work")
	done, err = r.GC(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "edited", r.Info(edited).State, api.Active)
	equal(t, "kept", len(done.Kept), 1)
}

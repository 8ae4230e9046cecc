package live_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
)

type remoteRig struct {
	*berthtest.Rig
	provider *remoteProvider
	repo     string
}

func openRemote(t *testing.T, ephemeral bool, config string) remoteRig {
	t.Parallel()
	p, home := newRemoteProvider(t, ephemeral), gittest.Dir(t)
	gittest.Write(t, home, map[string]string{"config.toml": "provider = \"remote\"\n" + config})
	repo := gittest.New(t, map[string]string{
		"a": "a\n", "dir/b": "b\n", "caf\xe9": "latin\n", ".gitignore": "node_modules\n.env\n",
	})
	gittest.Git(t, repo, "config", "user.name", "Test")
	gittest.Git(t, repo, "config", "user.email", "test@example.com")
	return remoteRig{berthtest.Open(t, berth.Options{Home: home, Providers: []provider.Provider{p}}), p, repo}
}

// lose destroys a workspace's sandbox, and returns once it has another.
func (r remoteRig) lose(ws *berth.Workspace) {
	r.TB.Helper()
	berthtest.Must(r.TB, r.provider.Teardown(r.Ctx, provider.Place{Workspace: ws.ID()}, provider.Destroy))
	ctx, cancel := context.WithTimeout(r.Ctx, time.Minute)
	defer cancel()
	for {
		_, err := ws.Exec(ctx, api.ExecRequest{Argv: []string{"true"}}, api.Streams{})
		if !fault.Is(err, fault.OutcomeUnknown) {
			berthtest.Must(r.TB, err)
			return
		}
	}
}

func (r remoteRig) expect(ws *berth.Workspace, script, want string) {
	r.TB.Helper()
	if got := r.Sh(ws, script); got != want {
		r.TB.Fatalf("%s\ngave:\n%s\nwant:\n%s", script, got, want)
	}
}

const (
	someWork = `echo stashed > a; git stash -q; git branch side
		echo committed > a; git commit -qam work; echo staged > new; git add new; echo unstaged >> new
		rm -r dir; ln -s a link; echo secret > .env; chmod 600 .env; mkdir empty`
	describe = `git status --porcelain --ignored; git log --format=%s; git stash list --format=%s | cut -c1-3; git rev-parse side
		git show :new; cat a new .env; readlink link; stat -c '%n %a' .env empty; git fsck --no-dangling`
)

func TestAGuestWithItsOwnFilesGetsTheTreeUnchanged(t *testing.T) {
	r := openRemote(t, true, "")
	berthtest.Must(t, os.Symlink("dir/b", filepath.Join(r.repo, "to-b")))
	berthtest.Must(t, os.WriteFile(filepath.Join(r.repo, "run"), []byte("echo ran\n"), 0o755))
	gittest.Commit(t, r.repo, "More", nil)
	gittest.Git(t, r.repo, "submodule", "add", "-q", gittest.New(t, map[string]string{"s": "s\n"}), "sub")
	gittest.Commit(t, r.repo, "Submodule", nil)
	// As on a volume that a group shares.
	berthtest.Must(t, os.Chmod(r.Home, 0o770|os.ModeSetgid))
	ws := r.New(r.repo, "task")
	r.expect(ws, "git status --porcelain; cat to-b caf* sub/s; test -x run; git -C sub log --format=%s",
		"b\nlatin\ns\nStart")
	log, err := ws.Log(r.Ctx, api.LogRequest{})
	berthtest.Must(t, err)
	if len(log.Checkpoints) != 1 {
		t.Errorf("sending the tree changed it: %+v", log.Checkpoints)
	}
	r.Sh(ws, "echo inside > a; cd sub; echo t > s; git commit -qam deeper")
	if got := gittest.Read(t, ws.Path(), "a"); got != "a\n" {
		t.Errorf("the guest shares the host's files: a = %q", got)
	}
	r.lose(ws)
	r.expect(ws, "cat a sub/s; git -C sub log -1 --format=%s; git -C sub status --porcelain", "inside\nt\ndeeper")
}

func TestALostSandboxComesBackFromItsLastCheckpoint(t *testing.T) {
	r := openRemote(t, true, "")
	ws := r.New(r.repo, "task")
	r.Sh(ws, someWork)
	want := r.Sh(ws, describe)
	r.Sh(ws, "mkdir node_modules; touch node_modules/x; echo last > last")
	r.lose(ws)
	r.expect(ws, "cat last", "last")
	_, err := ws.Undo(r.Ctx)
	berthtest.Must(t, err)
	r.expect(ws, describe, want)
	berthtest.Must(t, ws.Verify(r.Ctx, api.VerifyRequest{}))
}

func TestALostSandboxKeepsARebaseAndTheUsersOwnCommit(t *testing.T) {
	r := openRemote(t, true, "")
	ws := r.New(r.repo, "task")
	r.Sh(ws, "echo ours > a; git commit -qam ours")
	berthtest.Must(t, ws.Stop(r.Ctx))
	gittest.Git(t, ws.Path(), "commit", "-q", "--amend", "-m", "reworded")
	r.expect(ws, "git log -1 --format=%s; git status --porcelain", "reworded")

	gittest.Commit(t, r.repo, "theirs", map[string]string{"a": "theirs\n"})
	r.Sh(ws, "! git rebase main")
	r.lose(ws)
	r.expect(ws, "echo both > a; git add a; GIT_EDITOR=true git rebase --continue >&2; git log --format=%s",
		"reworded\ntheirs\nStart")
}

func TestWorkLeavesAGuestWithItsOwnFiles(t *testing.T) {
	r := openRemote(t, true, "")
	ws := r.New(r.repo, "task")
	r.Sh(ws, someWork)
	want := r.Sh(ws, describe)

	var patch, archive strings.Builder
	_, err := ws.Diff(r.Ctx, api.DiffRequest{}, &patch)
	berthtest.Must(t, err)
	_, err = ws.Export(r.Ctx, api.ExportRequest{Format: api.ExportTar}, &archive)
	berthtest.Must(t, err)
	if !strings.Contains(patch.String(), "+unstaged") || !strings.Contains(patch.String(), "+committed") ||
		!strings.Contains(archive.String(), "staged\nunstaged\n") {
		t.Errorf("the diff or the export lacks work:\n%s", &patch)
	}
	fork, err := ws.Fork(r.Ctx, api.ForkRequest{Name: "twin"})
	berthtest.Must(t, err)
	r.lose(fork)
	r.expect(fork, "git status --porcelain; cat a .env", r.Sh(ws, "git status --porcelain; cat a .env"))

	_, err = ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Fails(t, err, fault.Dirty)
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{Allow: []string{"dirty"}})
	berthtest.Must(t, err)
	berthtest.Must(t, ws.Revive(r.Ctx))
	r.expect(ws, describe, want)
	r.lose(ws)
	r.expect(ws, describe, want)

	_, err = ws.Merge(r.Ctx, api.MergeRequest{})
	berthtest.Must(t, err)
	if got := gittest.Read(t, r.repo, "new"); got != "staged\nunstaged\n" {
		t.Errorf("merged new = %q", got)
	}
	r.expect(ws, "git status --porcelain", "")
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
}

func TestUncommittedWorkReachesAGuestWithItsOwnFiles(t *testing.T) {
	r := openRemote(t, true, "")
	gittest.Write(t, r.repo, map[string]string{"a": "edited\n", "untracked": "u\n"})
	ws, err := r.Create(r.Ctx, api.CreateRequest{
		Dir: r.repo, Name: "task", Dirty: true, Repos: []string{gittest.New(t, map[string]string{"z": "z\n"})},
	})
	berthtest.Must(t, err)
	r.lose(ws)
	r.expect(ws, "cat repo/a repo-2/z; git -C repo status --porcelain", "edited\nz\n M a\n?? untracked")
}

func TestStoppingSavesWhatASandboxWouldTakeWithIt(t *testing.T) {
	r := openRemote(t, true, "[checkpoints]\nmax_file_size = \"1KB\"\nworkspace_budget = \"4MB\"\n")
	var (
		mu    sync.Mutex
		notes strings.Builder
	)
	r.Ctx = berth.WithProgress(r.Ctx, func(p api.Progress) {
		mu.Lock()
		defer mu.Unlock()
		notes.WriteString(p.Message + "\n")
	})
	ws := r.New(r.repo, "task")
	r.Sh(ws, "seq 10000 > large; git init -q nested; git -C nested commit -q --allow-empty -m inner")
	r.Sh(ws, "true")
	if strings.Count(notes.String(), "leave out large") != 1 {
		t.Errorf("want one warning about the large file:\n%s", &notes)
	}
	for range 2 {
		berthtest.Must(t, ws.Stop(r.Ctx))
		r.expect(ws, "tail -1 large; git -C nested log --format=%s", "10000\ninner")
	}
	r.Sh(ws, "head -c 5000000 /dev/urandom > huge")
	berthtest.Fails(t, ws.Stop(r.Ctx), fault.Unsaved)
	r.Sh(ws, "rm huge")
	berthtest.Must(t, ws.Stop(r.Ctx))
}

func TestASandboxThatKeptItsFilesIsNotFilledAgainUnlessItIsStale(t *testing.T) {
	r := openRemote(t, false, "")
	ws := r.New(r.repo, "task")
	r.Sh(ws, "mkdir node_modules; echo kept > node_modules/x; echo old > old")
	berthtest.Must(t, ws.Stop(r.Ctx))
	r.expect(ws, "cat node_modules/x", "kept")

	berthtest.Must(t, ws.Stop(r.Ctx))
	disk := r.provider.disk(ws.ID())
	berthtest.Must(t, os.Rename(disk, disk+".old"))
	r.Sh(ws, "mv old new")
	berthtest.Must(t, ws.Stop(r.Ctx))
	berthtest.Must(t, os.RemoveAll(disk))
	berthtest.Must(t, os.Rename(disk+".old", disk))
	r.expect(ws, "git status --porcelain", "?? new")
}

func TestAnEditToTheHostsCopyIsNotRemovedUnasked(t *testing.T) {
	r := openRemote(t, true, "")
	ws := r.New(r.repo, "task")
	gittest.Write(t, ws.Path(), map[string]string{"notes": "mine\n"})
	later := time.Now().Add(time.Second)
	berthtest.Must(t, os.Chtimes(filepath.Join(ws.Path(), "notes"), later, later))
	_, err := ws.Remove(r.Ctx, api.RemoveRequest{})
	if f := berthtest.Fails(t, err, fault.Unsaved); !strings.Contains(f.Message, "notes") {
		t.Errorf("%q does not name the file", f.Message)
	}
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{Discard: true})
	berthtest.Must(t, err)
}

package update_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

const (
	lines = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n"
	// everything is all that a sync may change.
	everything = `git rev-parse HEAD; git ls-files --stage; git status --porcelain
		find . -name .git -prune -o -type f -exec cksum {} + -o -print | sort`
)

type files = map[string]string

// task is a workspace and the checkout that it came from.
type task struct {
	*berthtest.Rig
	t    *testing.T
	repo string
	ws   *berth.Workspace
}

func start(t *testing.T, more files) task {
	t.Helper()
	t.Parallel()
	repo := gittest.New(t, files{"f": lines, "dir/g": "g\n", ".gitignore": ".env\nout\n"})
	if more != nil {
		gittest.Commit(t, repo, "More", more)
	}
	return open(t, repo)
}

func open(t *testing.T, repo string) task {
	r := berthtest.New(t, "")
	return task{r, t, repo, r.New(repo, "fix")}
}

// land commits in the checkout.
func (k task) land(changed files) string { return gittest.Commit(k.t, k.repo, "Meanwhile", changed) }

func (k task) git(args ...string) string { return gittest.Git(k.t, k.repo, args...) }

func (k task) sh(script string) string {
	k.t.Helper()
	return strings.TrimSpace(k.Sh(k.ws, script))
}

func (k task) expect(script, want string) {
	k.t.Helper()
	if got := k.sh(script); got != strings.TrimSpace(want) {
		k.t.Errorf("%s:\n%s\nwant:\n%s", script, got, want)
	}
}

func (k task) sync(req api.SyncRequest, want api.SyncMethod) api.Sync {
	k.t.Helper()
	done, err := k.ws.Sync(k.Ctx, req)
	berthtest.Must(k.t, err)
	if got := done.Repos[0].Method; got != want {
		k.t.Errorf("synced by %s, want %s", got, want)
	}
	return done
}

func (k task) refuses(code fault.Code, naming string) {
	k.t.Helper()
	before := k.sh(everything)
	_, err := k.ws.Sync(k.Ctx, api.SyncRequest{})
	if failure := berthtest.Fails(k.t, err, code); !strings.Contains(failure.Message, naming) {
		k.t.Errorf("%q does not name %s", failure.Message, naming)
	}
	k.expect(everything, before)
}

func (k task) undo() {
	k.t.Helper()
	_, err := k.ws.Undo(k.Ctx)
	berthtest.Must(k.t, err)
}

func edited(pairs ...string) string {
	text := "\n" + lines
	for i := 0; i < len(pairs); i += 2 {
		text = strings.Replace(text, "\n"+pairs[i]+"\n", "\n"+pairs[i+1]+"\n", 1)
	}
	return text[1:]
}

// set is a command that replaces a line of f.
func set(line, text string) string { return "sed 's/^" + line + "$/" + text + "/' f >t; mv t f; " }

func TestEachKindOfWorkStaysWhatItWasAndUndoGoesBack(t *testing.T) {
	k := start(t, files{"gone/deep/x": "x\n", "becomes-dir": "file\n", "becomes-file/y": "y\n"})
	k.sh(set("1", "committed") + `git commit -qam Work --author 'A <a@example.com>' --date '2001-02-03T04:05:06Z'
		git commit -q --allow-empty -m Empty
		` + set("4", "staged") + "git add f;" + set("7", "unstaged") + `
		echo u >untracked; echo i >intended; git add -N intended; echo secret >.env; rm dir/g`)
	before, status := k.sh(everything), k.sh("git status --porcelain")
	k.git("rm", "-qr", "gone", "becomes-dir", "becomes-file")
	berthtest.Must(t, os.Symlink("f", filepath.Join(k.repo, "link")))
	berthtest.Must(t, os.WriteFile(filepath.Join(k.repo, "run"), []byte("#!/bin/sh\necho ran\n"), 0o755))
	tip := k.land(files{
		"f": edited("12", "theirs"), "becomes-dir/z": "z\n", "becomes-file": "file\n",
		".gitattributes": "*.bat eol=crlf\n", "new/deep/a.bat": "a\n",
	})

	done := k.sync(api.SyncRequest{}, api.SyncRebase)
	k.expect("git status --porcelain", status)
	k.expect("git rev-parse HEAD~2 HEAD", tip+"\n"+done.Repos[0].After)
	k.expect("git log -1 --format='%s %an %at' HEAD~", "Work A 981173106")
	k.expect("git show HEAD:f", edited("1", "committed", "12", "theirs"))
	k.expect("git show :f", edited("1", "committed", "4", "staged", "12", "theirs"))
	k.expect("cat link", edited("1", "committed", "4", "staged", "7", "unstaged", "12", "theirs"))
	k.expect("./run; cat becomes-dir/z becomes-file .env; wc -c <new/deep/a.bat | xargs; test ! -e gone",
		"ran\nz\nfile\nsecret\n3")
	if k.git("rev-parse", "berth/fix") != done.Repos[0].After {
		t.Error("the branch in the repository has not followed")
	}
	if !k.sync(api.SyncRequest{}, api.SyncNone).Already {
		t.Error("a second sync had something to do")
	}
	k.undo()
	k.expect(everything, before)
}

func TestAConflictChangesNothingUnlessMarkersAreAskedFor(t *testing.T) {
	for name, keep := range map[string]string{"committed": "git commit -qam Work", "staged": "git add f", "not": ":"} {
		t.Run(name, func(t *testing.T) {
			k := start(t, nil)
			k.sh(set("1", "ours") + keep + "; echo u >untracked")
			before := k.sh(everything)
			k.land(files{"f": edited("1", "theirs", "12", "far"), "other": "o\n"})
			k.refuses(fault.MergeConflict, " in f;")

			done, err := k.ws.Sync(k.Ctx, api.SyncRequest{Markers: true})
			berthtest.Must(t, err)
			if strings.Join(done.Conflicts, " ") != "f" || len(done.Unmarked) > 0 {
				t.Errorf("got %+v", done)
			}
			k.expect("head -5 f | cut -d' ' -f1; tail -1 f", "<<<<<<<\nours\n=======\ntheirs\n>>>>>>>\nfar")
			k.expect("git merge-base --is-ancestor main HEAD; git diff --stat main HEAD; git status --porcelain",
				"M f\n?? untracked")
			k.undo()
			k.expect(everything, before)
		})
	}
}

func TestAConflictThatMarkersCannotShowStaysUnmerged(t *testing.T) {
	k := start(t, files{"image": "\x00base"})
	k.sh(`printf '\0ours' >image; echo edited >dir/g; git commit -qam Work`)
	k.git("rm", "-q", "dir/g")
	k.land(files{"image": "\x00theirs"})
	done := k.sync(api.SyncRequest{Markers: true}, api.SyncMerge)
	if strings.Join(done.Unmarked, " ") != "dir/g image" {
		t.Errorf("got %+v", done)
	}
	k.expect("git status --porcelain; cat dir/g", "UD dir/g\nUU image\nedited")
	_, err := k.ws.Merge(k.Ctx, api.MergeRequest{})
	berthtest.Fails(t, err, fault.MergeConflict)
}

func TestWhatGitDoesNotSeeIsNotOverwritten(t *testing.T) {
	k := start(t, nil)
	k.sh("echo mine >.env; echo hidden >dir/g; git update-index --assume-unchanged dir/g; echo u >untracked")
	base := k.git("rev-parse", "HEAD")
	for _, test := range []struct {
		path string
		code fault.Code
	}{{".env", fault.Dirty}, {"dir/g", fault.Dirty}, {"untracked", fault.MergeConflict}} {
		gittest.Write(t, k.repo, files{test.path: "theirs\n"})
		k.git("add", "-f", test.path)
		k.land(files{"other": "o\n"})
		k.refuses(test.code, test.path)
		k.git("reset", "-q", "--hard", base)
	}
	// That a directory is not empty shows only once some files have been written.
	k.sh("git update-index --no-assume-unchanged dir/g; git checkout -q dir/g; echo mine >dir/.env")
	k.git("rm", "-qr", "dir")
	k.land(files{"dir": "now a file\n", "a": "a\n"})
	k.refuses(fault.Dirty, "dir")
}

func TestCommitsThatOthersHaveAreNotRewritten(t *testing.T) {
	k := start(t, nil)
	remote := gittest.Dir(t)
	gittest.Git(t, remote, "init", "-q", "--bare")
	k.git("remote", "add", "origin", remote)
	head := k.sh("echo w >w; git add w; git commit -qm Work; git rev-parse HEAD")
	tip := k.land(files{"other": "o\n"})
	k.sync(api.SyncRequest{Merge: true}, api.SyncMerge)
	k.undo()
	_, err := k.ws.Push(k.Ctx, api.PushRequest{})
	berthtest.Must(t, err)
	k.sync(api.SyncRequest{}, api.SyncMerge)
	k.expect("git log -1 --format=%P", head+" "+tip)

	k.git("branch", "mine", head)
	k.git("update-ref", "-d", "refs/remotes/origin/berth/fix")
	k.ws, err = k.Create(k.Ctx, api.CreateRequest{Dir: k.repo, Name: "mine", Branch: "mine"})
	berthtest.Must(t, err)
	k.sync(api.SyncRequest{}, api.SyncMerge)
	k.expect("git log -1 --format=%P; cat other", head+" "+tip+"\no")
	k.undo()
	k.expect("git rev-parse HEAD; git status --porcelain", head)
}

func TestSquashedCommitsAreLeftOut(t *testing.T) {
	k := start(t, nil)
	k.sh(set("1", "first") + "git commit -qam First;" + set("first", "second") + "git commit -qam Second")
	k.git("merge", "-q", "--squash", "berth/fix")
	tip := k.land(nil)
	k.sh(set("second", "third") + "git commit -qam Third")
	k.sync(api.SyncRequest{}, api.SyncRebase)
	k.expect("git rev-parse HEAD~; head -1 f", tip+"\nthird")
}

func TestFetchTakesInTheUpstreamAndMovesNoBranchOfTheUsers(t *testing.T) {
	t.Parallel()
	origin, repo := gittest.New(t, files{"f": lines}), gittest.Dir(t)
	gittest.Git(t, repo, "clone", "-q", origin, ".")
	k := open(t, repo)
	local, theirs := k.git("rev-parse", "main"), gittest.Commit(t, origin, "Theirs", files{"a": "a\n"})
	k.sync(api.SyncRequest{}, api.SyncNone)
	k.sync(api.SyncRequest{Fetch: true}, api.SyncFastForward)
	k.expect("git rev-parse HEAD main", theirs+"\n"+local)

	gittest.Commit(t, origin, "Theirs", files{"b": "b\n"})
	k.land(files{"c": "c\n"})
	k.sync(api.SyncRequest{Fetch: true}, api.SyncMerge)
	k.expect("cat a b c; git status --porcelain", "a\nb\nc")
}

func TestSetUpRunsAgainOnlyForItsInputsAndProcessesGoOn(t *testing.T) {
	k := start(t, files{"lock": "1\n", "berth.toml": `
[[setup]]
run = "echo once >>$HOME/runs"
[[setup]]
run = "grep -v bad lock >out && echo lock >>$HOME/runs"
inputs = ["lock"]
[[setup]]
run = "true"
inputs = ["f"]
`})
	agent, err := k.ws.Start(k.Ctx, api.ExecRequest{Argv: []string{"sleep", "600"}})
	berthtest.Must(t, err)
	k.land(files{"f": "other\n"})
	k.sync(api.SyncRequest{}, api.SyncFastForward)
	k.land(files{"lock": "2\n"})
	k.sync(api.SyncRequest{}, api.SyncFastForward)
	k.expect("cat out ~/runs", "2\nonce\nlock\nlock")
	list, err := k.ws.Processes(k.Ctx)
	berthtest.Must(t, err)
	for _, p := range list.Processes {
		if p.Handle == agent.Handle && p.ExitCode == nil {
			agent.Handle = ""
		}
	}
	if ready := k.Info(k.ws).Ready; agent.Handle != "" || !ready {
		t.Errorf("ready: %t; processes: %+v", ready, list)
	}
	k.land(files{"lock": "bad\n"})
	done := k.sync(api.SyncRequest{}, api.SyncFastForward)
	if done.Setup.Outcome != api.OutcomeFailed || k.Info(k.ws).Ready {
		t.Errorf("a set-up that failed went unnoticed: %+v", done.Setup)
	}
}

func TestSubmodulesFollowWithTheirWork(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, files{"f": lines})
	gittest.Git(t, repo, "submodule", "add", "-q", gittest.New(t, files{"f": lines}), "lib")
	gittest.Commit(t, repo, "Add lib", nil)
	k, lib := open(t, repo), filepath.Join(repo, "lib")
	k.sh("cd lib;" + set("1", "ours"))
	pointer := gittest.Commit(t, lib, "Theirs", files{"f": edited("12", "theirs")})
	k.land(nil)
	k.sync(api.SyncRequest{}, api.SyncFastForward)
	k.expect("cd lib; git rev-parse HEAD; cat f", pointer+"\n"+edited("1", "ours", "12", "theirs"))

	k.sh("git -C lib commit -qam Ours; git commit -qam Pointer")
	gittest.Commit(t, lib, "Theirs", files{"more": "m\n"})
	k.land(nil)
	k.sync(api.SyncRequest{}, api.SyncMerge)
	k.expect("git status --porcelain; cat lib/more; head -1 lib/f", "m\nours")

	gittest.Commit(t, lib, "Theirs", files{"f": edited("1", "clash", "12", "theirs")})
	k.land(files{"other": "o\n"})
	k.refuses(fault.MergeConflict, "lib/f")
}

func TestAConflictInOneRepositoryStopsAll(t *testing.T) {
	t.Parallel()
	app, lib, r := gittest.New(t, files{"f": lines}), gittest.New(t, files{"f": lines}), berthtest.New(t, "")
	ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: app, Name: "both", Repos: []string{lib}})
	berthtest.Must(t, err)
	k, repos := task{r, t, app, ws}, r.Info(ws).Repos
	k.sh("cd " + repos[1].ID + ";" + set("1", "ours"))
	k.land(files{"other": "o\n"})
	gittest.Commit(t, lib, "Theirs", files{"f": edited("1", "theirs")})
	_, err = ws.Sync(r.Ctx, api.SyncRequest{})
	berthtest.Fails(t, err, fault.MergeConflict)
	k.expect("ls "+repos[0].ID, "f")

	gittest.Commit(t, lib, "Theirs", files{"f": edited("12", "theirs")})
	k.sync(api.SyncRequest{}, api.SyncFastForward)
	k.expect("cat "+repos[0].ID+"/other "+repos[1].ID+"/f", "o\n"+edited("1", "ours", "12", "theirs"))
}

package workspace_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/runenv"
)

// asUser opens a runtime with the default paths of a home directory.
func asUser(t *testing.T, home string, env ...string) *berthtest.Rig {
	t.Helper()
	ctx := berth.WithEnv(t.Context(), append(append(gittest.Env(), "HOME="+home), env...))
	rt, err := berth.Open(ctx, berth.Options{})
	berthtest.Must(t, err)
	t.Cleanup(func() { berthtest.Must(t, rt.Close()) })
	return &berthtest.Rig{Runtime: rt, TB: t, Ctx: ctx}
}

func liesIn(t *testing.T, ws *berth.Workspace, prefix string) {
	t.Helper()
	if !strings.HasPrefix(ws.Path(), prefix) {
		t.Errorf("%s is at %s, want %s…", ws.Name(), ws.Path(), prefix)
	}
}

func matching(pattern string) int {
	found, _ := filepath.Glob(pattern)
	return len(found)
}

func removeNow(t *testing.T, r *berthtest.Rig, ws *berth.Workspace) {
	t.Helper()
	_, err := ws.Remove(r.Ctx, api.RemoveRequest{Allow: []string{"dirty"}})
	berthtest.Must(t, err)
	_, err = r.GC(r.Ctx)
	berthtest.Must(t, err)
}

func warmUp(t *testing.T, r *berthtest.Rig, repo string) {
	t.Helper()
	_, err := r.Warm(r.Ctx, api.WarmRequest{Dir: repo})
	berthtest.Must(t, err)
}

func TestDefaultTreesLieOutsideDotFoldersAndBearTheirName(t *testing.T) {
	t.Parallel()
	home, repo := gittest.Dir(t), project(t)
	r, folder := asUser(t, home), home+"/berth-workspaces"
	fix := r.New(repo, "fix")
	liesIn(t, fix, folder+"/trees/fix-")
	equal(t, "dot-folders", strings.Contains(r.Sh(fix, `echo "$PWD" "$HOME" "$TMPDIR"`), "/."), false)
	info, err := os.Stat(folder)
	berthtest.Must(t, err)
	equal(t, "the folder's mode", info.Mode().Perm(), 0o700)
	equal(t, "links by name", matching(folder+"/names/repo-*/fix/.git"), 1)
	found, err := r.Find(r.Ctx, fix.Path(), "")
	berthtest.Must(t, err)
	equal(t, "the workspace found from inside", found.ID(), fix.ID())
	_, err = r.Adopt(r.Ctx, api.AdoptRequest{Name: "again", Dir: fix.Path()})
	berthtest.Fails(t, err, fault.Ownership)

	warmUp(t, r, repo)
	spared := r.New(repo, "spared")
	liesIn(t, spared, folder+"/trees/spared-")
	equal(t, "trees, once the spare is taken", matching(folder+"/trees/*"), 2)
	removeNow(t, r, spared)
	equal(t, "links and trash", matching(folder+"/names/*/spared")+matching(folder+"/trash/*"), 0)
}

func TestSpareThatNamesItsPathIsNotRenamed(t *testing.T) {
	t.Parallel()
	home, repo := gittest.Dir(t), gittest.New(t, map[string]string{".gitignore": ".venv/\n"})
	gittest.Write(t, repo, map[string]string{
		".venv/pyvenv.cfg": "home = /usr/bin\n", ".venv/bin/where": repo + "/.venv",
	})
	r := asUser(t, home)
	warmUp(t, r, repo)
	warmUp(t, r, repo) // which has nothing to copy
	ws := r.New(repo, "fix")
	equal(t, "trees", matching(home+"/berth-workspaces/trees/*"), 1)
	equal(t, "renamed", strings.Contains(ws.Path(), "/fix-"), false)
	equal(t, "the path in the virtualenv", gittest.Read(t, ws.Path(), ".venv/bin/where"), ws.Path()+"/.venv")
}

func TestTreesInTheStateDirectoryKeepWorking(t *testing.T) {
	t.Parallel()
	home, repo := gittest.Dir(t), project(t)
	state := home + "/.local/state/berth"
	earlier := asUser(t, home, "BERTH_HOME="+state)
	liesIn(t, earlier.New(repo, "old"), state+"/trees/")
	warmUp(t, earlier, repo)
	berthtest.Must(t, earlier.Close())
	equal(t, "folders beside BERTH_HOME", matching(home+"/berth*"), 0)

	gittest.Write(t, home, map[string]string{
		".config/berth/config.toml": "[sandbox]\nread = ['~']\n", "notes": "granted",
	})
	r := asUser(t, home)
	old, err := r.Find(r.Ctx, repo, "old")
	berthtest.Must(t, err)
	r.Sh(old, "echo work > work")
	fresh, other := r.New(repo, "fresh"), r.New(repo, "other")
	liesIn(t, fresh, home+"/berth-workspaces/")
	equal(t, "trees in the state directory, without the spare", matching(state+"/trees/*"), 1)
	found, err := r.Find(r.Ctx, old.Path(), "")
	berthtest.Must(t, err)
	equal(t, "the workspace found from inside", found.ID(), old.ID())
	for _, pair := range [][2]*berth.Workspace{{old, fresh}, {fresh, old}, {fresh, other}} {
		script := "cat " + home + "/notes; ls " + pair[1].Path() + " 2>/dev/null || true"
		equal(t, "what "+pair[0].Name()+" sees of "+pair[1].Name(), r.Sh(pair[0], script), "granted")
	}
	run, err := r.Placement(repo).Prepare(r.Ctx, runenv.Request{Task: "old"})
	berthtest.Must(t, err)
	berthtest.Must(t, run.Close(r.Ctx))

	removeNow(t, r, old)
	equal(t, "what is left", matching(state+"/trees/*")+matching(state+"/trash/*")+matching(state+"/names/*/*"), 0)
	berthtest.Must(t, old.Revive(r.Ctx))
	equal(t, "the work", r.Sh(old, "cat work"), "work")
	equal(t, "revived trees", matching(home+"/berth-workspaces/trees/old-*"), 1)
}

func TestFolderOfTreesIsNobodyElses(t *testing.T) {
	t.Parallel()
	home, repo := gittest.Dir(t), project(t)
	gittest.Write(t, home, map[string]string{"berth-workspaces/trash/mine": "mine"})
	first, second := asUser(t, home), asUser(t, home, "XDG_STATE_HOME="+home+"/.other")
	one, two := first.New(repo, "one"), second.New(repo, "two")
	liesIn(t, one, home+"/berth-workspaces-2/")
	liesIn(t, two, home+"/berth-workspaces-3/")
	removeNow(t, first, one)
	equal(t, "the user's file", gittest.Read(t, home, "berth-workspaces/trash/mine"), "mine")
	second.Sh(two, "git status")

	berthtest.Must(t, os.RemoveAll(home+"/berth-workspaces-2"))
	liesIn(t, first.New(repo, "after-deletion"), home+"/berth-workspaces-2/")
	berthtest.Must(t, os.Rename(home+"/berth-workspaces-2", home+"/away"))
	gittest.Write(t, home, map[string]string{"berth-workspaces-2/mine": "mine"})
	liesIn(t, first.New(repo, "after-replacement"), home+"/berth-workspaces-4/")
}

func TestTreesStayInAStateDirectoryThatTheOperatorChose(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ state, file, text string }{
		"no dot-folder": {"state", "unrelated", ""},
		"roots":         {".local/state", ".config/berth/config.toml", "[roots]\ntrees = ['~/.local/state/berth']\n"},
		"fleet":         {".local/state", ".local/state/berth/fleet", "mark"},
	} {
		t.Run(name, func(t *testing.T) {
			home := gittest.Dir(t)
			gittest.Write(t, home, map[string]string{c.file: c.text})
			state := filepath.Join(home, c.state)
			liesIn(t, asUser(t, home, "XDG_STATE_HOME="+state).New(project(t), "fix"), state+"/berth/trees/")
			equal(t, "folders in the home", matching(home+"/berth*"), 0)
		})
	}
}

func TestTreesMayLieOnAnotherFileSystemThanTheState(t *testing.T) {
	t.Parallel()
	home, repo := gittest.Dir(t), project(t)
	disk, err := os.MkdirTemp("/dev/shm", "berth-test-") //nolint:usetesting // it has to be on another file system
	if err != nil {
		need.Skip(t, "needs /dev/shm")
	}
	t.Cleanup(func() { os.RemoveAll(disk) })
	var here, there syscall.Stat_t
	if syscall.Stat(home, &here) != nil || syscall.Stat(disk, &there) != nil || here.Dev == there.Dev {
		need.Skip(t, "needs a temporary directory that is not in /dev/shm")
	}
	berthtest.Must(t, os.Symlink(disk, home+"/berth-workspaces"))
	// A sandbox has a /dev of its own.
	create := func(r *berthtest.Rig, name string) *berth.Workspace {
		ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: name, Sandbox: "none"})
		berthtest.Must(t, err)
		return ws
	}
	state := home + "/.local/state/berth"
	earlier := asUser(t, home, "BERTH_HOME="+state)
	create(earlier, "old")
	berthtest.Must(t, earlier.Close())

	r := asUser(t, home)
	fresh := create(r, "fresh")
	liesIn(t, fresh, disk+"/trees/")
	removeNow(t, r, create(r, "old"))
	removeNow(t, r, fresh)
	equal(t, "what is left", matching(state+"/trees/*")+matching(disk+"/trees/fresh-*")+matching(disk+"/trash/*"), 0)
}

package live_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store/files"
)

// installing has a step with an output in the tree, and one that fills the home.
const installing = `[[setup]]
run = "rm -rf node_modules; mkdir node_modules; echo built > node_modules/x; test ! -e broken"
inputs = ["berth.toml", "a"]
outputs = ["node_modules"]
[[setup]]
run = "echo run >> ~/runs"
inputs = ["berth.toml"]
`

// byHand makes a cache that no set-up step would.
const byHand = "mkdir -p web/node_modules; echo {} > web/package.json; echo mine > web/node_modules/x"

// event returns the attributes of the latest event of a type, or nil.
func (r remoteRig) event(kind string) (attrs map[string]string) {
	r.TB.Helper()
	for e, err := range r.Events(r.Ctx, api.EventsRequest{}) {
		berthtest.Must(r.TB, err)
		if e.Type == kind {
			attrs = e.Attrs
		}
	}
	return attrs
}

func (r remoteRig) collect() {
	r.TB.Helper()
	_, err := r.GC(r.Ctx)
	berthtest.Must(r.TB, err)
}

func TestGoingIdleKeepsTheHomeAndWhatCannotBeRebuilt(t *testing.T) {
	r := openRemote(t, true, "[daemon]\nidle = \"1s\"\n")
	ws := r.New(r.repo, "task")
	r.Sh(ws, byHand+"; echo history > ~/notes")
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(r.provider.disk(ws.ID())); err != nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the workspace did not go idle")
		}
	}
	if got := r.event("workspace.stowed")["kept"]; got != "~, web/node_modules" {
		t.Errorf("the event says that it kept %q", got)
	}
	r.collect()
	r.expect(ws, "cat ~/notes web/node_modules/x", "history\nmine")

	r.lose(ws)
	r.expect(ws, "cat ~/notes", "history")
	if got := r.event("workspace.refilled")["lost"]; !strings.Contains(got, "web/node_modules") {
		t.Errorf("the event says that it lost %q", got)
	}
}

func TestStoppingDropsOnlyWhatSetUpMakesAgain(t *testing.T) {
	r := openRemote(t, true, "[setup]\ncache_budget = 0\n")
	gittest.Commit(t, r.repo, "Contract", map[string]string{"berth.toml": installing})
	ws := r.New(r.repo, "task")
	r.Sh(ws, byHand)
	for _, want := range []string{"2", "3"} {
		berthtest.Must(t, ws.Stop(r.Ctx))
		if got := r.event("workspace.stowed")["dropped"]; got != "node_modules" {
			t.Errorf("the event says that it dropped %q", got)
		}
		r.expect(ws, "cat node_modules/x web/node_modules/x; wc -l < ~/runs", "built\nmine\n"+want)
	}

	r.Sh(ws, "echo patched > node_modules/x")
	for range 2 {
		berthtest.Must(t, ws.Stop(r.Ctx))
		r.expect(ws, "cat node_modules/x; wc -l < ~/runs", "patched\n3")
	}
	if !r.Info(ws).Ready {
		t.Error("the workspace has all that it had, but is not ready")
	}
}

func TestAWorkspaceIsNotReadyWithoutWhatItDropped(t *testing.T) {
	r := openRemote(t, true, "[setup]\ncache_budget = 0\n")
	gittest.Commit(t, r.repo, "Contract", map[string]string{"berth.toml": installing})
	ws := r.New(r.repo, "task")
	r.Sh(ws, "touch broken")
	berthtest.Must(t, ws.Stop(r.Ctx))
	r.Sh(ws, "true")
	if r.Info(ws).Ready {
		t.Error("set-up has failed, but the workspace is ready")
	}
}

func TestAFailedSaveKeepsTheSandboxAndItsProcesses(t *testing.T) {
	t.Parallel()
	p, home, blobs := newRemoteProvider(t, true), gittest.Dir(t), &fillable{Blobs: files.Open(t.TempDir())}
	gittest.Write(t, home, map[string]string{
		"config.toml": "provider = \"remote\"\n[checkpoints]\nworkspace_budget = \"4MB\"\n",
	})
	// It is closed below, with an error.
	ctx := berth.WithEnv(t.Context(), gittest.Env())
	rt, err := berth.Open(ctx, berth.Options{Home: home, Providers: []provider.Provider{p}, Blobs: blobs})
	berthtest.Must(t, err)
	defer rt.Close()
	r := remoteRig{&berthtest.Rig{Runtime: rt, TB: t, Ctx: ctx, Home: home}, p, gittest.New(t, nil)}
	ws := r.New(r.repo, "task")
	r.Sh(ws, "head -c 5000000 /dev/zero > ~/huge")
	_, err = ws.Start(r.Ctx, api.ExecRequest{Argv: []string{"sleep", "100"}})
	berthtest.Must(t, err)
	berthtest.Fails(t, ws.Stop(r.Ctx), fault.Unsaved)
	savingRig{Rig: r.Rig, ws: ws}.running(1)
	r.Sh(ws, "rm ~/huge")

	// What a process writes as it ends is saved only after the first look.
	_, err = ws.Start(r.Ctx, api.ExecRequest{
		Argv: []string{"sh", "-c", "trap 'echo last > last; exit' TERM; : > ~/up; sleep 100 & wait"},
	})
	berthtest.Must(t, err)
	r.Sh(ws, "until test -e ~/up; do sleep 0.01; done")
	blobs.full.Store(true)
	if err := ws.Stop(r.Ctx); err == nil {
		t.Error("it stopped without saving")
	}
	blobs.full.Store(false)
	r.expect(ws, "cat last", "last")

	gittest.Commit(t, r.repo, "Contract", map[string]string{"berth.toml": installing})
	r.Sh(ws, "head -c 5000000 /dev/zero > huge")
	_, err = ws.Ready(r.Ctx, api.ReadyRequest{Reload: true})
	berthtest.Fails(t, err, fault.Unsaved)
	berthtest.Must(t, os.Rename(ws.Path(), ws.Path()+".gone"))
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{Allow: []string{"missing", "dirty"}})
	berthtest.Fails(t, err, fault.Unsaved)
	berthtest.Must(t, os.Rename(ws.Path()+".gone", ws.Path()))
	r.expect(ws, "wc -c < huge", "5000000")

	berthtest.Fails(t, r.Close(), fault.Unsaved)
	if _, err := os.Stat(p.disk(ws.ID())); err != nil {
		t.Errorf("shutting down deleted the sandbox: %v", err)
	}
}

func TestRevivingBringsBackTheCachesOfAGuestWithItsOwnFiles(t *testing.T) {
	r := openRemote(t, false, "")
	gittest.Commit(t, r.repo, "Contract", map[string]string{"berth.toml": installing})
	ws := r.New(r.repo, "task")
	r.Sh(ws, "echo patched > node_modules/x")
	_, err := ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
	r.collect()
	berthtest.Must(t, ws.Revive(r.Ctx))
	r.expect(ws, "cat node_modules/x", "patched")
}

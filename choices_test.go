package berth_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func reap(t *testing.T, r *berthtest.Rig) {
	ctx, cancel := context.WithCancel(r.Ctx)
	var reaping sync.WaitGroup
	reaping.Go(func() { r.Reap(ctx) })
	t.Cleanup(func() {
		cancel()
		reaping.Wait()
	})
}

// expireNow ends a workspace's time, and returns the type of the event that follows.
func expireNow(t *testing.T, r *berthtest.Rig, ws *berth.Workspace) string {
	t.Helper()
	_, err := ws.SetTTL(r.Ctx, api.TTLRequest{TTLMS: 1})
	berthtest.Must(t, err)
	ctx, cancel := context.WithTimeout(r.Ctx, 2*time.Minute)
	defer cancel()
	for event, err := range r.Events(ctx, api.EventsRequest{Follow: true}) {
		berthtest.Must(t, err)
		if strings.HasPrefix(event.Type, "workspace.expir") {
			return event.Type
		}
	}
	return "none"
}

func TestExpirySavesTheWorkWhicheverRuntimeHasIt(t *testing.T) {
	t.Parallel()
	r := berthtest.New(t, "")
	reap(t, berthtest.Open(t, berth.Options{Home: r.Home}))
	reap(t, r)
	ws := r.New(gittest.New(t, map[string]string{"README": "hello\n"}), "fix")
	r.Sh(ws, "echo work > NOTES")
	if got := expireNow(t, r, ws); got != "workspace.expired" || r.Info(ws).State != api.Closed {
		t.Fatalf("%s, and it is %s", got, r.Info(ws).State)
	}
	var patch strings.Builder
	_, err := ws.Export(r.Ctx, api.ExportRequest{}, &patch)
	berthtest.Must(t, err)
	if !strings.Contains(patch.String(), "\n+work\n") {
		t.Errorf("it saved:\n%s", &patch)
	}
}

func TestWhatCannotBeSavedOutlivesItsTime(t *testing.T) {
	t.Parallel()
	r := berthtest.New(t, "[checkpoints]\nmax_file_size = '1KiB'\nworkspace_budget = '64KiB'\n")
	reap(t, r)
	ws, err := r.Create(r.Ctx, api.CreateRequest{Name: "box", Empty: true})
	berthtest.Must(t, err)
	sum := r.Sh(ws, "head -c 300000 /dev/urandom > large; cksum large")
	if got := expireNow(t, r, ws); got != "workspace.expiry_failed" || r.Info(ws).State != api.Stopped {
		t.Fatalf("%s, and it is %s", got, r.Info(ws).State)
	}
	if got := r.Sh(ws, "cksum large"); got != sum {
		t.Errorf("the file is %s, and was %s", got, sum)
	}
}

func TestATasksVariablesStayOutOfAnothersSetUp(t *testing.T) {
	t.Parallel()
	r := berthtest.New(t, "")
	repo := gittest.New(t, map[string]string{
		"lock": "1", ".gitignore": "out\n",
		"berth.toml": "[[setup]]\nrun = 'mkdir -p out; echo \"[$KEY]\" > out/key'\ninputs = ['lock']\n" +
			"outputs = ['out']\n",
	})
	for i, key := range []string{"one", "", "two"} {
		req := api.CreateRequest{Name: "w" + key, Dir: repo}
		if key != "" {
			req.Env = []string{"KEY=" + key}
		}
		ws, err := r.Create(r.Ctx, req)
		berthtest.Must(t, err)
		if got := r.Sh(ws, "cat out/key"); got != "["+key+"]" {
			t.Errorf("workspace %d was set up with %s", i, got)
		}
	}
	_, err := r.Create(r.Ctx, api.CreateRequest{Name: "wone", Dir: repo, Env: []string{"KEY=other"}})
	berthtest.Fails(t, err, fault.Exists)
}

package ui

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/server/httpapi"
	"github.com/berth/berth/store"
)

// loseAProcess leaves the log of a stopped workspace as a crash would.
func (s *site) loseAProcess(ws *berth.Workspace) {
	s.TB.Helper()
	db, key := s.options.Store, store.Key{Tenant: httpapi.DefaultTenant, ID: ws.ID()}
	lease, err := db.Acquire(s.Ctx, key, store.Holder{ID: "crashed", TTL: time.Minute})
	berthtest.Must(s.TB, err)
	started := api.Event{
		ID: "gone.started", Type: "process.started", Time: time.Now(), Workspace: ws.ID(),
		Attrs: map[string]string{"handle": "gone", "origin": "exec"},
	}
	_, err = db.Apply(s.Ctx, store.Batch{Owner: key, Token: lease.Token, Events: []api.Event{started}})
	berthtest.Must(s.TB, err)
	berthtest.Must(s.TB, db.Release(s.Ctx, lease))
}

func TestACrashHidesThePresentOnlyUntilTheNextSandbox(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "echo work > a")
	berthtest.Must(t, ws.Stop(s.Ctx))
	s.loseAProcess(ws)
	at := "workspaces/" + ws.ID()
	now, diff := ask[present](s, "GET", at+"/present"), ask[comparison](s, "GET", at+"/diff")
	if !now.Crashed || len(diff.Files) != 1 || len(diff.Notes) != 1 || s.Info(ws).Live {
		t.Errorf("after the crash the present is %+v, and the diff %+v", now, diff)
	}

	s.Sh(ws, "true")
	berthtest.Must(t, ws.Stop(s.Ctx))
	gittest.Write(t, ws.Path(), map[string]string{"b": "an editor's\n"})
	now, diff = ask[present](s, "GET", at+"/present"), ask[comparison](s, "GET", at+"/diff")
	if now.Crashed || len(diff.Files) != 2 || len(diff.Notes) != 0 {
		t.Errorf("after another sandbox the present is %+v, and the diff %+v", now, diff)
	}
}

func TestAWorkspaceGoesIdleWhileThePagePollsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	gittest.Write(t, s.options.Home, map[string]string{"config.toml": "[daemon]\nidle = '1s'\n"})
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "echo work > a")
	for deadline := time.Now().Add(patience); s.Info(ws).Live; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("looking keeps its sandbox")
		}
		ask[map[string]status](s, "GET", "statuses")
		ask[present](s, "GET", "workspaces/"+ws.ID()+"/present")
	}
}

func TestStopAsksAboutAProcessThatThePageHasNotHeardOf(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	_, err := ws.Start(s.Ctx, api.ExecRequest{Argv: []string{"sleep", "999"}})
	berthtest.Must(t, err)
	b.open(s.url + "#/" + ws.ID())
	b.sees(".card", "1 running")
	b.eval(`import("/page/state.js").then((m) => (m.state.summaries.clear(), $("[data-action=stop]").click()))`)
	b.sees("dialog[open]", "This ends 1 process.")
}

func TestACheckThatWasCancelledCanBeRunAgain(t *testing.T) {
	b, s := newTab(t), newSite(t)
	gittest.Commit(t, s.repo, "Add a contract", map[string]string{
		"berth.toml": "[[check]]\nrun = 'while [ -e hang ]; do sleep 0.1; done; [ -e good ]'\n",
	})
	ws := s.New(s.repo, "fix")
	gittest.Write(t, ws.Path(), map[string]string{"hang": "", "good": ""})
	b.open(s.url + "#/" + ws.ID())
	b.click("#about button", "Check again")
	b.sees(".card .badge", "preparing")
	b.click(".job button", "Cancel")
	b.sees(".card .badge", "not proven")
	b.screenshot("unproven")
	berthtest.Must(t, os.Remove(filepath.Join(ws.Path(), "hang")))
	b.act("Check again", "is ready")
}

func TestARemovalSaysWhatIsKeptOnlyForATime(t *testing.T) {
	b, s := newTab(t), newSite(t)
	gittest.Commit(t, s.repo, "Add a package", map[string]string{".gitignore": "node_modules\n", "package.json": "{}"})
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "mkdir node_modules; echo patched > node_modules/x")
	b.open(s.url + "#/" + ws.ID())
	b.act("Remove…", "Kept only until")
	b.sees(".job", "node_modules")
}

func TestAnAgentWhoseScreenHasGoneLeadsToItsOutput(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.withAgent()
	s.restartServer(t)
	b.open(s.url + "#/" + ws.ID())
	b.sees(".card .badge", "exited")
	// Only a crash loses the screen, and this server cannot have one.
	b.eval(`((real) => window.fetch = (url, options) => !url.includes("/screen") ? real(url, options)
		: Response.json({error: {code: "not_found", message: "it was lost"}}, {status: 404}))(fetch.bind(window))`)
	b.click("#tabs a", "terminal")
	b.click("#content a", "See its output")
	b.sees(".output", "started")
}

package berth_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/pgtest"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/postgres"
	"github.com/berth/berth/store/sqlite"
)

func TestActivityAndNoticesAreAlikeInBothDatabases(t *testing.T) {
	for name, open := range map[string]func(*testing.T) (store.Store, error){
		"sqlite": func(t *testing.T) (store.Store, error) {
			return sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "berth.db"))
		},
		"postgres": func(t *testing.T) (store.Store, error) { return postgres.Open(t.Context(), pgtest.URL(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			db, err := open(t)
			berthtest.Must(t, err)
			t.Cleanup(func() { db.Close() })
			r := berthtest.Open(t, berth.Options{Home: gittest.Dir(t), Store: db})
			repo := gittest.New(t, map[string]string{"README": "hello\n"})
			for _, name := range []string{"one", "two"} { // an id is taken only in its own workspace
				checkActivityAndNotices(t, r, r.New(repo, name))
			}
		})
	}
}

func checkActivityAndNotices(t *testing.T, r *berthtest.Rig, ws *berth.Workspace) {
	session, err := ws.OpenSession(r.Ctx, berth.SessionOptions{})
	berthtest.Must(t, err)
	defer session.Close(r.Ctx)
	_, err = session.Call(r.Ctx, api.ToolCall{
		ID: "toolu_1", Tool: "Bash", Arguments: json.RawMessage(`{"command": "sleep 600", "run_in_background": true}`),
	})
	berthtest.Must(t, err)

	var racing errgroup.Group
	racing.Go(func() error { return ws.Stop(r.Ctx) })
	for range 8 {
		racing.Go(func() error {
			return session.Publish(r.Ctx, api.Activity{ID: "é'1", Name: "deploy", Status: api.ActivityStarted})
		})
	}
	berthtest.Must(t, racing.Wait())
	if stored := activity(r, ws); len(stored) != 1 || stored[0].Attrs["id"] != "é'1" {
		t.Errorf("the log has %+v", stored)
	}
	var ended []string
	for notice, err := range session.Notices(r.Ctx, api.NoticesRequest{}) {
		berthtest.Must(t, err)
		ended = append(ended, notice.ToolUse+" "+string(notice.Reason))
	}
	if !slices.Equal(ended, []string{"toolu_1 runner_shutdown"}) {
		t.Errorf("the notices are %q", ended)
	}
}

func activity(r *berthtest.Rig, ws *berth.Workspace) (found []api.Event) {
	for e, err := range r.Events(r.Ctx, api.EventsRequest{Workspace: ws.ID()}) {
		berthtest.Must(r.TB, err)
		if e.Type == "workflow.activity" {
			found = append(found, e)
		}
	}
	return found
}

func TestActivityHoldsNoSecret(t *testing.T) {
	const secret = "hunter2-hunter2"
	r := berthtest.New(t, "")
	r.Ctx = berth.WithEnv(t.Context(), append(gittest.Env(), "API_KEY="+secret))
	repo := gittest.New(t, map[string]string{"berth.toml": `secrets = ["API_KEY"]`})
	_, err := r.Trust(r.Ctx, api.TrustRequest{Dir: repo, Grant: api.Access{Secrets: []string{"API_KEY"}}})
	berthtest.Must(t, err)
	ws := r.New(repo, "fix")
	session, err := ws.OpenSession(r.Ctx, berth.SessionOptions{})
	berthtest.Must(t, err)
	defer session.Close(r.Ctx)
	r.Sh(ws, `test -n "$API_KEY"`)

	// A resource publishes with a context of its own, which brings no secrets, also after a stop.
	for _, before := range []func(context.Context) error{func(context.Context) error { return nil }, ws.Stop} {
		_, err = session.Call(r.Ctx, api.ToolCall{Tool: "Glob", Arguments: json.RawMessage(`{"pattern": "*"}`)})
		berthtest.Must(t, err)
		berthtest.Must(t, before(r.Ctx))
		berthtest.Must(t, session.Publish(t.Context(), api.Activity{
			Name: secret, Status: api.ActivityFailed, Message: "the key " + secret + " was refused",
		}))
	}
	stored := activity(r, ws)
	text, err := json.Marshal(stored)
	if err != nil || len(stored) != 2 || strings.Contains(string(text), secret) {
		t.Errorf("the log has %s, %v", text, err)
	}
}

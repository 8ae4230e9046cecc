package workspace_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

func TestOldEventsGoWithoutAGC(t *testing.T) {
	t.Parallel()
	home, tenant := gittest.Dir(t), store.Key{Tenant: "default"}
	db, err := sqlite.Open(t.Context(), filepath.Join(home, "events.db"))
	berthtest.Must(t, err)
	t.Cleanup(func() { db.Close() })
	_, err = db.Apply(t.Context(), store.Batch{Owner: tenant, Events: []api.Event{
		{ID: "old", Time: time.Now().Add(-workspace.KeepEvents - time.Hour)},
		{ID: "recent", Time: time.Now().Add(-workspace.KeepEvents + time.Hour)},
	}})
	berthtest.Must(t, err)

	r := berthtest.Open(t, berth.Options{Home: home, Store: db})
	r.New(gittest.New(t, map[string]string{"README": "hello\n"}), "fix")
	berthtest.Must(t, r.Close()) // it waits for background work
	oldest, err := db.Events(t.Context(), tenant, 0, 1)
	berthtest.Must(t, err)
	if oldest[0].ID != "recent" {
		t.Errorf("the log starts with %+v", oldest[0])
	}
}

func TestHookDecisionsAndTeardownsAreEvents(t *testing.T) {
	t.Parallel()
	r := berthtest.New(t, "")
	ws := r.New(gittest.New(t, map[string]string{"berth.toml": `[data]
clone = "echo loading; echo loaded 3 tables"
skew_check = "echo 2 migrations behind; exit 1"
`}), "fix")
	_, err := ws.Ready(r.Ctx, api.ReadyRequest{})
	berthtest.Must(t, err)
	berthtest.Must(t, ws.Stop(r.Ctx))
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)

	var got []string
	for e, err := range r.Events(r.Ctx, api.EventsRequest{Workspace: ws.ID()}) {
		berthtest.Must(t, err)
		switch e.Type {
		case "workflow.data.decided":
			got = append(got, e.Attrs["hook"]+" "+e.Attrs["decision"]+": "+e.Attrs["message"])
		case "sandbox.teardown":
			got = append(got, e.Attrs["mode"]+" "+e.Attrs["outcome"])
		}
	}
	want := []string{
		"clone passed: loaded 3 tables", "skew_check skew: 2 migrations behind",
		"clone skipped: ", "skew_check skew: 2 migrations behind", "hibernate ok", "destroy ok",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

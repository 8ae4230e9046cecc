package workspace_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

func TestAnArtifactsCredentialsAreNeitherStoredNorShown(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	berthtest.Must(t, ws.Stop(r.Ctx))
	db, err := sqlite.Open(r.Ctx, filepath.Join(r.Home, "berth.db"))
	berthtest.Must(t, err)
	defer db.Close()
	key := store.Key{Tenant: "default", ID: ws.ID()}
	stored := func() store.Record {
		record, err := db.Get(r.Ctx, key)
		berthtest.Must(t, err)
		return record
	}
	for given, want := range map[string]string{
		"https://u:pw@example.com/x":                                     "https://example.com/x",
		"https://token@example.com/a@b?c=d@e":                            "https://example.com/a@b?c=d@e",
		"https://u:p/w#@example.com/x":                                   "https://example.com/x",
		"ssh://git:pw@example.com/x":                                     "ssh://git@example.com/x",
		"https://example.com/x?v=1&X-Amz-Credential=a&X-Amz-Signature=b": "https://example.com/x?v=1",
		"https://example.com/x?sig=a#access_token=b":                     "https://example.com/x",
		"https://example.com/x?tokens=3&key=a/b#L10":                     "https://example.com/x?tokens=3&key=a/b#L10",
		"oci://example.com/image@sha256:00":                              "oci://example.com/image@sha256:00",
		"mailto:someone@example.com":                                     "mailto:someone@example.com",
	} {
		berthtest.Must(t, ws.Attach(r.Ctx, api.Artifact{Name: "log", URI: given}))
		equal(t, given, stored().Artifacts[0].URI, want)
	}

	// Version 0.1 stored them as they came.
	lease, err := db.Acquire(r.Ctx, key, store.Holder{ID: "old", TTL: time.Minute})
	berthtest.Must(t, err)
	old := stored()
	old.Artifacts[0].URI = "https://u:pw@example.com/x"
	_, err = db.Apply(r.Ctx, store.Batch{Owner: key, Token: lease.Token, Record: &old})
	berthtest.Must(t, err)
	berthtest.Must(t, db.Release(r.Ctx, lease))
	equal(t, "an old one", r.Info(ws).Artifacts[0].URI, "https://example.com/x")
}

package access

import (
	"bytes"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

func newStore(t *testing.T) store.Store {
	t.Helper()
	t.Parallel()
	s, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "berth.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestATokenIsStoredHashedAndEndsWhenRevokedOrExpired(t *testing.T) {
	tokens, ctx := Tokens{newStore(t)}, t.Context()
	ci := Identity{Name: "ci", Tenant: "shop", Role: ops.Agent}
	secret, err := tokens.Create(ctx, Token{Identity: ci})
	ci.digest = Digest(secret)
	if who, _ := tokens.Authenticate(ctx, secret); err != nil || who != ci {
		t.Fatalf("got %+v, %v", who, err)
	}
	for _, kind := range []string{byDigest, byName} {
		items, _ := tokens.Store.Items(ctx, store.ItemQuery{Owner: System, Kind: kind})
		if len(items) != 1 || bytes.Contains(append(items[0].Value, items[0].Name...),
			[]byte(secret[len(secretPrefix):])) {
			t.Errorf("stored as %v", items)
		}
	}
	if _, err := tokens.Create(ctx, Token{Identity: ci}); !fault.Is(err, fault.Exists) {
		t.Errorf("a second token of the name: %v", err)
	}
	if err := tokens.Revoke(ctx, "other", "ci"); !fault.Is(err, fault.NotFound) {
		t.Errorf("revoking in another tenant: %v", err)
	}
	if err := tokens.Revoke(ctx, "shop", "ci"); err != nil {
		t.Fatal(err)
	}
	expired, err := tokens.Create(ctx, Token{Identity: ci, Expires: time.Now().Add(-time.Second)})
	if err != nil {
		t.Fatal(err)
	}
	for _, bad := range []string{"", secret, expired, Digest(expired)} {
		if _, err := tokens.Authenticate(ctx, bad); !fault.Is(err, fault.Unauthorized) {
			t.Errorf("%q: %v", bad, err)
		}
	}
	if _, err := tokens.Create(ctx,
		Token{Identity: Identity{Name: "x", Tenant: System.Tenant, Role: ops.Reader}}); !fault.Is(err, fault.Invalid) {
		t.Errorf("a token for berth's own tenant: %v", err)
	}
}

func TestOnlyARegisteredRepositoryHasADirectory(t *testing.T) {
	repos, ctx := Repositories{Store: newStore(t)}, t.Context()
	for _, r := range []Repository{
		{Name: "shop", Path: "/srv/shop"}, {Name: "lib", Path: "/srv/shop/lib"}, {Name: "shop", Path: "/srv/shop"},
	} {
		if err := repos.Add(ctx, "a", r); err != nil {
			t.Fatal(err)
		}
	}
	if err := repos.Add(ctx, "a", Repository{Name: "shop", Path: "/srv/other"}); !fault.Is(err, fault.Exists) {
		t.Errorf("reusing a name: %v", err)
	}
	for ref, want := range map[string]string{
		"shop": "/srv/shop", "/srv/shop/": "/srv/shop", "/srv/shop/src/link": "/srv/shop",
		"/srv/shop/lib/x": "/srv/shop/lib",
		"":                "", ".": "", "/srv": "", "/srv/shop2": "", "/srv/shop/../other": "",
		"https://example.com/shop": "",
	} {
		if got, err := repos.Dir(ctx, "a", ref, false); got != want || fault.Is(err, fault.NotFound) != (want == "") {
			t.Errorf("%q gave %q, %v; want %q", ref, got, err, want)
		}
	}
	if _, err := repos.Dir(ctx, "b", "shop", false); !fault.Is(err, fault.NotFound) {
		t.Errorf("another tenant: %v", err)
	}
}

func TestAURLWithCredentialsOrAHelperIsRefused(t *testing.T) {
	for url, ok := range map[string]bool{
		"https://example.com/a.git": true, "git@example.com:a.git": true, "ssh://git@example.com/a": true,
		"https://me:secret@example.com/a": false, "https://secret@example.com/a": false, "ext::sh -c x": false,
		"--upload-pack=x:y": false,
	} {
		if _, err := NewRepository(t.Context(), "a", url); (err == nil) != ok {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestACloneFollowsItsOriginAndKeepsUnpushedMerges(t *testing.T) {
	repos := Repositories{Store: newStore(t), Clones: gittest.Dir(t)}
	var notes []string
	ctx := caller.WithProgress(caller.WithEnv(t.Context(), gittest.Env()), func(p api.Progress) {
		if p.Kind == api.ProgressNote {
			notes = append(notes, p.Message)
		}
	})
	origin := gittest.New(t, map[string]string{"a": "1"})
	if err := repos.Add(ctx, "a", Repository{Name: "shop", URL: "file://" + origin}); err != nil {
		t.Fatal(err)
	}
	fetch := func(want string) string {
		t.Helper()
		dir, err := repos.Dir(ctx, "a", "file://"+origin+".git", true)
		if err != nil {
			t.Fatal(err)
		}
		if got := gittest.Git(t, dir, "rev-parse", "HEAD"); got != want {
			t.Fatalf("the clone is at %s, want %s", got, want)
		}
		return dir
	}
	gittest.Git(t, origin, "branch", "side")
	gittest.Git(t, fetch(gittest.Git(t, origin, "rev-parse", "HEAD")), "rev-parse", "--verify", "origin/side")
	dir := fetch(gittest.Commit(t, origin, "Two", nil))

	merged := gittest.Git(t, dir, "commit-tree", "-p", "HEAD", "-m", "Merged", "HEAD^{tree}")
	gittest.Git(t, dir, "update-ref", "HEAD", merged)
	fetch(merged)
	if len(notes) != 0 {
		t.Errorf("being ahead gave the notes %q", notes)
	}
	gittest.Commit(t, origin, "Three", nil)
	fetch(merged)
	if len(notes) != 1 {
		t.Errorf("diverging gave the notes %q", notes)
	}
}

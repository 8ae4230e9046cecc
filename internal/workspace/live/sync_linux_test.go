package live_test

import (
	"fmt"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestARemoteTreeIsLookedAtAndSynced(t *testing.T) {
	for _, ephemeral := range []bool{false, true} {
		t.Run(fmt.Sprint("ephemeral=", ephemeral), func(t *testing.T) {
			r := openRemote(t, ephemeral, "")
			ws := r.New(r.repo, "fix")
			r.Sh(ws, "echo ours >a; git commit -qam Work; echo staged >s; git add s; echo u >u")
			gittest.Commit(t, r.repo, "Meanwhile", map[string]string{"dir/b": "theirs\n"})
			berthtest.Must(t, ws.Stop(r.Ctx))
			w, err := ws.Status(r.Ctx)
			berthtest.Must(t, err)
			if w.Live || w.Status == nil || w.Changes.Files != 3 || w.Ahead != 1 || w.Behind != 1 {
				t.Fatalf("got %+v, %q", w.Status, w.StatusError)
			}
			_, err = ws.Sync(r.Ctx, api.SyncRequest{})
			berthtest.Must(t, err)
			r.lose(ws)
			r.expect(ws, "{ git log -2 --format=%s; git status --porcelain; cat dir/b; } | xargs | tr -d '\\n'",
				"Work Meanwhile A s ?? u theirs")
		})
	}
}

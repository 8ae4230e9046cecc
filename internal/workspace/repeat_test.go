package workspace_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/local"
)

// stubborn is a provider that fails to destroy a sandbox, once.
type stubborn struct {
	provider.Provider
	failed atomic.Bool
}

func (s *stubborn) Teardown(ctx context.Context, place provider.Place, mode provider.Mode) error {
	err := s.Provider.Teardown(ctx, place, mode)
	if mode == provider.Destroy && !s.failed.Swap(true) {
		return errors.New("not now")
	}
	return err
}

func TestARepeatedRemovalOfSeveralRepositoriesSavesWhatIsStillThere(t *testing.T) {
	t.Parallel()
	home := gittest.Dir(t)
	gittest.Write(t, home, map[string]string{"config.toml": "[checkpoints]\nmax_file_size = \"1KB\"\n"})
	r := berthtest.Open(t, berth.Options{
		Home: home, Providers: []provider.Provider{&stubborn{Provider: local.New(local.Options{})}},
	})
	ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: project(t), Name: "fix", Repos: []string{project(t), project(t)}})
	berthtest.Must(t, err)
	repos := r.Info(ws).Repos
	name := func(i int) string { return filepath.Base(repos[i].Path) }
	r.Sh(ws, "seq 1000 > "+name(1)+"/large")
	berthtest.Must(t, os.RemoveAll(repos[2].Path))
	_, err = ws.Remove(r.Ctx, allow("missing", "dirty"))
	berthtest.Fails(t, err, fault.CleanupUnconfirmed)

	// The second tree goes as if the removal had got that far.
	berthtest.Must(t, os.RemoveAll(repos[1].Path))
	gittest.Write(t, repos[0].Path, map[string]string{"later": "written since\n"})
	remove(r, ws, "dirty")
	revive(r, ws)
	equal(t, "revived", r.Sh(ws, "cat "+name(0)+"/later; tail -1 "+name(1)+"/large"), "written since\n1000")
}

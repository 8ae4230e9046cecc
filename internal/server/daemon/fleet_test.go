package daemon

import (
	"os"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/state/statedir"
)

func TestAReplicaWithAnotherStateDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	ctx := caller.WithEnv(t.Context(), []string{"BERTH_HOME=" + t.TempDir()})
	s, err := OpenStorage(ctx, "")
	must(t, err)
	defer s.Close()
	must(t, s.joinFleet(ctx))
	must(t, s.joinFleet(ctx))

	elsewhere := s
	elsewhere.state = statedir.Dir(t.TempDir())
	mark, err := os.ReadFile(s.state.Join("fleet"))
	must(t, err)
	must(t, os.Rename(s.state.Join("fleet"), elsewhere.state.Join("fleet")))
	for what, replica := range map[string]Storage{
		"an empty directory at the same path": s, "the same directory at another path": elsewhere,
	} {
		if err := replica.joinFleet(ctx); !fault.Is(err, fault.Invalid) {
			t.Errorf("%s: %v", what, err)
		}
	}
	must(t, os.WriteFile(s.state.Join("fleet"), append(mark, '\n'), 0o600))
	must(t, s.joinFleet(ctx))
}

package berth_test

import (
	"runtime"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

func TestOnlyAWorkspaceThatAskedForLandlockStaysThere(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		need.Skip(t, "needs Linux")
	}
	r := berthtest.New(t, "sandbox.require = 'landlock'\n")
	repo := gittest.New(t, map[string]string{"a": "a\n"})
	asked, err := r.Create(r.Ctx, api.CreateRequest{Name: "asked", Dir: repo, Sandbox: "landlock"})
	if fault.Is(err, fault.SandboxUnavailable) {
		need.Skip(t, "%v", err)
	}
	berthtest.Must(t, err)
	unasked := r.New(repo, "unasked")
	r.Sh(unasked, "git commit -q --allow-empty -m kept; echo draft > a")
	berthtest.Must(t, asked.Stop(r.Ctx))
	berthtest.Must(t, unasked.Stop(r.Ctx))

	gittest.Write(t, r.Home, map[string]string{"config.toml": ""})
	got := r.Sh(unasked, "git log -1 --format=%s; cat a; touch \"$(git rev-parse --git-path hooks)/x\"")
	if level := r.Info(unasked).Sandbox; got != "kept\ndraft" || level != "namespaces" {
		t.Errorf("at %s, it has %q", level, got)
	}
	r.Sh(asked, "true")
	if level := r.Info(asked).Sandbox; level != "landlock" {
		t.Errorf("the one that asked for landlock has %s", level)
	}
}

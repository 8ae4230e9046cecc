package readiness_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/local"
)

// engine is the local provider, with sidecars that end when a test says so.
type engine struct {
	provider.Provider
	ended atomic.Bool
}

func (e *engine) Capabilities() provider.Capabilities {
	can := e.Provider.Capabilities()
	can.Images = true
	return can
}

func (e *engine) Provision(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	spec.Image, spec.Sidecars = "", nil
	instance, err := e.Provider.Provision(ctx, spec)
	e.ended.Store(false)
	instance.Sidecar = func(context.Context, string) (provider.SidecarState, error) {
		return provider.SidecarState{Ended: e.ended.Load(), ExitCode: 137, Output: "out of memory\n"}, nil
	}
	return instance, err
}

func TestASidecarThatEndsAfterTheProofBreaksItsWorkspace(t *testing.T) {
	t.Parallel()
	e := &engine{Provider: local.New(local.Options{})}
	w := &world{
		t: t, Rig: berthtest.Open(t, berth.Options{Home: gittest.Dir(t), Providers: []provider.Provider{e}}),
		repo: gittest.New(t, map[string]string{"berth.toml": "[[service]]\nname = 'db'\nimage = 'postgres:16'\n"}),
	}
	ws := w.makeReady("fix")
	e.ended.Store(true)
	w.eventually("it has a problem", func() bool { return w.Info(ws).Problem != nil })
	info := w.Info(ws)
	equal(t, "ready", info.Ready, false)
	equal(t, "the service", info.Services[0].State, api.ServiceFailed)
	contains(t, info.Problem.Hint, "berth stop fix && berth ready fix")
	step := w.ready(ws, api.ReadyRequest{}).Steps[0]
	contains(t, step.Output+step.Hint, "out of memory", "berth stop fix && berth ready fix")

	berthtest.Must(t, ws.Stop(w.Ctx))
	w.ready(ws, api.ReadyRequest{})
	w.mustBeReady(ws)
}

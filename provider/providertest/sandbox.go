package providertest

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/provider"
)

// sandbox is a workspace as a provider sees it. It is destroyed with the test.
type sandbox struct {
	t *testing.T
	provider.Provider
	spec provider.Spec
}

func newSandbox(t *testing.T, c Config) *sandbox {
	dir := gittest.Dir(t)
	p := &sandbox{t: t, Provider: c.Provider, spec: provider.Spec{
		Place: provider.Place{
			Installation: statedir.NewID(), Tenant: "a", Workspace: statedir.NewID(), Fence: 5, Dir: dir,
		},
		Root: filepath.Join(dir, "work"), Home: filepath.Join(dir, "home"), Temp: filepath.Join(dir, "tmp"),
		HostEnv: []string{"PATH=/usr/bin:/bin"},
	}}
	if c.Provider.Capabilities().Images {
		p.spec.Image = c.BareImage
	}
	for _, dir := range []string{p.spec.Root, p.spec.Home, p.spec.Temp} {
		must(t, os.Mkdir(dir, 0o700))
	}
	t.Cleanup(func() { must(t, p.Teardown(context.WithoutCancel(t.Context()), p.spec.Place, provider.Destroy)) })
	return p
}

func (p *sandbox) tearDown(mode provider.Mode) {
	p.t.Helper()
	must(p.t, p.Teardown(p.t.Context(), p.spec.Place, mode))
}

// guest is the running guest of a sandbox.
type guest struct {
	t *testing.T
	provider.Instance
	*wire.Client
}

func (p *sandbox) start() *guest {
	p.t.Helper()
	// The guest must outlive the context of its start.
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	instance := got(p.Provision(ctx, p.spec))(p.t)
	g := &guest{p.t, instance, got(wire.NewClient(instance.Stream))(p.t)}
	p.t.Cleanup(func() { _ = g.Close() })
	return g
}

func (g *guest) claims(guarantee provider.Guarantee) bool {
	return !slices.Contains(g.Lacks, guarantee)
}

// try runs a script, and returns all that it printed and whether it succeeded.
func (g *guest) try(script string, args ...string) (output string, ok bool) {
	g.t.Helper()
	var stdout strings.Builder
	result := got(wire.Run(g.t.Context(), g.Client, wire.Command{
		Argv: append([]string{"sh", "-ec", script, "sh"}, args...), Env: g.Env, Stdout: &stdout,
	}))(g.t)
	return strings.TrimSpace(stdout.String() + string(result.Stderr)), result.ExitCode == 0
}

func (g *guest) sh(script string, args ...string) string {
	g.t.Helper()
	output, ok := g.try(script, args...)
	if !ok {
		g.t.Fatalf("%s\nfailed: %s", script, output)
	}
	return output
}

func (g *guest) ended() bool {
	select {
	case <-g.Done():
		return true
	default:
		return false
	}
}

// tick leaves a process that keeps making the file alive.
func (g *guest) tick() {
	g.t.Helper()
	argv := []string{"sh", "-c", "while :; do : >alive; sleep 0.05; done"}
	got(g.Start(g.t.Context(), wire.StartRequest{Argv: argv, Env: g.Env}))(g.t)
	eventually(g.t, "the process runs", func() bool { _, ok := g.try("test -e alive"); return ok })
}

// ticks reports whether a process of [guest.tick] still runs.
func (g *guest) ticks() bool {
	g.t.Helper()
	_, ok := g.try("rm -f alive; sleep 0.3; test -e alive")
	return ok
}

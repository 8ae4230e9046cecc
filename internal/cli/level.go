package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/machine"
	"github.com/berth/berth/provider"
)

// landlockRisks is what someone who accepts that level has to know.
const landlockRisks = `The landlock sandbox needs no namespaces. It hides your home and keeps writes
inside the workspace, but code that is hostile can still get your own git or
editor to run a program when you open the workspace's tree. It also shares
ports, terminals and /dev/shm with you.`

// withSandbox makes a request that starts a sandbox on a kind of provider, "" being the
// configured one. Where this machine refuses the full sandbox and there is a
// person to ask, it offers the ways out, and repeats the request after one.
func (a *app) withSandbox(
	ctx context.Context, kind string, request func(*client.Client) (*client.Workspace, error),
) (*client.Workspace, error) {
	c, err := a.client(ctx)
	if err != nil {
		return nil, err
	}
	ws, refusal := request(c)
	if !fault.Is(refusal, fault.SandboxUnavailable) || !a.interactive() || !a.runsLocally(kind) {
		return ws, refusal
	}
	settled, err := a.offerSandbox(ctx)
	if !settled || err != nil {
		return nil, cmp.Or(err, refusal)
	}
	c, err = a.client(ctx) // the daemon may have been replaced
	if err != nil {
		return nil, err
	}
	return request(c)
}

func (a *app) runsLocally(kind string) bool {
	home, err := config.Locate(a.env)
	if err != nil || a.remote() {
		return false
	}
	cfg, err := config.Watch(home.ConfigFile).Current()
	return err == nil && cmp.Or(kind, cfg.Provider) == provider.Local
}

// offerSandbox reports whether the user has taken a way out. Either one lasts,
// so the question does not come again.
func (a *app) offerSandbox(ctx context.Context) (settled bool, err error) {
	d, err := a.diagnose(ctx)
	if err != nil || d.Sandbox != "" {
		return false, err
	}
	intro := "This machine does not let berth start its full sandbox.\n\n"
	if len(d.Fixes) > 0 {
		host := machine.This()
		fixes := host.Fixes()
		agreed, err := a.confirm(ctx, intro+describeFixes(host, fixes)+"Enable the full sandbox?")
		if err != nil {
			return false, err
		}
		if agreed {
			return true, a.applyFixes(ctx, host, fixes)
		}
		intro = "\n"
	}
	if d.Fallback == "" {
		return false, nil
	}
	agreed, err := a.confirm(ctx, intro+landlockRisks+"\n\nUse it whenever the full sandbox cannot start?")
	if !agreed || err != nil {
		return false, err
	}
	return true, a.acceptFallback(d.Fallback)
}

func describeFixes(host machine.Machine, fixes []api.Fix) string {
	var text strings.Builder
	for _, fix := range fixes {
		fmt.Fprintln(&text, fix.Reason)
		for _, command := range fix.Commands {
			text.WriteString("\n ")
			if !host.Root {
				text.WriteString(" sudo")
			}
			for _, word := range command.Argv {
				text.WriteString(" " + shellword.Quote(word))
			}
			if command.Input != "" {
				text.WriteString(", with this input:")
			}
			text.WriteString("\n")
			for line := range strings.Lines(command.Input) {
				text.WriteString("    | " + line)
			}
		}
		text.WriteString("\n")
	}
	return text.String()
}

// applyFixes also replaces a daemon that they have not helped, since a process
// gets its AppArmor profile when it starts.
func (a *app) applyFixes(ctx context.Context, host machine.Machine, fixes []api.Fix) error {
	if err := host.Apply(ctx, a.env, fixes); err != nil {
		return err
	}
	d, err := a.diagnose(ctx)
	if err != nil || len(d.Fixes) == 0 {
		return err
	}
	launcher, err := a.launcher()
	if err != nil {
		return err
	}
	status, err := launcher.Dir.Status(ctx)
	if err != nil {
		return err
	}
	if len(status.Busy) > 0 {
		a.note("the daemon must restart for this to apply; when the processes of %s may end, run: berth daemon stop",
			strings.Join(status.Busy, ", "))
		return nil
	}
	a.connected = nil
	_, err = launcher.Dir.Stop(ctx)
	return err
}

func (a *app) acceptFallback(level string) error {
	home, err := config.Locate(a.env)
	if err != nil {
		return err
	}
	if err := config.SetFallback(home.ConfigFile, level); err != nil {
		return err
	}
	a.note("berth falls back to %s from now on; to withdraw that, remove sandbox.fallback from %s",
		level, home.ConfigFile)
	return nil
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/machine"
	"github.com/berth/berth/provider"
)

func (a *app) doctorCommand() *cobra.Command {
	var fix, yes bool
	var accept string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show what the sandbox enforces here, and how to get the rest",
		Long: `Start a real sandbox, and show its level and each guarantee held or lacking.
Check git, and the repository that you stand in. Exit with 1 if no local
workspace can be made.

Where the system restricts user namespaces, as Ubuntu does, --fix shows the
commands that lift the restriction, asks, and runs them through sudo.`,
		Example: "berth doctor\nberth doctor --fix\nberth doctor --accept landlock",
	}
	a.command(cmd, func(ctx context.Context, _ []string) (err error) {
		switch accepts := cmd.Flags().Changed("accept"); {
		case accepts && accept != config.FallbackLevel:
			err = usage(cmd, "the level to accept is %s, not %q", config.FallbackLevel, accept)
		case (accepts || fix) && a.remote():
			err = fault.New(fault.Invalid,
				"that changes this machine, and BERTH_SERVER names another; nothing was changed").
				WithHint("run the command on the server, with BERTH_SERVER unset")
		case accepts:
			a.note("%s", strings.ReplaceAll(landlockRisks, "\n", " "))
			err = a.acceptFallback(accept)
		case fix:
			err = a.fixMachine(ctx, yes)
		}
		if err != nil {
			return err
		}
		return a.runDoctor(ctx)
	})
	flags := cmd.Flags()
	flags.BoolVar(&fix, "fix", false, "change this machine so that the full sandbox starts")
	flags.BoolVarP(&yes, "yes", "y", false, "with --fix, do not ask")
	flags.StringVar(&accept, "accept", "", "from now on, fall back to the weaker `LEVEL` landlock")
	cmd.MarkFlagsMutuallyExclusive("fix", "accept")
	return cmd
}

// fixMachine works out the commands itself, so that root runs none that came
// over a socket.
func (a *app) fixMachine(ctx context.Context, yes bool) error {
	d, err := a.diagnose(ctx)
	if err != nil {
		return err
	}
	if len(d.Fixes) == 0 {
		a.note("there is nothing that --fix can change")
		return nil
	}
	host := machine.This()
	fixes := host.Fixes()
	plan := describeFixes(host, fixes)
	if !yes && a.interactive() {
		yes, err = a.confirm(ctx, plan+"Enable the full sandbox?")
	} else {
		a.show(plan)
	}
	if err != nil {
		return err
	}
	if !yes {
		return fault.New(fault.SandboxUnavailable, "the full sandbox was not enabled; nothing was changed").
			WithHint("to run those commands: berth doctor --fix --yes")
	}
	return a.applyFixes(ctx, host, fixes)
}

func (a *app) diagnose(ctx context.Context) (api.Diagnosis, error) {
	c, err := a.client(ctx)
	if err != nil {
		return api.Diagnosis{}, err
	}
	req := api.DoctorRequest{Sandbox: a.sandboxLevel()}
	if !a.remote() {
		req.Dir, err = a.dir()
		if err != nil {
			return api.Diagnosis{}, err
		}
	}
	return c.Doctor(ctx, req)
}

func (a *app) runDoctor(ctx context.Context) error {
	d, err := a.diagnose(ctx)
	if err != nil {
		return err
	}
	err = a.print(d, func(w io.Writer) {
		writeFindings(w, d.Checks, "ok", "warning")
		fmt.Fprintln(w)
		writeFindings(w, d.Guarantees, "held", "lacking")
	})
	if err == nil && !d.Usable {
		return exitStatus(1)
	}
	return err
}

// writeFindings gives a remedy once, after the last of the findings that share it.
func writeFindings(w io.Writer, findings []api.Finding, good, bad string) {
	for i, f := range findings {
		verdict := bad
		if f.OK {
			verdict = good
		}
		fmt.Fprintf(w, "%-8s %-16s %s\n", verdict, f.Name, oneLine(f.Detail))
		if f.Remedy != "" && (i+1 == len(findings) || findings[i+1].Remedy != f.Remedy) {
			fmt.Fprintf(w, "%-8s %s\n", "  fix:", f.Remedy)
		}
	}
}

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

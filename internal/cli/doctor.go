package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/machine"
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

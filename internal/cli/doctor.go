package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
)

func (a *app) doctorCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use:   "doctor",
		Short: "Show what the sandbox enforces here, and how to get the rest",
		Long: `Start a real sandbox, and show its level and each guarantee held or lacking.
Check git, and the repository that you stand in. Exit with 1 if no local
workspace can be made.`,
		Example: "berth doctor\nBERTH_SANDBOX=landlock berth doctor",
	}, a.runDoctor)
}

func (a *app) runDoctor(ctx context.Context, _ []string) error {
	c, err := a.client(ctx)
	if err != nil {
		return err
	}
	req := api.DoctorRequest{Sandbox: strings.TrimSpace(a.env.Get("BERTH_SANDBOX"))}
	if !a.remote() {
		if req.Dir, err = a.dir(); err != nil {
			return err
		}
	}
	d, err := c.Doctor(ctx, req)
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

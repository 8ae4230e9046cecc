package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/explain"
)

func (a *app) readyCommand() *cobra.Command {
	var req api.ReadyRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "ready [NAME]",
		Short: "Prove again that a workspace is ready",
		Long: `Run the workspace's contract again: set-up whose inputs have changed, services,
migration and checks. Its data is kept. The exit code is 4 if it is not ready.

The contract is the berth.toml that your checkout had when the workspace was
made. After editing that file in your checkout, use --reload.`,
		Example: "berth ready fix\nberth ready fix --reload\nberth ready fix --reset",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		result, err := ws.Ready(ctx, req)
		if err != nil {
			return err
		}
		w, err := ws.Info(ctx)
		if err != nil {
			return err
		}
		a.noteWithheld(w)
		w.Ready, w.Readiness = result.Outcome == api.OutcomeReady, &result
		err = a.print(result, func(out io.Writer) {
			fmt.Fprintf(out, "%s is %s\n", w.Name, condition(w))
			describeContract(out, w)
		})
		return cmp.Or(err, explain.NotReady(w))
	})
	flags := cmd.Flags()
	flags.BoolVar(&req.Reload, "reload", false, "first take the berth.toml that your checkout has now")
	flags.BoolVar(&req.Fresh, "fresh", false, "run every set-up step, without the cache")
	flags.BoolVar(&req.Reset, "reset", false, "throw the workspace's data away and load it again")
	return cmd
}

func (a *app) noteWithheld(w api.Workspace) {
	if withheld := explain.Access(w.Withheld); withheld != "" {
		a.note("withheld until you run berth trust: %s", withheld)
	}
}

// describeContract adds to a description what the contract has brought about.
func describeContract(out io.Writer, w api.Workspace) {
	for _, s := range w.Services {
		about := fmt.Sprintf("%s is %s", s.Name, s.State)
		if s.Port != 0 {
			about += fmt.Sprintf(", on port %d inside", s.Port)
		}
		if s.URL != "" {
			about += " and at " + s.URL
		}
		field(out, "service", "%s", about)
	}
	if proof := w.Readiness; proof != nil && len(proof.Steps) > 0 && w.State != api.Closed {
		passed := 0
		for _, step := range proof.Steps {
			if step.ExitCode == 0 {
				passed++
			}
		}
		field(out, "proof", "%d of %d steps passed at %s, %s ago",
			passed, len(proof.Steps), short(proof.Commit), age(proof.Time))
	}
}

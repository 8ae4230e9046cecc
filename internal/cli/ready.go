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
		if s.Address != "" {
			about += " and at " + s.Address
		}
		field(out, "service", "%s", about)
		if s.URL != "" && s.URL != "http://"+s.Address {
			field(out, "url", "%s", s.URL)
		}
	}
	for _, p := range w.Ports {
		if p.Service == "" {
			field(out, "port", "%s", strings.TrimSuffix(fmt.Sprintf("%d, at %s", p.Port, p.URL), ", at "))
		}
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

func (a *app) validateCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:   "validate [NAME]",
		Short: "Run the repository's validation on a workspace's work",
		Long: `Run every validate command of berth.toml in the workspace, after the reset hook
if reset_between_rounds is set. berth merge does the same first.`,
		Example: "berth validate fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		result, err := ws.Validate(ctx)
		switch {
		case err != nil:
			return err
		case len(result.Steps) == 0:
			return a.printf(result, "nothing to run: the workspace's contract has no validate commands")
		case result.Outcome == api.OutcomeReady:
			return a.printf(result, "validation passed")
		}
		if a.json {
			if err := a.printJSON(result); err != nil {
				return err
			}
		}
		why, details := explain.Failure(result)
		a.progress.stop()
		a.fail(fault.New(fault.NotReady, "validation failed: %s", why).
			WithHint("%s", strings.TrimSpace(details)), false)
		return exitStatus(1)
	})
}

func (a *app) verifyCommand() *cobra.Command {
	var heads []string
	req := api.VerifyRequest{Heads: map[string]string{}}
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "verify [NAME]",
		Short: "Check that a workspace is still what its record says",
		Long: `Check that each tree is there, known to git, on its branch, and in the
repository that was recorded. Look for missing git objects, and put back those
that berth or the sandbox still has.`,
		Example: `berth verify fix
berth verify fix --head "$(git rev-parse berth/fix)"`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		for _, head := range heads {
			repo, commit, named := strings.Cut(head, "=")
			if !named {
				repo, commit = "", head
			}
			req.Heads[repo] = commit
		}
		if err := ws.Verify(ctx, req); err != nil {
			return err
		}
		w, err := ws.Info(ctx)
		if err != nil {
			return err
		}
		return a.printf(w, "%s matches its record", w.Name)
	})
	cmd.Flags().StringArrayVar(&heads, "head", nil, "demand exactly `[REPO=]COMMIT`; may be repeated")
	cmd.Flags().BoolVar(&req.Accept, "accept", false, "record a changed remote as the right one")
	return cmd
}

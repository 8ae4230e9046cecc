package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/explain"
)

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

package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/cli/scaffold"
)

func (a *app) initCommand() *cobra.Command {
	var show, force bool
	cmd := a.command(&cobra.Command{
		Use:   "init",
		Short: "Write a berth.toml from the repository's lock files",
		Long: `Write a first berth.toml, which says what makes a workspace ready. It is drawn
from the lock files of Go, npm, pnpm, yarn, uv, pip and Cargo, or from
devcontainer.json, and names the registries that your own settings do.`,
		Example: "berth init\nberth init --print",
	}, func(ctx context.Context, _ []string) error {
		// The checkout is this machine's, also beside a remote server.
		dir, err := filepath.Abs(a.chdir)
		if err != nil {
			return err
		}
		draft, err := scaffold.New(ctx, dir)
		if err != nil {
			return err
		}
		a.notes(draft.Notes)
		if show {
			return a.printf(draft, "%s", strings.TrimSpace(draft.Text))
		}
		already, err := draft.Write(force)
		if err != nil {
			return err
		}
		return a.print(draft, func(out io.Writer) {
			switch {
			case already:
				fmt.Fprintf(out, "%s is already written\n", oneLine(draft.Path))
			case len(draft.Sources) == 0:
				fmt.Fprintf(out, "wrote %s as an outline to fill in: there is no lock file or devcontainer.json\n",
					oneLine(draft.Path))
			default:
				fmt.Fprintf(out, "wrote %s from %s\n", oneLine(draft.Path), oneLine(few(draft.Sources)))
			}
			if asks := explain.Access(draft.Contract.Asks()); asks != "" {
				fmt.Fprintf(out, "  grant %s:  berth trust\n", oneLine(asks))
			}
			fmt.Fprintln(out, "  try it:  berth new NAME")
		})
	})
	cmd.Flags().BoolVar(&show, "print", false, "print the contract instead of writing it")
	cmd.Flags().BoolVar(&force, "force", false, "replace a berth.toml that is there")
	cmd.MarkFlagsMutuallyExclusive("print", "force")
	return cmd
}

package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/config/infer"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/statedir"
)

func (a *app) initCommand() *cobra.Command {
	var show, force bool
	cmd := a.command(&cobra.Command{
		Use:   "init",
		Short: "Write a berth.toml from the repository's lock files",
		Long: `Write a first berth.toml, which says what makes a workspace ready. It is drawn
from the lock files and manifests of npm, pnpm, Yarn, Bun, uv, pip, Poetry, Go,
Cargo, Maven, Gradle and Bundler, or from devcontainer.json. It names the
registries that those files, your settings and your tools do.`,
		Example: "berth init\nberth init --print",
	}, func(ctx context.Context, _ []string) error {
		// The checkout is this machine's, also beside a remote server.
		dir, err := filepath.Abs(a.chdir)
		if err != nil {
			return err
		}
		workspaces := statedir.Holding(filepath.SplitList(a.env.Get("PATH")))
		draft, err := draftContract(caller.Outside(ctx, workspaces...), dir)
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
				fmt.Fprintf(out, "wrote %s as an outline to fill in: there is no manifest or devcontainer.json\n",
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

// draftContract drafts the contract of the checkout that contains dir.
func draftContract(ctx context.Context, dir string) (infer.Draft, error) {
	repo, err := git.Discover(ctx, dir)
	if err != nil {
		return infer.Draft{}, err
	}
	if repo.Root == "" || repo.Sandboxed() {
		return infer.Draft{}, fault.New(fault.Invalid, "%s is not a checkout of yours, so no contract is read from it",
			dir).
			WithHint("run berth init in the checkout that you make workspaces from")
	}
	return infer.Shared(ctx, infer.Checkout{Root: repo.Root, GitDir: repo.GitDir, Git: repo.Git()})
}

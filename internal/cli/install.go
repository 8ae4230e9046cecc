package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/cli/install"
)

func (a *app) installCommand() *cobra.Command {
	var (
		req  install.Request
		show bool
	)
	cmd := a.command(&cobra.Command{
		Use:   "install CLIENT",
		Short: "Register berth in this project's settings for an agent",
		Long: `Register berth's MCP server for this project with claude, codex, gemini, cursor
or opencode. Claude Code also gets hooks that make each of its worktrees a berth
workspace. Everything else in the files stays as it is, and repeating the
command changes nothing.

The agent itself stays outside the sandbox; berth run puts it inside.`,
		Example: `berth install claude
berth install codex --print
berth install cursor --remove`,
		ValidArgsFunction: oneOf(install.Clients()...),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if strings.TrimSpace(req.Program) == "" {
				return usage(cmd, "--command is empty")
			}
			return nil
		},
	}, func(ctx context.Context, args []string) (err error) {
		// The settings are this machine's, whichever server has the workspaces.
		req.Dir, err = filepath.Abs(a.chdir)
		if err != nil {
			return err
		}
		req.Client = args[0]
		plan, err := install.Prepare(ctx, req)
		if err == nil && !show {
			err = plan.Apply()
		}
		if err != nil {
			return err
		}
		if !req.Remove && req.Program == "berth" && !a.onPath("berth") {
			plan.Notes = append(plan.Notes, "berth is not on your PATH, where the settings expect it; "+
				"put it there, or remove them and install with --command")
		}
		err = a.print(plan, func(w io.Writer) { describeInstall(w, plan, req.Remove, show) })
		a.notes(plan.Notes)
		return err
	})
	flags := cmd.Flags()
	flags.BoolVar(&show, "print", false, "print the files as they would be, and change nothing")
	flags.BoolVar(&req.Remove, "remove", false, "take berth out of the settings again")
	flags.StringVar(&req.Program, "command", "berth", "have the agent start berth as `PROGRAM`")
	return cmd
}

func (a *app) onPath(program string) bool {
	return slices.ContainsFunc(filepath.SplitList(a.env.Get("PATH")), func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, program))
		return err == nil
	})
}

func describeInstall(w io.Writer, plan install.Plan, remove, show bool) {
	for _, f := range plan.Files {
		switch {
		case show:
			if len(plan.Files) > 1 {
				fmt.Fprintf(w, "==> %s <==\n", f.Path)
			}
			for line := range strings.Lines(strings.TrimPrefix(f.Content, "\ufeff")) {
				fmt.Fprintln(w, strings.TrimRight(line, "\r\n"))
			}
		case remove && f.Changed:
			fmt.Fprintf(w, "removed %s from %s\n", f.Holds, f.Path)
		case remove:
			fmt.Fprintf(w, "%s has nothing of berth's\n", f.Path)
		case f.Changed:
			fmt.Fprintf(w, "added %s to %s\n", f.Holds, f.Path)
		default:
			fmt.Fprintf(w, "%s already has %s\n", f.Path, f.Holds)
		}
	}
}

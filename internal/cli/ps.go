package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) psCommand() *cobra.Command {
	var all bool
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "ps [NAME]",
		Short: "List a workspace's processes",
		Long: `List what is running, and the background or lost processes that ended lately.
A command that has exited and left others running is lingering.`,
		Example: "berth ps fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		list, err := ws.Processes(ctx)
		if err != nil {
			return err
		}
		list.Processes = slices.DeleteFunc(list.Processes, func(p api.Process) bool {
			return !all && p.State == api.ProcessEnded && !p.Background && p.Reason != api.EndLost
		})
		return a.print(list, func(w io.Writer) {
			var rows [][]string
			for _, p := range list.Processes {
				command := strings.Join(p.Command, " ")
				if len(p.Survivors) > 0 {
					command = strings.Join(p.Survivors, ", ") + " (left by " + command + ")"
				}
				rows = append(rows, []string{p.Handle, processCondition(p), age(p.Started), p.Origin, command})
			}
			if len(rows) == 0 {
				a.note("nothing is running")
				return
			}
			a.table(w, []string{"HANDLE", "STATE", "AGE", "ORIGIN", "COMMAND"}, rows)
		})
	})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include foreground commands that ended lately")
	return cmd
}

func processCondition(p api.Process) string {
	switch {
	case p.State != api.ProcessEnded:
		return string(p.State)
	case p.Reason == api.EndExited && p.ExitCode != nil:
		return fmt.Sprintf("exited %d", *p.ExitCode)
	}
	return strings.ReplaceAll(string(p.Reason), "_", " ")
}

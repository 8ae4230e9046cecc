package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/config"
)

const (
	completeWait = 2 * time.Second
	// offeredSteps is how many of the latest checkpoints are completed.
	offeredSteps = 20
)

func (a *app) completionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the completion script for bash, zsh or fish",
		Long: `Print a script that completes commands, flags, workspaces, checkpoints,
processes, tools and approvals. Load it from your shell's start-up file.`,
		Example: `source <(berth completion bash)
source <(berth completion zsh)
berth completion fish | source`,
		ValidArgsFunction: oneOf("bash", "zsh", "fish"),
	}
	return a.command(cmd, func(_ context.Context, args []string) (err error) {
		var script strings.Builder
		switch args[0] {
		case "bash":
			err = cmd.Root().GenBashCompletionV2(&script, true)
		case "zsh":
			err = cmd.Root().GenZshCompletion(&script)
		case "fish":
			err = cmd.Root().GenFishCompletion(&script, true)
		default:
			err = usage(cmd, "the shell %q is not bash, zsh or fish", args[0])
		}
		if err != nil {
			return err
		}
		return a.print(map[string]string{"script": script.String()}, func(w io.Writer) { fmt.Fprint(w, &script) })
	})
}

// oneOf completes with fixed words.
func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// completing completes with what offer gets from the server. It has
// nowhere to report, so a failure only leaves the list empty.
func (a *app) completing(
	cmd *cobra.Command, typed string, offer func(context.Context) []cobra.Completion,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completeWait)
	defer cancel()
	a.preflight = func(context.Context) error { // pressing Tab creates no state
		home, err := config.Locate(a.env)
		if err == nil {
			_, err = os.Stat(home.State)
		}
		return err
	}
	return starting(typed, offer(ctx)), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func starting(typed string, all []cobra.Completion) []cobra.Completion {
	return slices.DeleteFunc(all, func(c cobra.Completion) bool { return !strings.HasPrefix(c, typed) })
}

// described is a completion with text that an agent may have written.
func described(value, text string) cobra.Completion {
	return cobra.CompletionWithDesc(oneLine(value), cut(oneLine(text), helpWidth/2))
}

func inUse(w api.Workspace) bool    { return w.State != api.Closed }
func inAnyState(api.Workspace) bool { return true }

// completeNames completes the first argument with the workspaces that suit.
func (a *app) completeNames(suits func(api.Workspace) bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 && parseUse(cmd).tail != "" {
			return nil, cobra.ShellCompDirectiveDefault
		} else if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.completing(cmd, typed, func(ctx context.Context) (names []cobra.Completion) {
			dir, _ := a.dir()
			req := api.ListRequest{Dir: dir, Closed: true}
			c, err := a.client(ctx)
			for more := err == nil; more; more = req.Cursor != "" {
				page, _ := c.List(ctx, req)
				for _, w := range page.Workspaces {
					if suits(w) && !slices.Contains(names, w.Name) {
						names = append(names, w.Name)
					}
				}
				req.Cursor = page.NextCursor
			}
			return names
		})
	}
}

// completeInWorkspace completes NAME, and the arguments after it by the words
// that cmd.Use has for them. Inside a workspace those can also come first.
func (a *app) completeInWorkspace(
	cmd *cobra.Command, args []string, typed string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	names, directive := a.completeNames(inUse)(cmd, args, typed)
	name, words := "", strings.Fields(cmd.Use)[2:]
	if len(args) > 0 {
		name, words = args[0], words[min(len(args)-1, len(words)):]
	}
	if len(words) == 0 || parseUse(cmd).tail != "" {
		return names, directive
	}
	return a.completing(cmd, typed, func(ctx context.Context) []cobra.Completion {
		ws, err := a.find(ctx, name)
		if err != nil {
			return names
		}
		return append(a.valuesOf(ctx, ws, strings.Trim(words[0], "[]")), names...)
	})
}

func (a *app) valuesOf(ctx context.Context, ws *client.Workspace, word string) (values []cobra.Completion) {
	switch {
	case word == "ID" || word == "FROM" || word == "TO":
		log, _ := ws.Log(ctx, api.LogRequest{Limit: offeredSteps})
		for _, c := range slices.Backward(log.Checkpoints) {
			values = append(values, described(c.ID, c.Label))
		}
	case word == "HANDLE" && ws.Seen().Live: // pressing Tab wakes nothing
		list, _ := ws.Processes(ctx)
		for _, p := range slices.Backward(list.Processes) {
			if p.State != api.ProcessEnded || p.Background {
				values = append(values, described(p.Handle, strings.Join(p.Command, " ")))
			}
		}
	case word == "TOOL":
		list, _ := a.connected.Tools(ctx, api.ToolsRequest{})
		for _, tool := range list.Tools {
			values = append(values, tool.Name)
		}
	}
	return values
}

// completeApprovals completes the open questions, and the saved rules if asked.
func (a *app) completeApprovals(rules bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return a.completing(cmd, typed, func(ctx context.Context) (ids []cobra.Completion) {
			c, err := a.client(ctx)
			if err != nil || len(args) > 0 {
				return nil
			}
			list, _ := c.Approvals(ctx)
			for _, open := range list.Approvals {
				ids = append(ids, described(open.ID, open.Name+": "+strings.Join(open.Needs, ", ")))
			}
			for _, saved := range list.Rules {
				if rules {
					ids = append(ids, described(saved.ID, saved.Rule))
				}
			}
			return ids
		})
	}
}

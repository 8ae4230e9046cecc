package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) approvalsCommand() *cobra.Command {
	return a.clientCommand(&cobra.Command{
		Use:     "approvals",
		Short:   "List the tool calls that wait for you, and the saved rules",
		Example: "berth approvals",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		list, err := c.Approvals(ctx)
		if err != nil {
			return err
		}
		return a.print(list, func(w io.Writer) {
			if len(list.Approvals) == 0 {
				fmt.Fprintln(w, "nothing waits for approval")
			}
			for _, open := range list.Approvals {
				fmt.Fprintf(w, "%s  %s in %s\n", open.ID, open.Tool, open.Name)
				labelled(w, "repo", []string{open.Repo})
				labelled(w, "wants to", open.Needs)
				labelled(w, "because", open.Reasons)
				labelled(w, "--always", open.Always)
			}
			if len(list.Rules) > 0 {
				fmt.Fprintln(w, "\nsaved rules (berth deny ID withdraws one):")
			}
			for _, saved := range list.Rules {
				fmt.Fprintf(w, "%s  %s  in %s\n", saved.ID, oneLine(saved.Rule), oneLine(saved.Repo))
			}
		})
	})
}

func labelled(w io.Writer, label string, lines []string) {
	for _, line := range lines {
		fmt.Fprintf(w, "  %-9s %s\n", label, oneLine(line))
		label = ""
	}
}

func (a *app) approveCommand() *cobra.Command {
	var always bool
	cmd := a.clientCommand(&cobra.Command{
		Use:   "approve ID",
		Short: "Allow a tool call that waits for you",
		Long: `Allow the call once: it runs when the agent repeats it, within an hour. With
--always, save the rules that berth approvals shows, for every workspace of the
repository.`,
		Example:           "berth approve 3f9a1c07be\nberth approve 3f9a1c07be --always",
		ValidArgsFunction: a.completeApprovals(false),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		if always {
			return a.answer(ctx, c, args[0], "always", "approved")
		}
		return a.answer(ctx, c, args[0], "once", "approved")
	})
	cmd.Flags().BoolVar(&always, "always", false, "do not ask about the same again")
	return cmd
}

func (a *app) denyCommand() *cobra.Command {
	return a.clientCommand(&cobra.Command{
		Use:               "deny ID",
		Short:             "Refuse a tool call, or withdraw a saved rule",
		Example:           "berth deny 3f9a1c07be",
		ValidArgsFunction: a.completeApprovals(true),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		return a.answer(ctx, c, args[0], "no", "denied")
	})
}

func (a *app) answer(ctx context.Context, c *client.Client, id, answer, done string) error {
	answered, err := c.Answer(ctx, api.AnswerRequest{ID: strings.TrimSpace(id), Answer: answer})
	if err != nil {
		return err
	}
	return a.print(answered, func(w io.Writer) {
		if answered.Tool == "" {
			fmt.Fprintln(w, "withdrew", oneLine(strings.Join(answered.Always, " ")))
			return
		}
		fmt.Fprintf(w, "%s %s in %s\n", done, answered.Tool, answered.Name)
		labelled(w, "to", answered.Needs)
		if answer == "always" {
			labelled(w, "saved", answered.Always)
		}
	})
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) commitCommand() *cobra.Command {
	var (
		req          api.CommitRequest
		paragraphs   []string
		edit, noEdit bool
	)
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "commit [NAME]",
		Short: "Commit all that is uncommitted in a workspace",
		Long: `Commit a workspace's edited and untracked files on its branch. Your hooks run
inside the sandbox, and commits are signed outside it if commit.gpgSign is set.
Without -m, berth writes a message, and on a terminal opens it in your editor.`,
		Example: `berth commit fix
berth commit fix -m "Fix the login"`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) (err error) {
		req.Message = strings.Join(paragraphs, "\n\n")
		if edit || req.Message == "" && !noEdit && !req.DryRun && a.interactive() {
			req.Message, err = a.editMessage(ctx, ws, req.Message)
			if err != nil {
				return err
			}
			edit = true
		}
		commit, err := ws.Commit(ctx, req)
		if err != nil {
			if edit && req.Message != "" {
				a.show("your message was:\n\n" + req.Message + "\n\n")
			}
			return err
		}
		return a.print(commit, func(w io.Writer) { describeCommit(w, commit) })
	})
	flags := cmd.Flags()
	flags.StringArrayVarP(&paragraphs, "message", "m", nil, "use `TEXT` as the message; may be repeated")
	flags.BoolVarP(&edit, "edit", "e", false, "open the message in your editor")
	flags.BoolVar(&noEdit, "no-edit", false, "take berth's message as it is")
	flags.BoolVar(&req.NoVerify, "no-verify", false, "skip the hooks")
	flags.BoolVar(&req.AllowMarkers, "allow-markers", false, "commit lines that look like conflict markers")
	flags.BoolVar(&req.DryRun, "dry-run", false, "only print the message")
	cmd.MarkFlagsMutuallyExclusive("edit", "no-edit")
	return cmd
}

func describeCommit(w io.Writer, commit api.Commit) {
	if commit.Already {
		fmt.Fprintf(w, "%s has nothing to commit\n", commit.Name)
	} else if len(commit.Repos) == 0 {
		fmt.Fprintln(w, commit.Message)
	}
	for _, r := range commit.Repos {
		if r.Subject != "" {
			fmt.Fprintf(w, "committed %s: %s\n", ofRepo(short(r.Head), r.ID, len(commit.Repos)), oneLine(r.Subject))
		}
	}
}

// ofRepo names the repository, if it is one of several.
func ofRepo(what, id string, repos int) string {
	if repos == 1 {
		return what
	}
	return what + " of " + oneLine(id)
}

func (a *app) pushCommand() *cobra.Command {
	var req api.PushRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "push [NAME]",
		Short: "Push a workspace's commits, with your credentials",
		Long: `Push a workspace's commits to the pull request or remote branch that it started
from, or else to its own branch. Git runs outside the sandbox, with your SSH
agent or credential helper, and sets no upstream. The commits are signed first
if commit.gpgSign is set, and your pre-push hook runs inside the sandbox.`,
		Example: `berth push fix
berth push fix --to fix-login
berth push fix --remote fork --force`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		push, err := ws.Push(ctx, req)
		if err != nil {
			return err
		}
		return a.print(push, func(w io.Writer) {
			for _, r := range push.Repos {
				describePush(w, r, len(push.Repos))
			}
		})
	})
	pushFlags(cmd, &req)
	return cmd
}

func pushFlags(cmd *cobra.Command, req *api.PushRequest) {
	flags := cmd.Flags()
	flags.StringVar(&req.Remote, "remote", "", "push to the remote `NAME`")
	flags.StringVar(&req.To, "to", "", "push to the remote's `BRANCH`")
	flags.BoolVarP(&req.Force, "force", "f", false, "replace the branch, unless someone else has pushed")
	flags.BoolVar(&req.NoVerify, "no-verify", false, "skip the pre-push hook")
}

func describePush(w io.Writer, r api.RepoPush, repos int) {
	format := "pushed %s to %s, at %s\n"
	if r.Already {
		format = "%s is already on %s, at %s\n"
	}
	fmt.Fprintf(w, format, ofRepo(r.Branch, r.ID, repos), r.Remote, short(r.Head))
}

func (a *app) prCommand() *cobra.Command {
	var req api.PRRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "pr [NAME]",
		Short: "Push a workspace and open a pull request",
		Long: `Push as berth push does, and open a pull request through your gh or glab, or
else print the link that opens one. The title and body come from the commits.
If the branch has a pull request already, its address is printed.`,
		Example: `berth pr fix
berth pr fix --draft --title "Fix the login" --base release`,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		pr, err := ws.PR(ctx, req)
		if err != nil {
			return err
		}
		return a.print(pr, func(w io.Writer) {
			for _, r := range pr.Repos {
				describePush(w, r.RepoPush, len(pr.Repos))
				lead := map[api.PRState]string{
					api.PROpened: "opened the pull request", api.PRExisting: "the pull request is",
					api.PRUnopened: "open the pull request",
				}[r.State]
				fmt.Fprintf(w, "%s at %s\n", lead, oneLine(cmp.Or(r.URL, r.Remote)))
			}
		})
	})
	pushFlags(cmd, &req.PushRequest)
	flags := cmd.Flags()
	flags.StringVarP(&req.Title, "title", "t", "", "use `TEXT` as the title")
	flags.StringVarP(&req.Body, "body", "b", "", "use `TEXT` as the description")
	flags.StringVar(&req.Base, "base", "", "ask to merge into `BRANCH` instead of the target")
	flags.BoolVarP(&req.Draft, "draft", "d", false, "open it as a draft")
	return cmd
}

// prNumber is a flag that takes 12, #12 or !12.
type prNumber int

func (n *prNumber) Set(text string) error {
	number, err := strconv.Atoi(strings.TrimLeft(strings.TrimSpace(text), "#!"))
	if err != nil || number < 1 {
		return errors.New("give the number of a pull request, such as 12")
	}
	*n = prNumber(number)
	return nil
}

func (n *prNumber) String() string { return strconv.Itoa(int(*n)) }
func (n *prNumber) Type() string   { return "int" }

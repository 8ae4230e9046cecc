package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/explain"
)

type lsOptions struct {
	api.ListRequest
	everywhere, brief, watch bool
}

func (a *app) lsCommand() *cobra.Command {
	var o lsOptions
	cmd := a.command(&cobra.Command{
		Use:        "ls",
		SuggestFor: []string{"list", "status"},
		Short:      "List workspaces",
		Long: `List this repository's workspaces, oldest first; outside a repository, all.
Those whose agent waits for you come first, and then those whose agent is done.

For each it gives the size of the work, committed or not, and the commits ahead
of its target and behind it. WORK says whether that work has landed, or has
passed or failed validation. A column with nothing to say is left out. Below the
table are those agents' last messages, and the files on which workspaces
conflict with each other or the target.`,
		Example: `berth ls
berth ls --watch
berth ls --all --removed`,
	}, func(ctx context.Context, _ []string) error { return a.runLs(ctx, o) })
	flags := cmd.Flags()
	flags.BoolVarP(&o.everywhere, "all", "a", false, "list every repository's workspaces")
	flags.BoolVar(&o.Closed, "removed", false, "include removed workspaces, which can be revived")
	flags.BoolVar(&o.Empty, "empty", false, "list the workspaces that have no repository")
	flags.StringArrayVar(&o.Labels, "label", nil, "list only those with the label `KEY=VALUE`")
	flags.BoolVar(&o.brief, "brief", false, "do not look at the work")
	flags.BoolVarP(&o.watch, "watch", "w", false, "keep the list up to date, until Ctrl-C")
	flags.IntVar(&o.Limit, "limit", 0, "list at most `N`: 100 by default, up to 1,000")
	flags.StringVar(&o.Cursor, "cursor", "", "continue from a previous page's `CURSOR`")
	return cmd
}

// list clears o.Dir if the list is of every repository.
func (a *app) list(ctx context.Context, o *lsOptions) (list api.WorkspaceList, err error) {
	o.Status = !o.brief
	if !o.everywhere && !o.Empty {
		o.Dir, err = a.dir()
		if err != nil {
			return list, err
		}
	}
	c, err := a.client(ctx)
	if err != nil {
		return list, err
	}
	list, err = c.List(ctx, o.ListRequest)
	if noRepository := fault.Is(err, fault.Invalid) || fault.Is(err, fault.NotFound); noRepository && a.chdir == "" {
		o.Dir = ""
		list, err = c.List(ctx, o.ListRequest)
	}
	byNeed(list.Workspaces)
	return list, err
}

func (a *app) runLs(ctx context.Context, o lsOptions) error {
	if o.watch {
		return a.watchLs(ctx, o)
	}
	list, err := a.list(ctx, &o)
	if err != nil {
		return err
	}
	defer func() {
		switch {
		case a.json:
		case len(list.Workspaces) == 0:
			a.note("no workspaces; make one with berth new NAME")
		case list.NextCursor != "":
			a.note("there are more; add --cursor %s", list.NextCursor)
		}
	}()
	return a.print(list, func(w io.Writer) {
		if len(list.Workspaces) > 0 {
			a.listWorkspaces(w, list.Workspaces, o.Dir == "")
		}
	})
}

func (a *app) listWorkspaces(out io.Writer, workspaces []api.Workspace, withRepository bool) {
	rows := [][]string{{"NAME", "REPOSITORY", "STATE", "BRANCH", "SANDBOX", "AGE"}}
	for _, w := range workspaces {
		first := api.Repo{Root: "-", Branch: "-"}
		if len(w.Repos) > 0 {
			first = w.Repos[0]
		}
		repository := filepath.Base(first.Root)
		rows = append(rows, []string{w.Name, repository, condition(w), first.Branch, w.Sandbox, age(w.Created)})
	}
	withStatus(rows, slices.Index(rows[0], "BRANCH")+1, workspaces)
	withAgents(rows, slices.Index(rows[0], "STATE")+1, workspaces)
	if !withRepository {
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 1, 2)
		}
	}
	a.table(out, rows[0], rows[1:])
	listMessages(out, cmp.Or(columns(a.stdout), helpWidth), workspaces)
	listConflicts(out, workspaces)
	for _, w := range workspaces {
		if w.Problem != nil {
			fmt.Fprintf(out, "\n  %s\n", oneLine(w.Problem.Message))
			for line := range strings.SplitSeq(w.Problem.Hint, "\n") {
				fmt.Fprintf(out, "    %s\n", oneLine(line))
			}
		}
	}
}

func (a *app) showCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:     "show [NAME]",
		Short:   "Describe a workspace",
		Example: "berth show fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		w, err := ws.Status(ctx)
		if err != nil {
			return err
		}
		return a.print(w, func(out io.Writer) {
			describe(out, w)
			describeAgent(out, w)
			describeStatus(out, w)
			for _, note := range w.Notes {
				field(out, "note", "%s", note)
			}
			if withheld := explain.Access(w.Withheld); withheld != "" {
				field(out, "withheld", "%s; berth trust grants it", withheld)
			}
			field(out, "id", "%s", w.ID)
			field(out, "created", "%s ago", age(w.Created))
		})
	})
}

// field writes one line of a description.
func field(out io.Writer, name, format string, args ...any) {
	fmt.Fprintf(out, "  %-9s %s\n", name, oneLine(fmt.Sprintf(format, args...)))
}

func describe(out io.Writer, w api.Workspace) {
	fmt.Fprintf(out, "%s is %s\n", w.Name, condition(w))
	if w.Problem != nil {
		field(out, "problem", "%s", w.Problem.Message)
		labelled(out, "", strings.Split(w.Problem.Hint, "\n"))
	}
	if p := w.Preparing; p != nil {
		field(out, "step", "%d of %d, %s", p.Step, p.Steps, p.Message)
	}
	if w.State != api.Closed {
		field(out, "path", "%s", w.Path)
		field(out, "ssh", "%s", w.SSH)
	}
	for _, repo := range w.Repos {
		if len(w.Repos) > 1 {
			field(out, "repo", "%s (%s)", repo.ID, repo.Root)
		}
		branch := cmp.Or(repo.Branch, "none") + ", from " + cmp.Or(short(repo.Base), "no commit")
		if repo.Head != repo.Base {
			branch += ", now at " + short(repo.Head)
		}
		if repo.Target != "" {
			branch += "; merges into " + repo.Target
		}
		field(out, "branch", "%s", branch)
	}
	field(out, "sandbox", "%s, on the %s provider", cmp.Or(w.Sandbox, "not started"), w.Provider)
	if len(w.Lacks) > 0 {
		field(out, "lacks", "%s", strings.Join(w.Lacks, ", "))
	}
	if !w.Owned {
		field(out, "adopted", "berth never deletes this directory")
	}
	if len(w.Carried) > 0 && w.State != api.Closed {
		field(out, "carried", "%s", few(w.Carried))
	}
	describeChoices(out, w)
	describeContract(out, w)
	for _, artifact := range w.Artifacts {
		field(out, "artifact", "%s %s", artifact.Name, artifact.URI)
	}
}

// few lists the first names, and counts the rest.
func few(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// condition sums up a workspace's state and readiness.
func condition(w api.Workspace) string {
	switch {
	case w.State == api.Closed:
		return "removed"
	case w.Problem != nil && (w.State == api.Active || w.State == api.Stopped):
		return "broken"
	case w.Preparing != nil:
		return "preparing"
	case w.State == api.Active && w.Ready:
		return "ready"
	case w.State == api.Active:
		return "not ready"
	default:
		return string(w.State)
	}
}

package cli

import (
	"context"
	"io"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

type lsOptions struct {
	api.ListRequest
	everywhere bool
}

func (a *app) lsCommand() *cobra.Command {
	var o lsOptions
	cmd := a.command(&cobra.Command{
		Use:        "ls",
		SuggestFor: []string{"list", "status"},
		Short:      "List workspaces",
		Long:       "List this repository's workspaces, oldest first; outside a repository, all.",
		Example: `berth ls
berth ls --all --removed`,
	}, func(ctx context.Context, _ []string) error { return a.runLs(ctx, o) })
	flags := cmd.Flags()
	flags.BoolVarP(&o.everywhere, "all", "a", false, "list every repository's workspaces")
	flags.BoolVar(&o.Closed, "removed", false, "include removed workspaces, which can be revived")
	flags.IntVar(&o.Limit, "limit", 0, "list at most `N`: 100 by default, up to 1,000")
	flags.StringVar(&o.Cursor, "cursor", "", "continue from a previous page's `CURSOR`")
	return cmd
}

func (a *app) runLs(ctx context.Context, o lsOptions) (err error) {
	if !o.everywhere {
		o.Dir, err = a.dir()
		if err != nil {
			return err
		}
	}
	c, err := a.client(ctx)
	if err != nil {
		return err
	}
	list, err := c.List(ctx, o.ListRequest)
	if noRepository := fault.Is(err, fault.Invalid) || fault.Is(err, fault.NotFound); noRepository && a.chdir == "" {
		o.Dir = ""
		list, err = c.List(ctx, o.ListRequest)
	}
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
		var first api.Repo
		if len(w.Repos) > 0 {
			first = w.Repos[0]
		}
		repository := filepath.Base(first.Root)
		rows = append(rows, []string{w.Name, repository, condition(w), first.Branch, w.Sandbox, age(w.Created)})
	}
	if !withRepository {
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 1, 2)
		}
	}
	a.table(out, rows[0], rows[1:])
}

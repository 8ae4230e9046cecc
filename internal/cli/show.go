package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/explain"
)

func (a *app) showCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:     "show [NAME]",
		Short:   "Describe a workspace",
		Example: "berth show fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		w, err := ws.Info(ctx)
		if err != nil {
			return err
		}
		return a.print(w, func(out io.Writer) {
			describe(out, w)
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
	if w.State != api.Closed {
		field(out, "path", "%s", w.Path)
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
	case w.State == api.Active && w.Ready:
		return "ready"
	case w.State == api.Active:
		return "not ready"
	default:
		return string(w.State)
	}
}

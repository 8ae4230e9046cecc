package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

// largestShown is how many workspaces du lists under each part, unless it is asked for all.
const largestShown = 3

func (a *app) duCommand() *cobra.Command {
	var all bool
	cmd := a.clientCommand(&cobra.Command{
		Use:   "du",
		Short: "Show where the disk space went, and what frees it",
		Long: `Show the space that trees, spares, checkpoints, caches and the trash take, over
all repositories, with the largest workspaces of each. Copy-on-write clones
count in full, so deleting one may free less than is shown.`,
		Example: "berth du",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		usage, err := c.DiskUsage(ctx)
		if err != nil {
			return err
		}
		if len(usage.Uncounted) > 0 {
			a.note("the volumes of %s are not counted: their engine has them", few(usage.Uncounted))
		}
		return a.print(usage, func(w io.Writer) { describeUsage(w, usage, all) })
	})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list every workspace")
	return cmd
}

func describeUsage(w io.Writer, usage api.DiskUsage, all bool) {
	size := func(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }
	fmt.Fprintf(w, "%-11s  %7s  %s\n", "WHAT", "SIZE", "FREED BY")
	for _, part := range usage.Parts {
		fmt.Fprintf(w, "%-11s  %7s  %s\n", part.Kind, size(part.Bytes), part.Frees)
		for i, s := range part.Workspaces {
			if i == largestShown && !all {
				fmt.Fprintf(w, "%24s%d more (--all)\n", "", len(part.Workspaces)-i)
				break
			}
			name := s.Name
			if s.Repo != "" {
				name += " of " + s.Repo
			}
			if s.Removed {
				name += ", removed"
			}
			fmt.Fprintf(w, "%20s    %s\n", size(s.Bytes), oneLine(name))
		}
	}
	fmt.Fprintf(w, "%-11s  %7s\n", "total", size(usage.Bytes))
}

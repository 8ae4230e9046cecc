package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/berth/berth/client"
)

func (a *app) gcCommand() *cobra.Command {
	return a.clientCommand(&cobra.Command{
		Use:   "gc",
		Short: "Finish interrupted work and free storage",
		Long: `Finish interrupted removals, remove workspaces that are past their lifetime,
thin old automatic checkpoints and delete leftovers. Unmerged work is never
discarded.`,
		Example: "berth gc",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		done, err := c.GC(ctx)
		if err != nil {
			return err
		}
		return a.print(done, func(w io.Writer) {
			fmt.Fprintf(w, "freed %s (checkpoints: %d, leftovers: %d)\n",
				humanize.Bytes(uint64(max(done.FreedBytes, 0))), done.Checkpoints, done.Orphans)
			for _, name := range done.Finished {
				field(w, "finished", "%s", name)
			}
			for _, name := range done.Expired {
				field(w, "removed", "%s", name)
			}
			for _, why := range done.Kept {
				field(w, "kept", "%s", why)
			}
		})
	})
}

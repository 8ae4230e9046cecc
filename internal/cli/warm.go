package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
)

func (a *app) warmCommand() *cobra.Command {
	var count int
	cmd := &cobra.Command{
		Use:   "warm",
		Short: "Prepare spare trees, so that new is instant",
		Long: `Prepare spares: trees at your HEAD, with your dependencies and the outputs of
cacheable set-up, for new and fork to claim. It returns when they are complete
and no background work is left. A repository in use keeps one without it.`,
		Example: `berth warm
berth warm --count 4
berth warm --count 0`,
	}
	cmd.Flags().IntVar(&count, "count", 0, "have at least `N` instead of spares.count; 0 deletes them")
	return a.command(cmd, func(ctx context.Context, _ []string) error {
		c, dir, err := a.repository(ctx)
		if err != nil {
			return err
		}
		req := api.WarmRequest{Dir: dir, Sandbox: a.sandboxLevel()}
		if cmd.Flags().Changed("count") {
			req.Count = &count
		}
		done, err := c.Warm(ctx, req)
		if err != nil {
			return err
		}
		return a.print(done, func(w io.Writer) {
			if len(done.Spares) == 0 {
				fmt.Fprintln(w, "no spares")
			}
			for _, s := range done.Spares {
				field(w, "spare", "%.12s, %s", s.Commit, humanize.Bytes(uint64(max(s.Bytes, 0))))
			}
		})
	})
}

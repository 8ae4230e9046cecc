package cli

import (
	"context"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/clip"
)

// logsResult is what logs prints under --json.
type logsResult struct {
	Output  string `json:"output"`
	Dropped int64  `json:"dropped"`
	Next    int64  `json:"next"`
	End     bool   `json:"end"`
}

func (a *app) logsCommand() *cobra.Command {
	var (
		req    api.OutputRequest
		follow bool
	)
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "logs [NAME] HANDLE",
		Short: "Print a process's output",
		Long: `Print a process's stdout and stderr together. The first 64 KiB and the last MiB
are kept, and a note says how much is missing between them. With --json and
--follow, the output comes as one object to a line.

A pipe gets the exact bytes. A terminal gets colours and no other escape codes.`,
		Example: `berth logs fix pk3v7q2mzd
berth logs fix pk3v7q2mzd --follow`,
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		req.Handle = args[0]
		if follow {
			a.progress.stop()
			req.WaitMS = (30 * time.Second).Milliseconds()
		}
		err := a.runLogs(ctx, ws, req, follow)
		if follow && ctx.Err() != nil {
			return exitStatus(exitInterrupted) // the usual way to end, so it needs no words
		}
		return err
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "wait for more until the process ends")
	cmd.Flags().Int64Var(&req.Cursor, "cursor", 0, "start at byte `N`; if negative, count from the end")
	return cmd
}

func (a *app) runLogs(ctx context.Context, ws *client.Workspace, req api.OutputRequest, follow bool) error {
	var (
		text    []byte
		dropped int64
	)
	printed, finish := a.programOutput()
	defer finish()
	// Without follow it stops at what there was at first, or a process that
	// prints without end would keep it for ever.
	for until := int64(math.MaxInt64); ; {
		out, err := ws.Output(ctx, req)
		if err != nil {
			return err
		}
		req.Cursor, until = out.Next, min(until, out.Total)
		last := out.End || !follow && out.Next >= until
		if a.json {
			if out.Dropped > 0 {
				out.Dropped += int64(len(text) - len(clip.TrimEnd(text)))
				text = clip.TrimEnd(text)
			}
			text, dropped = append(text, out.Data...), dropped+out.Dropped
			// JSON cannot hold half a character, so that waits for the next result.
			whole := text
			if !out.End {
				whole = clip.TrimEnd(text)
			}
			if rest := text[len(whole):]; last || follow && len(whole) > 0 {
				err = a.printJSON(logsResult{
					Output: string(whole), Dropped: dropped, Next: out.Next - int64(len(rest)), End: out.End,
				})
				text, dropped = rest, 0
			}
		} else {
			if out.Dropped > 0 {
				a.note("%d bytes of output are no longer kept", out.Dropped)
			}
			_, err = printed.Write(out.Data)
		}
		if last || err != nil {
			return err
		}
	}
}

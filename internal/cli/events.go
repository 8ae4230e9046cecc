package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
)

func (a *app) eventsCommand() *cobra.Command {
	var req api.EventsRequest
	cmd := a.command(&cobra.Command{
		Use:   "events [NAME]",
		Short: "Print the log of what happened",
		Long: `Print the durable log of one workspace, or of all. With --json the events come
as one object; with --follow too, as one object to a line.`,
		Example: `berth events fix
berth events --follow --json`,
		ValidArgsFunction: a.completeNames(inAnyState),
	}, func(ctx context.Context, args []string) error { return a.runEvents(ctx, req, args) })
	cmd.Flags().BoolVarP(&req.Follow, "follow", "f", false, "wait for new events")
	cmd.Flags().Int64Var(&req.After, "after", 0, "skip the events up to and including `SEQ`")
	return cmd
}

func (a *app) runEvents(ctx context.Context, req api.EventsRequest, args []string) error {
	if len(args) > 0 {
		ws, err := a.find(ctx, args[0])
		if err != nil {
			return err
		}
		req.Workspace = ws.ID()
	}
	c, err := a.client(ctx)
	if err != nil {
		return err
	}
	if req.Follow {
		a.progress.stop()
	}
	collect, events := a.json && !req.Follow, []api.Event{}
	for event, err := range c.Events(ctx, req) {
		switch {
		case err != nil && req.Follow && ctx.Err() != nil:
			return exitStatus(exitInterrupted) // the usual way to end, so it needs no words
		case err != nil:
			return err
		case collect:
			events = append(events, event)
		default:
			if err := a.printf(event, "%s", eventLine(event)); err != nil {
				return err
			}
		}
	}
	if collect {
		return a.printJSON(map[string][]api.Event{"events": events})
	}
	return nil
}

func eventLine(e api.Event) string {
	line := fmt.Sprintf("%-4d %s  %s  %s", e.Seq, e.Time.Local().Format(time.DateTime), e.Name, e.Type)
	for _, key := range slices.Sorted(maps.Keys(e.Attrs)) {
		value := e.Attrs[key]
		if value == "" || strings.ContainsAny(value, ` "`) {
			value = strconv.Quote(value)
		}
		line += " " + key + "=" + value
	}
	return oneLine(line)
}

package process

import (
	"context"
	"fmt"
	"strconv"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/state/lease"
)

// NoticeOf returns the notice for an event, if that is the end of a background process.
// A child agent's own process has none, since delegation reports on children.
func NoticeOf(e api.Event) (api.Notice, bool) {
	ended := e.Type == "process.completed" || e.Type == "process.lost"
	if !ended || e.Attrs["background"] != "true" || e.Attrs["origin"] == "agent" {
		return api.Notice{}, false
	}
	n := api.Notice{
		ID: e.Attrs["handle"] + ".ended", Seq: e.Seq, Time: e.Time, Handle: e.Attrs["handle"],
		CallRef: lease.CallOf(e), Reason: api.EndReason(e.Attrs["reason"]),
	}
	n.OutputBytes, _ = strconv.ParseInt(e.Attrs["output_bytes"], 10, 64) // a lost process has none
	how := string(n.Reason)
	code, err := strconv.Atoi(e.Attrs["exit_code"])
	if err == nil {
		n.ExitCode, how = &code, fmt.Sprintf("%s, exit code %d", how, code)
	}
	n.Text = fmt.Sprintf("[The background process %s has ended: %s. ProcessOutput has its output.]", n.Handle, how)
	if n.Reason == api.EndLost {
		n.Text = fmt.Sprintf("[The background process %s was lost, with its output, when berth died.]", n.Handle)
	}
	return n, true
}

// RecordLost logs the end of the processes that were lost with the last sandbox of
// a workspace that has none now. They stay listed until the next one has started.
func RecordLost(ctx context.Context, l *lease.Lease) error {
	s, err := Lost(ctx, l.Store(), l.Key())
	if err != nil {
		return err
	}
	var events []api.Event
	for _, p := range s.List() {
		events = append(events, lostEvent(p, false))
	}
	return l.Log(ctx, events...)
}

package process

import (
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
	n.OutputBytes, _ = strconv.ParseInt(e.Attrs["output_bytes"], 10, 64) // an old event has none
	how := string(n.Reason)
	code, err := strconv.Atoi(e.Attrs["exit_code"])
	if err == nil {
		n.ExitCode, how = &code, fmt.Sprintf("%s, exit code %d", how, code)
	}
	n.Text = fmt.Sprintf("[The background process %s has ended: %s. ProcessOutput has its output.]", n.Handle, how)
	if n.Reason == api.EndLost {
		n.Text = fmt.Sprintf("[The background process %s was lost when berth died. ProcessOutput has its output.]",
			n.Handle)
	}
	return n, true
}

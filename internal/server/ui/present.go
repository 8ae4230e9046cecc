package ui

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

// present stands for all the work, with the edits that no checkpoint has yet.
type present struct {
	// Digest changes whenever the diff does. There is none if it has crashed.
	Digest string `json:"digest,omitempty"`
	// Crashed is true while only a new sandbox could say what a lost process left behind.
	Crashed bool `json:"crashed"`
}

// measurePresent starts no sandbox, as a diff would after a crash.
func (o operations) measurePresent(r *http.Request, ws *client.Workspace) (present, error) {
	if crashed, err := o.crashed(r.Context(), ws); crashed || err != nil {
		return present{Crashed: crashed}, err
	}
	patch := sha256.New()
	_, err := ws.Diff(r.Context(), api.DiffRequest{}, patch)
	return present{Digest: hex.EncodeToString(patch.Sum(nil))}, err
}

// lastKnown returns the checkpoint that has to stand in for the present after a crash, or else "".
func (o operations) lastKnown(ctx context.Context, ws *client.Workspace) (string, error) {
	if crashed, err := o.crashed(ctx, ws); !crashed {
		return "", err
	}
	log, err := ws.Log(ctx, api.LogRequest{Limit: 1})
	if err != nil || len(log.Checkpoints) == 0 {
		return "", err
	}
	return log.Checkpoints[0].ID, nil
}

// crashed reports whether a process was lost since the last sandbox started. Those that
// were lost earlier stay listed, so it takes the log to tell.
func (o operations) crashed(ctx context.Context, ws *client.Workspace) (bool, error) {
	if w := ws.Seen(); w.Live || w.State != api.Active && w.State != api.Stopped {
		return false, nil
	}
	list, err := ws.Processes(ctx)
	// logged says of each loss whether the log has it yet.
	logged := map[string]bool{}
	for _, p := range list.Processes {
		if p.Reason == api.EndLost {
			logged[p.Handle] = false
		}
	}
	if len(logged) == 0 {
		return false, err
	}
	for event, err := range o.Events(ctx, api.EventsRequest{Workspace: ws.ID()}) {
		if err != nil {
			return false, err
		}
		handle := event.Attrs["handle"]
		if _, lost := logged[handle]; lost && event.Type == "process.lost" {
			logged[handle] = true
		}
		if event.Type == "process.started" || event.Type == "process.lost" && event.Attrs["resumed"] == "true" {
			maps.DeleteFunc(logged, func(_ string, before bool) bool { return before })
		}
	}
	return len(logged) > 0, nil
}

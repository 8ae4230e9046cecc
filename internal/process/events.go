package process

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/lease"
)

func event(p api.Process, what string, attrs map[string]string) api.Event {
	e := api.Event{
		ID: p.Handle + "." + what, Type: "process." + what,
		Attrs: map[string]string{"handle": p.Handle, "origin": p.Origin},
	}
	maps.Copy(e.Attrs, lease.CallAttrs(p.CallRef))
	maps.Copy(e.Attrs, attrs)
	return e
}

func startedEvent(p api.Process) api.Event {
	return event(p, "started",
		map[string]string{"tty": strconv.FormatBool(p.TTY), "background": strconv.FormatBool(p.Background)})
}

func stopEvent(p api.Process, nth int, mode api.StopMode, reason api.EndReason) api.Event {
	e := event(p, "stop_requested", map[string]string{"mode": string(mode), "reason": string(reason)})
	e.ID += "." + strconv.Itoa(nth)
	return e
}

func completedEvent(p api.Process) api.Event {
	e := event(p, "completed", map[string]string{
		"reason":       string(p.Reason),
		"background":   strconv.FormatBool(p.Background),
		"duration_ms":  strconv.FormatInt(p.Ended.Sub(p.Started).Milliseconds(), 10),
		"output_bytes": strconv.FormatInt(p.OutputBytes, 10),
	})
	if p.ExitCode != nil {
		e.Attrs["exit_code"] = strconv.Itoa(*p.ExitCode)
	}
	return e
}

// lostEvent is logged when the workspace resumes or, for a subscriber, before that.
func lostEvent(p api.Process, resumed bool) api.Event {
	return event(p, "lost", map[string]string{
		"reason": string(api.EndLost), "background": strconv.FormatBool(p.Background),
		"resumed": strconv.FormatBool(resumed), "output_bytes": strconv.FormatInt(p.OutputBytes, 10),
	})
}

func failedEvent(p api.Process, err error) api.Event {
	class := wire.StartFailed
	errors.As(err, &class)
	return event(p, "completed",
		map[string]string{"reason": string(api.EndFailed), "failure": string(class[:min(len(class), 32)])})
}

func (s *Supervisor) log(ctx context.Context, events ...api.Event) error {
	if s.options.Lease == nil {
		return nil
	}
	return s.options.Lease.Log(ctx, events...)
}

func (s *Supervisor) owns() bool {
	return s.options.Lease == nil || s.options.Lease.Check(context.Background()) == nil
}

// tryLog is for what happens whether or not it can be logged. If an end goes
// unrecorded, the next supervisor finds the process lost.
func (s *Supervisor) tryLog(e api.Event) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = s.log(ctx, e)
}

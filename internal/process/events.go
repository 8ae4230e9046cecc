package process

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/store"
)

// The log is the only durable record of a process, because events alone need
// not wait for the disk. One item remembers how far the log has been searched
// for processes that never ended.
const (
	cursorKind = "process"
	cursorName = "recovered"
	eventPage  = 500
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
		"resumed": strconv.FormatBool(resumed),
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

// tryLog is for what happens whether or not it can be logged. If an end goes
// unrecorded, the next supervisor finds the process lost.
func (s *Supervisor) tryLog(e api.Event) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = s.log(ctx, e)
}

// Recover records as lost the processes that an earlier supervisor started and never
// saw end, and lists them. Call it before starting any.
func (s *Supervisor) Recover(ctx context.Context) error {
	l := s.options.Lease
	changes, err := s.findLost(ctx, l.Store(), l.Key())
	if err != nil {
		return err
	}
	var events []api.Event
	for _, p := range s.List() {
		events = append(events, lostEvent(p, true))
	}
	if len(events)+len(changes) == 0 {
		return nil
	}
	return l.Apply(ctx, changes, events...)
}

// Lost returns a supervisor for a workspace that has no guest. It lists what
// [Supervisor.Recover] would, records nothing, and must start nothing.
func Lost(ctx context.Context, from store.Store, key store.Key) (*Supervisor, error) {
	s := New(nil, Options{})
	_, err := s.findLost(ctx, from, key)
	return s, err
}

// findLost lists the processes that the log never saw end. It returns the change
// that spares the next search a long log, and those processes.
func (s *Supervisor) findLost(ctx context.Context, from store.Store, key store.Key) ([]store.Change, error) {
	var cursor int64
	if item, err := from.Item(ctx, key, cursorKind, cursorName); err == nil {
		cursor, _ = strconv.ParseInt(string(item.Value), 10, 64) // at worst the whole log is searched
	} else if !fault.Is(err, fault.NotFound) {
		return nil, err
	}
	open, searched := map[string]api.Event{}, 0
	for {
		page, err := from.Events(ctx, key, cursor, eventPage)
		if err != nil {
			return nil, err
		}
		for _, e := range page {
			switch cursor = e.Seq; e.Type {
			case "process.started":
				open[e.Attrs["handle"]] = e
			case "process.backgrounded":
				if started, ok := open[e.Attrs["handle"]]; ok {
					started.Attrs["background"] = "true"
				}
			case "process.completed", "process.lost":
				if e.Attrs["resumed"] != "false" {
					delete(open, e.Attrs["handle"])
				}
			}
		}
		searched += len(page)
		if len(page) < eventPage {
			break
		}
	}
	bySeq := func(a, b api.Event) int { return cmp.Compare(a.Seq, b.Seq) }
	for _, started := range slices.SortedFunc(maps.Values(open), bySeq) {
		s.add(s.lost(started))
	}
	if searched < eventPage && len(open) == 0 {
		return nil, nil
	}
	item := store.Item{Kind: cursorKind, Name: cursorName, Value: strconv.AppendInt(nil, cursor, 10)}
	return []store.Change{{Item: item}}, nil
}

func (s *Supervisor) lost(started api.Event) *Process {
	p := newProcess(s, started.Attrs["handle"], Spec{
		Origin: started.Attrs["origin"], Call: lease.CallOf(started), Background: started.Attrs["background"] == "true",
	})
	p.info.TTY = started.Attrs["tty"] == "true"
	p.info.State, p.info.Reason, p.info.Started, p.info.Ended = api.ProcessEnded, api.EndLost, started.Time, time.Now()
	p.spool.close()
	close(p.settled)
	close(p.done)
	return p
}

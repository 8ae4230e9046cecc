package process

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/store"
)

// The log says which processes never ended, because it is fenced and the files are
// not. One item remembers how far it has been searched for them.
const (
	cursorKind = "process"
	cursorName = "recovered"
	eventPage  = 500
)

// Recover lists the processes of earlier supervisors, and records the end of those
// that none saw end. Call it before starting any, with the handles of those that have
// been handed over.
func (s *Supervisor) Recover(ctx context.Context, handed ...string) error {
	for _, handle := range handed {
		s.handed[handle] = nil
	}
	l := s.options.Lease
	past, err := s.load(ctx, l.Store(), l.Key())
	if err != nil {
		return err
	}
	for _, unreadable := range past.unreadable {
		unreadable.discard()
	}
	for _, p := range past.lost {
		p.spool.mend()
		p.spool.describe(p.Info())
	}
	s.trim()
	events := past.endEvents(true)
	if len(events)+len(past.changes) == 0 {
		return nil
	}
	return l.Apply(ctx, past.changes, events...)
}

// Stored returns a supervisor for a workspace that has no guest. It lists what
// [Supervisor.Recover] would, records nothing, and must start nothing. dir is
// [Options.Dir].
func Stored(ctx context.Context, from store.Store, key store.Key, dir string) (*Supervisor, error) {
	s := New(nil, Options{Dir: dir})
	_, err := s.load(ctx, from, key)
	return s, err
}

// Unrecorded returns the events for the ends that the log lacks, of a workspace that
// has no sandbox now. There are some from a crash with running processes until the next
// sandbox starts, and logging one twice does no harm.
func Unrecorded(ctx context.Context, from store.Store, key store.Key, dir string) ([]api.Event, error) {
	past, err := New(nil, Options{Dir: dir}).load(ctx, from, key)
	return past.endEvents(false), err
}

// leftovers are what earlier supervisors left unfinished.
type leftovers struct {
	// unlogged have no end in the log, and lost have none in their files.
	unlogged, lost []*Process
	unreadable     []*spool
	// changes spare the next search a long log.
	changes []store.Change
}

func (l leftovers) endEvents(resumed bool) (events []api.Event) {
	for _, p := range l.unlogged {
		if info := p.Info(); info.Reason == api.EndLost {
			events = append(events, lostEvent(info, resumed))
		} else {
			events = append(events, completedEvent(info))
		}
	}
	return events
}

// load lists the processes that the log or the directory knows of, all as ended.
func (s *Supervisor) load(ctx context.Context, from store.Store, key store.Key) (past leftovers, err error) {
	open, changes, err := findOpen(ctx, from, key)
	if err != nil {
		return past, err
	}
	if len(s.handed) == 0 { // or a later search would not find their starts
		past.changes = changes
	}
	all, err := readSpools(s.options.Dir)
	if err != nil {
		return past, err
	}
	byHandle := map[string]stored{}
	for _, one := range all {
		if one.info.Handle == "" {
			past.unreadable = append(past.unreadable, one.spool)
		} else {
			byHandle[one.info.Handle] = one
		}
	}
	for handle, started := range open {
		one, found := byHandle[handle]
		if !found {
			one = stored{info: startedBy(started), spool: newSpool(s.spoolPath(handle))}
			one.spool.close()
		}
		one.info.Background = one.info.Background || started.Attrs["background"] == "true"
		byHandle[handle] = one
	}
	byStart := func(a, b stored) int {
		return cmp.Or(a.info.Started.Compare(b.info.Started), cmp.Compare(a.info.Handle, b.info.Handle))
	}
	for _, one := range slices.SortedFunc(maps.Values(byHandle), byStart) {
		if _, runs := s.handed[one.info.Handle]; runs {
			s.handed[one.info.Handle] = one.spool
			continue
		}
		_, unlogged := open[one.info.Handle]
		// An owner that could not log a failure had lost the workspace, and closed its guest for that.
		lost := one.info.State != api.ProcessEnded || unlogged && one.info.Reason == api.EndFailed
		if lost {
			one.info.State, one.info.Reason, one.info.Survivors = api.ProcessEnded, api.EndLost, nil
			one.info.Ended = time.Now()
		}
		p := s.ended(one)
		s.add(p)
		if lost {
			past.lost = append(past.lost, p)
		}
		if unlogged {
			past.unlogged = append(past.unlogged, p)
		}
	}
	return past, nil
}

// findOpen returns, by handle, the start events that the log has no end for.
func findOpen(ctx context.Context, from store.Store, key store.Key) (map[string]api.Event, []store.Change, error) {
	var cursor int64
	if item, err := from.Item(ctx, key, cursorKind, cursorName); err == nil {
		cursor, _ = strconv.ParseInt(string(item.Value), 10, 64) // at worst the whole log is searched
	} else if !fault.Is(err, fault.NotFound) {
		return nil, nil, err
	}
	open, searched := map[string]api.Event{}, 0
	for {
		page, err := from.Events(ctx, key, cursor, eventPage)
		if err != nil {
			return nil, nil, err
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
				if e.Attrs["resumed"] != "false" { // its files have yet to be told
					delete(open, e.Attrs["handle"])
				}
			}
		}
		searched += len(page)
		if len(page) < eventPage {
			break
		}
	}
	if searched < eventPage && len(open) == 0 {
		return open, nil, nil
	}
	item := store.Item{Kind: cursorKind, Name: cursorName, Value: strconv.AppendInt(nil, cursor, 10)}
	return open, []store.Change{{Item: item}}, nil
}

// startedBy describes a process of which there is only the event.
func startedBy(e api.Event) api.Process {
	return api.Process{
		Handle: e.Attrs["handle"], Command: []string{}, Origin: e.Attrs["origin"], State: api.ProcessRunning,
		TTY: e.Attrs["tty"] == "true", Started: e.Time, CallRef: lease.CallOf(e),
	}
}

func (s *Supervisor) ended(one stored) *Process {
	p := newProcess(s, one.info.Handle, Spec{})
	p.info, p.spool = one.info, one.spool
	close(p.settled)
	close(p.done)
	return p
}

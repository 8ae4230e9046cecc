package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"iter"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/bridge"
)

const (
	// maxWatchers is for each sandbox, and the next two for each of those.
	maxWatchers    = 32
	maxUnread      = 10_000
	maxUnreadBytes = 2 << 20
	// watcherIdle is how long a watcher lasts when nobody asks for its events.
	watcherIdle = time.Hour
)

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
	// AllowNetworkMounts changes nothing: no kind of mount is refused.
	AllowNetworkMounts bool `json:"allowNetworkMounts"`
}

type fileEvent struct {
	Name  string     `json:"name"`
	Type  string     `json:"type"`
	Entry *fileEntry `json:"entry,omitempty"`
}

type watchMessage struct {
	Start      *none      `json:"start,omitempty"`
	Filesystem *fileEvent `json:"filesystem,omitempty"`
	KeepAlive  *none      `json:"keepalive,omitempty"`
}

var eventTypes = map[api.FileEventKind]string{
	api.FileCreated: "EVENT_TYPE_CREATE", api.FileWritten: "EVENT_TYPE_WRITE", api.FileRemoved: "EVENT_TYPE_REMOVE",
	api.FileMoved: "EVENT_TYPE_RENAME", api.FileTouched: "EVENT_TYPE_CHMOD",
}

// watch yields the start, and then the events.
func (b *sandbox) watch(ctx context.Context, req watchRequest) iter.Seq2[watchMessage, error] {
	dir := b.locate(req.Path)
	events := b.ws.WatchFiles(ctx, api.WatchRequest{Path: cmp.Or(dir.relative, dir.absolute), Recursive: req.Recursive})
	return func(yield func(watchMessage, error) bool) {
		for event, err := range events {
			message := watchMessage{Filesystem: &fileEvent{Name: event.Path, Type: eventTypes[event.Kind]}}
			switch {
			case fault.Is(err, fault.PathEscape):
				err = unsupported("way to watch outside the home and the temporary directory",
					"watch a folder in those")
			case dir.relative == "" && event.Path == bridge.Program:
				continue // it comes and goes with each use of commandFiles
			case event.Kind == api.FileWatching:
				message = watchMessage{Start: &none{}}
			case event.File != nil && req.IncludeEntry:
				message.Filesystem.Entry = entryOf(dir.join(event.Path), *event.File)
			}
			if !yield(message, err) {
				return
			}
		}
	}
}

func watchDir(ctx context.Context, c *call, req watchRequest, out *stream[watchMessage]) error {
	stop := func() {}
	defer func() { stop() }()
	for message, err := range c.box.watch(ctx, req) {
		if err == nil {
			err = out.send(message)
		}
		if err != nil {
			return err
		}
		if message.Start != nil {
			stop()
			stop = out.keepAlive(watchMessage{KeepAlive: &none{}})
		}
	}
	return nil
}

// watchers gather events for clients that ask from time to time. Each keeps its workspace
// live, so the requests for it come to this replica.
type watchers struct {
	mu      sync.Mutex
	byID    map[string]*watcher
	running sync.WaitGroup
}

type watcher struct {
	workspace string
	stop      context.CancelFunc
	idle      *time.Timer

	// These are guarded by the watchers' lock.
	unread []*fileEvent
	weight int
	failed error
}

type watcherRef struct {
	ID string `json:"watcherId"`
}

func createWatcher(ctx context.Context, c *call, req watchRequest) (watcherRef, error) {
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	id, w := rand.Text(), &watcher{workspace: c.box.Workspace, stop: stop}
	if err := c.watchers.add(id, w); err != nil {
		stop()
		return watcherRef{}, err
	}
	started := make(chan error, 1)
	events := c.box.watch(life, req)
	c.watchers.running.Go(func() { c.watchers.gather(w, events, started) })
	var err error
	select {
	case err = <-started:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		c.watchers.remove(id)
	}
	return watcherRef{ID: id}, err
}

// add drops one that has failed, if that makes room. Until then those keep their last events.
func (s *watchers) add(id string, w *watcher) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	count, failed := 0, ""
	for otherID, other := range s.byID {
		if other.workspace != w.workspace {
			continue
		}
		count++
		if other.failed != nil {
			failed = otherID
		}
	}
	if count >= maxWatchers && !s.drop(failed) {
		return fault.New(fault.Limit, "a sandbox can have %d watchers", maxWatchers).WithHint("stop one")
	}
	if s.byID == nil {
		s.byID = map[string]*watcher{}
	}
	s.byID[id], w.idle = w, time.AfterFunc(watcherIdle, func() { s.remove(id) })
	return nil
}

// gather tells started of the first message, or of the failure that came in its place.
func (s *watchers) gather(w *watcher, messages iter.Seq2[watchMessage, error], started chan<- error) {
	for message, err := range messages {
		if started != nil {
			started <- err
			started = nil
			continue
		}
		s.mu.Lock()
		if err == nil && (len(w.unread) == maxUnread || w.weight > maxUnreadBytes) {
			err = fault.New(fault.Limit, "the watcher had %d unread events, and has stopped", len(w.unread)).
				WithHint("ask for them more often")
		}
		w.failed = err
		if event := message.Filesystem; err == nil && event != nil {
			w.unread, w.weight = append(w.unread, event), w.weight+len(event.Name)+event.Entry.weight()
		}
		s.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (s *watchers) remove(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(id)
}

// drop reports whether there was such a watcher. The lock is held.
func (s *watchers) drop(id string) bool {
	w, found := s.byID[id]
	if found {
		delete(s.byID, id)
		w.idle.Stop()
		w.stop()
	}
	return found
}

// take returns a watcher's unread events and, after those, what has ended it.
func (s *watchers) take(workspace, id string) (events []*fileEvent, found bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.byID[id]
	if w == nil || w.workspace != workspace {
		return nil, false, fault.New(fault.NotFound, "the sandbox has no watcher %.40q", id).WithHint("watch again")
	}
	w.idle.Reset(watcherIdle)
	events, w.unread, w.weight = w.unread, nil, 0
	if events == nil {
		return nil, true, w.failed
	}
	return events, true, nil
}

func (s *watchers) close() {
	s.mu.Lock()
	for id := range s.byID {
		s.drop(id)
	}
	s.mu.Unlock()
	s.running.Wait()
}

type watcherEvents struct {
	Events []*fileEvent `json:"events,omitempty"`
}

func getWatcherEvents(_ context.Context, c *call, req watcherRef) (watcherEvents, error) {
	events, _, err := c.watchers.take(c.box.Workspace, req.ID)
	return watcherEvents{events}, err
}

func removeWatcher(_ context.Context, c *call, req watcherRef) (none, error) {
	_, found, err := c.watchers.take(c.box.Workspace, req.ID)
	if !found {
		return none{}, err
	}
	c.watchers.remove(req.ID)
	return none{}, nil
}

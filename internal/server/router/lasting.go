package router

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

const (
	// A client that is killed never closes its session. Dropping one loses
	// little, since what it has read is kept with the workspace.
	lastingIdle = 12 * time.Hour
	maxLasting  = 1024
)

// Lasting holds the sessions that their callers name and that need no
// assignment. Each is opened by its first call. The zero value is ready.
type Lasting struct {
	mu       sync.Mutex
	sessions map[lastingKey]*lastingSession
}

// lastingKey needs no tenant, because a workspace's id is unique and its handle
// was had from the caller's own tenant. A read-only caller never shares a
// session with one that can write, whatever name it gives.
type lastingKey struct {
	workspace string
	request   api.SessionRequest
}

type lastingSession struct {
	*berth.Session
	calls int
	used  time.Time
}

// Call makes a call in the session that it names.
func (l *Lasting) Call(ctx context.Context, w *berth.Workspace, call api.SessionCall) (api.ToolResult, error) {
	key := lastingKey{w.ID(), call.SessionRequest}
	s := l.enter(key, nil)
	if s == nil {
		if call.ID == "" {
			return api.ToolResult{}, fault.New(fault.Invalid, "the session has no id")
		}
		id := call.ID
		if call.ReadOnly {
			id = "" // what it reads must not count as read by its namesake
		}
		opened, err := w.OpenSession(ctx, berth.SessionOptions{ID: id, ReadOnly: call.ReadOnly, Insist: call.Insist})
		if err != nil {
			return api.ToolResult{}, err
		}
		if s = l.enter(key, opened); s.Session != opened {
			_ = opened.Close(ctx) // another call was first, and this one holds nothing
		}
	}
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		s.calls, s.used = s.calls-1, time.Now()
	}()
	return s.Call(ctx, call.Call)
}

// enter counts a call in a session, adding the given one if there is none.
func (l *Lasting) enter(key lastingKey, opened *berth.Session) *lastingSession {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.sessions[key]
	if s == nil && opened != nil {
		l.makeRoom()
		s = &lastingSession{Session: opened}
		l.sessions[key] = s
	}
	if s != nil {
		s.calls++
	}
	return s
}

func (l *Lasting) makeRoom() {
	if l.sessions == nil {
		l.sessions = map[lastingKey]*lastingSession{}
	}
	for {
		var oldest *lastingSession
		var at lastingKey
		for key, s := range l.sessions {
			if s.calls == 0 && (oldest == nil || s.used.Before(oldest.used)) {
				oldest, at = s, key
			}
		}
		if oldest == nil || len(l.sessions) < maxLasting && time.Since(oldest.used) < lastingIdle {
			return
		}
		delete(l.sessions, at)
		_ = oldest.Close(context.Background()) // it has no call to wait for, and nobody to tell
	}
}

// End closes a session. One that is not there has ended already.
func (l *Lasting) End(ctx context.Context, w *berth.Workspace, request api.SessionRequest) error {
	key := lastingKey{w.ID(), request}
	l.mu.Lock()
	s := l.sessions[key]
	delete(l.sessions, key)
	l.mu.Unlock()
	if s == nil {
		return nil
	}
	return s.Close(ctx)
}

// Close closes every session.
func (l *Lasting) Close() (err error) {
	l.mu.Lock()
	sessions := l.sessions
	l.sessions = nil
	l.mu.Unlock()
	for _, s := range sessions {
		err = errors.Join(err, s.Close(context.Background()))
	}
	return err
}

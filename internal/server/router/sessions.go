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
	sessionIdle = 12 * time.Hour
	maxSessions = 1024
)

// Sessions holds the sessions that their callers name and that need no
// assignment. Each is opened by its first call. The zero value is ready.
type Sessions struct {
	mu       sync.Mutex
	sessions map[sessionName]*openSession
}

// sessionName needs no tenant, because a workspace's id is unique and its handle
// was had from the caller's own tenant. A read-only caller never shares a
// session with one that can write, whatever name it gives.
type sessionName struct {
	workspace string
	request   api.SessionRequest
}

type openSession struct {
	*berth.Session
	calls int
	used  time.Time
}

// Call makes a call in the session that it names.
func (t *Sessions) Call(ctx context.Context, w *berth.Workspace, call api.SessionCall) (api.ToolResult, error) {
	s, done, err := t.Use(ctx, w, call.SessionRequest)
	if err != nil {
		return api.ToolResult{}, err
	}
	defer done()
	return s.Call(ctx, call.Call)
}

// Use returns a session, which it opens if need be. It is not dropped before done is called.
func (t *Sessions) Use(
	ctx context.Context, w *berth.Workspace, req api.SessionRequest,
) (_ *berth.Session, done func(), _ error) {
	key := sessionName{w.ID(), req}
	s := t.enter(key, nil)
	if s == nil {
		if req.ID == "" {
			return nil, nil, fault.New(fault.Invalid, "the session has no id")
		}
		opened, err := w.OpenSession(ctx, berth.SessionOptions{ID: req.ID, ReadOnly: req.ReadOnly, Insist: req.Insist})
		if err != nil {
			return nil, nil, err
		}
		s = t.enter(key, opened)
		if s.Session != opened {
			_ = opened.Close(ctx) // another call was first, and this one holds nothing
		}
	}
	return s.Session, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		s.calls, s.used = s.calls-1, time.Now()
	}, nil
}

// enter counts a call in a session, adding the given one if there is none.
func (t *Sessions) enter(key sessionName, opened *berth.Session) *openSession {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[key]
	if s == nil && opened != nil {
		t.makeRoom()
		s = &openSession{Session: opened}
		t.sessions[key] = s
	}
	if s != nil {
		s.calls++
	}
	return s
}

func (t *Sessions) makeRoom() {
	if t.sessions == nil {
		t.sessions = map[sessionName]*openSession{}
	}
	for {
		var oldest *openSession
		var at sessionName
		for key, s := range t.sessions {
			if s.calls == 0 && (oldest == nil || s.used.Before(oldest.used)) {
				oldest, at = s, key
			}
		}
		if oldest == nil || len(t.sessions) < maxSessions && time.Since(oldest.used) < sessionIdle {
			return
		}
		delete(t.sessions, at)
		_ = oldest.Close(context.Background()) // it has no call to wait for, and nobody to tell
	}
}

// End closes a session. One that is not there has ended already.
func (t *Sessions) End(ctx context.Context, w *berth.Workspace, request api.SessionRequest) error {
	key := sessionName{w.ID(), request}
	t.mu.Lock()
	s := t.sessions[key]
	delete(t.sessions, key)
	t.mu.Unlock()
	if s == nil {
		return nil
	}
	return s.Close(ctx)
}

// Close closes every session.
func (t *Sessions) Close() (err error) {
	t.mu.Lock()
	sessions := t.sessions
	t.sessions = nil
	t.mu.Unlock()
	for _, s := range sessions {
		err = errors.Join(err, s.Close(context.Background()))
	}
	return err
}

package berth

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/store"
	"github.com/berth/berth/tool"
)

// Notices yields one notice for each background process of the session that has
// ended, in order. A session that has the ID of an earlier one gets that one's too,
// among them lost for each that died with its berth. A later tool result does not
// repeat a notice that has been yielded. No sandbox is started or kept running.
//
// A request that follows ends when the session is closed, or with an error such as
// the context's. An error is the last thing yielded.
func (s *Session) Notices(ctx context.Context, req api.NoticesRequest) iter.Seq2[api.Notice, error] {
	return func(yield func(api.Notice, error) bool) {
		w := s.workspace
		var checked int64
		recordLost := func(ctx context.Context) (err error) {
			checked, err = w.rt.manager.RecordLost(ctx, w.key, checked)
			return err
		}
		tail := logTail{of: w.key, after: req.After, follow: req.Follow, before: recordLost, until: s.closed}
		for event, err := range w.rt.tail(ctx, tail) {
			if err != nil {
				yield(api.Notice{}, err)
				return
			}
			notice, ok := process.NoticeOf(event)
			if !ok || notice.Session != s.ID() {
				continue
			}
			s.kit.Told(notice.Handle)
			if !yield(notice, nil) {
				return
			}
		}
	}
}

// Publish adds workflow activity to the workspace's event log, under the session's
// ID and with secrets redacted. It fails with invalid or limit for an activity that
// breaks the rules of [api.Activity]. Tools use [tool.Bindings.Activity].
func (s *Session) Publish(ctx context.Context, a api.Activity) error {
	m, key := s.workspace.rt.manager, s.workspace.key
	secrets, err := s.secrets(ctx, key)
	if err != nil {
		return err
	}
	a.CallRef = tool.Current(ctx).Ref()
	a.Session = s.ID()
	event, err := lease.ActivityEvent(key.ID, a, func(text string) string { return process.Redact(text, secrets) })
	if err != nil {
		return err
	}
	return m.Log(ctx, key, event)
}

// secrets returns the values to redact, also outside a call.
func (s *Session) secrets(ctx context.Context, key store.Key) ([]string, error) {
	m := s.workspace.rt.manager
	values := slices.Concat(s.envSecrets(), s.known.all())
	if ws := m.Live(key); ws != nil {
		return append(values, ws.SecretValues(ctx)...), nil
	}
	rec, err := m.Records.Get(ctx, key)
	return append(values, caller.From(ctx).Secrets.Values(rec.Secrets)...), err
}

// knownSecrets holds the values that were seen last.
type knownSecrets struct {
	mu     sync.Mutex
	values []string
}

func (k *knownSecrets) add(values []string) {
	const most = 1024
	k.mu.Lock()
	defer k.mu.Unlock()
	older := slices.DeleteFunc(k.values, func(old string) bool { return slices.Contains(values, old) })
	k.values = append(older[max(0, len(older)-most):], values...)
}

func (k *knownSecrets) all() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.values)
}

// Notices is [Session.Notices].
func (e *Execution) Notices(ctx context.Context, req api.NoticesRequest) iter.Seq2[api.Notice, error] {
	session, err := e.agent()
	if err != nil {
		return func(yield func(api.Notice, error) bool) { yield(api.Notice{}, err) }
	}
	return session.Notices(ctx, req)
}

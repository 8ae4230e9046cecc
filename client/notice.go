package client

import (
	"context"
	"iter"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/protocol/sessionwire"
)

// Notices yields one notice for each background process of the session that has
// ended, in order. When it follows and the connection breaks, it resumes after the
// last notice that it yielded. It stops following when the session is closed.
func (s *Session) Notices(ctx context.Context, req api.NoticesRequest) iter.Seq2[api.Notice, error] {
	from := func(after int64) iter.Seq2[api.Notice, error] {
		rest := api.NoticesRequest{After: after, Follow: req.Follow}
		if s.link != nil {
			return s.linkedNotices(ctx, rest)
		}
		return ops.ListNotices.Call(ctx, s.workspace.target,
			api.SessionNotices{SessionRequest: s.request, NoticesRequest: rest})
	}
	return resuming(ctx, s.workspace.c, req.After, req.Follow, from, noticeSeq)
}

func (s *Session) linkedNotices(ctx context.Context, req api.NoticesRequest) iter.Seq2[api.Notice, error] {
	return func(yield func(api.Notice, error) bool) {
		for {
			notice, err := request(ctx, s, sessionwire.Notice, req)
			switch {
			case err != nil && s.link.closing.Load():
				return
			case err != nil:
				yield(api.Notice{}, err)
				return
			case notice == nil || !yield(*notice, nil):
				return
			}
			req.After = notice.Seq
		}
	}
}

// Publish adds workflow activity to the workspace's event log, under the session's ID.
func (s *Session) Publish(ctx context.Context, a api.Activity) error {
	if s.link != nil {
		_, err := request(ctx, s, sessionwire.Publish, a)
		return err
	}
	req := api.SessionActivity{SessionRequest: s.request, Activity: a}
	_, err := ops.PublishActivity.Call(ctx, s.workspace.target, req)
	return err
}

// Notices is [Session.Notices], over all the epochs of the session. It ends with
// not_ready if the server has restarted: prepare again, and go on after the last Seq.
func (a *Assignment) Notices(ctx context.Context, req api.NoticesRequest) iter.Seq2[api.Notice, error] {
	from := func(after int64) iter.Seq2[api.Notice, error] {
		return ops.ListExecutionNotices.Call(ctx, a.target, api.NoticesRequest{After: after, Follow: req.Follow})
	}
	return resuming(ctx, a.c, req.After, req.Follow, from, noticeSeq)
}

func noticeSeq(n api.Notice) int64 { return n.Seq }

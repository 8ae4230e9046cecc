package httpapi

import (
	"context"
	"iter"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
)

func (s *Server) notices(ctx context.Context, w *berth.Workspace, req api.SessionNotices) iter.Seq2[api.Notice, error] {
	return func(yield func(api.Notice, error) bool) {
		session, done, err := s.sessions.Use(ctx, w, req.SessionRequest)
		if err != nil {
			yield(api.Notice{}, err)
			return
		}
		defer done()
		session.Notices(ctx, req.NoticesRequest)(yield)
	}
}

func noticeSeq(n api.Notice) int64 { return n.Seq }

func (s *Server) publish(ctx context.Context, w *berth.Workspace, req api.SessionActivity) (none, error) {
	session, done, err := s.sessions.Use(ctx, w, req.SessionRequest)
	if err != nil {
		return none{}, err
	}
	defer done()
	return none{}, session.Publish(ctx, req.Activity)
}

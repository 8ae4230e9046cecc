package httpapi

import (
	"context"
	"errors"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/hosted"
	"github.com/berth/berth/store"
)

// hostSession serves a session for as long as its socket lasts.
func hostSession(ctx context.Context, x *exchange, w *berth.Workspace, req api.OpenSessionRequest) (none, error) {
	// Either would let the caller approve its own calls.
	if least := ops.AnswerApproval.Role; (req.Asks || len(req.Rules.Allow) > 0) && !x.caller.Role.Covers(least) {
		return none{}, tooWeak(x.caller, "a session with Ask or an allow rule", least)
	}
	socket := hosted.Socket{Socket: x.answer.socket, Guard: x.onSocket, Logger: x.Logger}
	return none{}, hosted.Serve(ctx, w, req, socket)
}

// onSocket is the guard of a [hosted.Socket]. A session lasts for hours, so each of its
// requests has its token and rate checked again, and its own line in the log.
func (x *exchange) onSocket(ctx context.Context, op ops.Op, env string, run func(context.Context) error) error {
	request := x.request.Clone(ctx)
	request.Header.Set(httpwire.EnvHeader, env)
	one := &exchange{
		Server: x.Server, op: &operation{Op: op, kind: bothWays}, request: request,
		caller: x.caller, subject: x.subject,
	}
	err := one.perform(ctx, func(ctx context.Context) error {
		if err := x.readmit(ctx); err != nil {
			return err
		}
		return run(ctx)
	})
	if errors.Is(err, errForwarded) {
		return hosted.ErrMoved
	}
	return err
}

func (x *exchange) readmit(ctx context.Context) error {
	if x.Remote == nil {
		return nil
	}
	who, err := x.identify(ctx, x.request)
	if err != nil {
		return err
	}
	if err := x.checkRate(who); err != nil {
		return err
	}
	if x.inFleet() && x.Remote.Fleet.Elsewhere(ctx, store.Key{Tenant: who.Tenant, ID: x.subject.ID()}) {
		return errForwarded
	}
	return nil
}

func (s *Server) batch(ctx context.Context, w *berth.Workspace, req api.SessionBatch) (api.ToolResults, error) {
	session, done, err := s.sessions.Use(ctx, w, req.SessionRequest)
	if err != nil {
		return api.ToolResults{}, err
	}
	defer done()
	results, err := session.Batch(ctx, req.Calls)
	return api.ToolResults{Results: results}, err
}

func (s *Server) recheck(ctx context.Context, w *berth.Workspace, req api.SessionEvidence) (none, error) {
	session, done, err := s.sessions.Use(ctx, w, req.SessionRequest)
	if err != nil {
		return none{}, err
	}
	defer done()
	return none{}, session.Recheck(ctx, req.Evidence)
}

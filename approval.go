package berth

import (
	"context"
	"sync/atomic"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/agent/approval"
	"github.com/berth/berth/tool"
)

func (rt *Runtime) book() approval.Book {
	return approval.Book{Store: rt.manager.Store, Tenant: rt.tenant}
}

// Approvals lists the questions that wait for a person, and the saved rules.
func (rt *Runtime) Approvals(ctx context.Context) (api.ApprovalList, error) {
	return rt.book().List(ctx)
}

// Answer answers a question, from any process. The next call that is exactly
// the one which raised it gets the answer, if it comes within an hour.
func (rt *Runtime) Answer(ctx context.Context, req api.AnswerRequest) (api.Approval, error) {
	return rt.book().Answer(ctx, req)
}

type openKey struct{}

// withApproval adds to a result the question that its call left open.
func (s *Session) withApproval(next tool.Handler) tool.Handler {
	return func(ctx context.Context, call tool.Call) tool.Result {
		open := new(atomic.Pointer[api.Approval])
		result := next(context.WithValue(ctx, openKey{}, open), call)
		result.Approval = open.Load()
		return result
	}
}

func (s *Session) authorize(ctx context.Context, r gate.Request) (*gate.Grant, error) {
	return stateOf(ctx).policy.Authorize(ctx, r, approver{s.workspace.rt.book(), s.options.Ask})
}

// approver goes through the store even when it can ask, so that every question
// and answer is logged alike.
type approver struct {
	book approval.Book
	ask  func(context.Context, api.Approval) (gate.Answer, error)
}

func (a approver) Saved(ctx context.Context) ([]gate.Rule, error) {
	return a.book.Saved(ctx, stateOf(ctx).record.Scope)
}

func (a approver) Ask(ctx context.Context, q gate.Question) (gate.Answer, error) {
	look := func() (api.Approval, error) {
		return a.book.Ask(ctx, stateOf(ctx).record, q, func(text string) string { return redact(ctx, text) })
	}
	found, err := look()
	if err != nil || found.Answer != "" {
		return gate.Answer(found.Answer), err
	}
	if a.ask == nil {
		if open, ok := ctx.Value(openKey{}).(*atomic.Pointer[api.Approval]); ok {
			open.Store(&found)
		}
		return "", approval.Required(found)
	}
	answer, err := a.ask(ctx, found)
	if err != nil {
		return "", err
	}
	if answer == gate.Always && len(found.Always) == 0 {
		answer = gate.Once
	}
	// A twin of this call may have settled the question meanwhile.
	_, err = a.book.Answer(ctx, api.AnswerRequest{ID: found.ID, Answer: string(answer)})
	if err == nil && answer != gate.Always {
		_, err = look()
	} else if fault.Is(err, fault.NotFound) {
		err = nil
	}
	return answer, err
}

package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
)

func (s *Server) tenantRoutes() {
	unary(s, ops.GetQuota, noRequest((*berth.Runtime).Quota))
	administer(s, ops.GetTenantQuota,
		func(ctx context.Context, _ access.Tenant, in api.TenantRequest) (api.Quota, error) {
			return s.Runtime.Tenant(in.Tenant).Quota(ctx)
		})
	administer(s, ops.SetTenantQuota, func(ctx context.Context, t access.Tenant, in api.QuotaRequest) (none, error) {
		return none{}, t.SetQuota(ctx, in.Quota)
	})
	administer(s, ops.CreateToken,
		func(ctx context.Context, t access.Tenant, in api.TokenRequest) (api.IssuedToken, error) {
			return t.CreateToken(ctx, in)
		})
	administer(s, ops.ListTokens,
		func(ctx context.Context, t access.Tenant, _ api.TenantRequest) (api.TokenList, error) {
			return t.Tokens(ctx)
		})
	administer(s, ops.RevokeToken, func(ctx context.Context, t access.Tenant, in api.TenantItemRequest) (none, error) {
		return none{}, t.RevokeToken(ctx, in.Name)
	})
	administer(s, ops.RegisterRepository,
		func(ctx context.Context, t access.Tenant, in api.RegisterRequest) (api.Registration, error) {
			return t.Register(ctx, in)
		})
	administer(s, ops.ListRepositories,
		func(ctx context.Context, t access.Tenant, _ api.TenantRequest) (api.RegistrationList, error) {
			return t.Repositories(ctx)
		})
	administer(s, ops.WithdrawRepository,
		func(ctx context.Context, t access.Tenant, in api.TenantItemRequest) (none, error) {
			return none{}, t.Withdraw(ctx, in.Name)
		})
}

// administer adds an operation on the tenant that its path names, which need not be the caller's.
func administer[In, Out any](
	s *Server, op ops.Unary[In, Out], f func(context.Context, access.Tenant, In) (Out, error),
) {
	add(s, operation{Op: ops.Op(op)},
		func(ctx context.Context, x *exchange, _ *berth.Runtime, in In) (out Out, _ error) {
			name := x.request.PathValue("tenant")
			tenant, err := access.OpenTenant(s.Store, name)
			if err != nil {
				return out, err
			}
			if op.ID == ops.CreateToken.ID && x.request.Header.Get(httpwire.IdempotencyHeader) != "" {
				return out, fault.New(fault.Invalid,
					"an idempotency key would have the token's secret stored; nothing was made").
					WithHint(
						"leave it out; a repeat fails with exists, and you can then revoke the token and make it again")
			}
			out, err = f(ctx, tenant, in)
			if err == nil && op.Changes {
				s.Logger.Info("administered", "operation", op.ID, "of", name, "tenant", x.caller.Tenant, "token",
					x.caller.Name)
			}
			return out, err
		})
}

// whileValid has a request end with its token. Call stop before the handler returns.
func (s *Server) whileValid(
	ctx context.Context, w http.ResponseWriter, who access.Identity,
) (_ context.Context, stop func()) {
	ctx, unbind := s.tokens.Bind(ctx, who)
	woken := make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		defer close(woken)
		if tokenEnd(ctx) != nil { // a client that neither sends nor reads would hold the handler
			control := http.NewResponseController(w)
			_ = control.SetReadDeadline(time.Now().Add(socketGrace))
			_ = control.SetWriteDeadline(time.Now().Add(socketGrace))
		}
	})
	return ctx, func() {
		if !unwatch() {
			<-woken
		}
		unbind()
	}
}

// tokenEnd says why a request's token is no longer valid, if that has ended the context.
func tokenEnd(ctx context.Context) error {
	if cause := context.Cause(ctx); fault.Is(cause, fault.Unauthorized) {
		return cause
	}
	return nil
}

// interruptedBy explains work that the end of its token cut short.
func (x *exchange) interruptedBy(ended error) error {
	if !x.op.Changes {
		return ended
	}
	return fault.New(fault.OutcomeUnknown, "%s, which cut this request short", ended.Error()).
		WithHint("with another token, look at what was done")
}

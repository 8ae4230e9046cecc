package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// Quota says what the token's own tenant may have, and what it has.
func (c *Client) Quota(ctx context.Context) (api.Quota, error) {
	return ops.GetQuota.Call(ctx, c.target, none{})
}

// Tenant administers one tenant of a server. That takes a token with the admin role.
type Tenant struct {
	c    *Client
	name string
}

// Tenant returns a handle without asking the server. A tenant needs no creating.
func (c *Client) Tenant(name string) Tenant { return Tenant{c: c, name: name} }

// CreateToken makes a token. Only this result has its secret.
func (t Tenant) CreateToken(ctx context.Context, req api.TokenRequest) (api.IssuedToken, error) {
	req.Tenant = t.name
	return ops.CreateToken.Call(ctx, t.c.target, req)
}

// Tokens lists the tenant's tokens.
func (t Tenant) Tokens(ctx context.Context) (api.TokenList, error) {
	return ops.ListTokens.Call(ctx, t.c.target, api.TenantRequest{Tenant: t.name})
}

// RevokeToken refuses a token's requests from now on, and ends those that are open.
func (t Tenant) RevokeToken(ctx context.Context, name string) error {
	_, err := ops.RevokeToken.Call(ctx, t.c.target, api.TenantItemRequest{Tenant: t.name, Name: name})
	return err
}

// Register lets the tenant use a repository. Repeating it does nothing.
func (t Tenant) Register(ctx context.Context, req api.RegisterRequest) (api.Registration, error) {
	req.Tenant = t.name
	return ops.RegisterRepository.Call(ctx, t.c.target, req)
}

// Repositories lists those that the tenant may use.
func (t Tenant) Repositories(ctx context.Context) (api.RegistrationList, error) {
	return ops.ListRepositories.Call(ctx, t.c.target, api.TenantRequest{Tenant: t.name})
}

// Withdraw ends a repository's registration. Its files and workspaces stay.
func (t Tenant) Withdraw(ctx context.Context, name string) error {
	_, err := ops.WithdrawRepository.Call(ctx, t.c.target, api.TenantItemRequest{Tenant: t.name, Name: name})
	return err
}

// Quota says what the tenant may have, and what it has.
func (t Tenant) Quota(ctx context.Context) (api.Quota, error) {
	return ops.GetTenantQuota.Call(ctx, t.c.target, api.TenantRequest{Tenant: t.name})
}

// SetQuota replaces all of the tenant's quota.
func (t Tenant) SetQuota(ctx context.Context, limit api.Resources) error {
	_, err := ops.SetTenantQuota.Call(ctx, t.c.target, api.QuotaRequest{Tenant: t.name, Quota: limit})
	return err
}

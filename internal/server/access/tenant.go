package access

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/state/quota"
	"github.com/berth/berth/store"
)

// longestLife keeps an expiry within what a duration holds.
const longestLife = 100 * 365 * 24 * time.Hour

// Tenant administers one tenant in a store. Its methods are those of the client's Tenant.
type Tenant struct {
	store store.Store
	name  string
}

// OpenTenant checks a tenant's name. A tenant needs no creating.
func OpenTenant(s store.Store, name string) (Tenant, error) {
	return Tenant{store: s, name: name}, CheckName("tenant", name)
}

// NewToken checks a request, and describes the token that it asks for.
func NewToken(req api.TokenRequest) (Token, error) {
	role := cmp.Or(ops.Role(req.Role), ops.Agent)
	token := Token{Identity: Identity{Name: req.Name, Tenant: req.Tenant, Role: role}, Created: time.Now()}
	if req.TTLMS < 0 || req.TTLMS > longestLife.Milliseconds() {
		return token, fault.New(fault.Invalid, "a token cannot expire after %d milliseconds", req.TTLMS).
			WithHint("give a time from now of up to 100 years, or none")
	}
	if req.TTLMS > 0 {
		token.Expires = token.Created.Add(time.Duration(req.TTLMS) * time.Millisecond)
	}
	return token, token.Check()
}

func (t Token) view() api.Token {
	return api.Token{Name: t.Name, Tenant: t.Tenant, Role: string(t.Role), Created: t.Created, Expires: t.Expires}
}

// CreateToken makes a token. Only this result has its secret.
func (t Tenant) CreateToken(ctx context.Context, req api.TokenRequest) (api.IssuedToken, error) {
	req.Tenant = t.name
	token, err := NewToken(req)
	if err != nil {
		return api.IssuedToken{}, err
	}
	made := api.IssuedToken{Token: token.view()}
	made.Secret, err = Tokens{Store: t.store}.Create(ctx, token)
	return made, err
}

// Tokens lists the tenant's tokens.
func (t Tenant) Tokens(ctx context.Context) (api.TokenList, error) {
	tokens, err := Tokens{Store: t.store}.List(ctx, t.name)
	list := api.TokenList{Tokens: []api.Token{}}
	for _, token := range tokens {
		list.Tokens = append(list.Tokens, token.view())
	}
	return list, err
}

// RevokeToken deletes a token.
func (t Tenant) RevokeToken(ctx context.Context, name string) error {
	return Tokens{Store: t.store}.Revoke(ctx, t.name, name)
}

// Register lets the tenant use a repository.
func (t Tenant) Register(ctx context.Context, req api.RegisterRequest) (api.Registration, error) {
	location := strings.TrimSpace(req.Location)
	if !IsURL(location) && !filepath.IsAbs(location) {
		return api.Registration{}, fault.New(fault.Invalid, "%.200q is neither a URL nor an absolute path", location).
			WithHint("name the repository as the server would clone it")
	}
	repo, err := NewRepository(ctx, req.Name, location)
	if err != nil {
		return api.Registration{}, err
	}
	return api.Registration(repo), Repositories{Store: t.store}.Add(ctx, t.name, repo)
}

// Repositories lists those that the tenant may use.
func (t Tenant) Repositories(ctx context.Context) (api.RegistrationList, error) {
	repos, err := Repositories{Store: t.store}.List(ctx, t.name)
	list := api.RegistrationList{Repositories: []api.Registration{}}
	for _, repo := range repos {
		list.Repositories = append(list.Repositories, api.Registration(repo))
	}
	return list, err
}

// Withdraw ends a repository's registration.
func (t Tenant) Withdraw(ctx context.Context, name string) error {
	return Repositories{Store: t.store}.Remove(ctx, t.name, name)
}

// Quota says what the tenant may have. Only a runtime can tell what it has.
func (t Tenant) Quota(ctx context.Context) (api.Quota, error) {
	limit, err := quota.Get(ctx, t.store, t.name)
	return api.Quota{Tenant: t.name, Quota: limit}, err
}

// SetQuota replaces all of the tenant's quota.
func (t Tenant) SetQuota(ctx context.Context, limit api.Resources) error {
	return quota.Set(ctx, t.store, t.name, limit)
}

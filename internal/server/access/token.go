// Package access says who may use a server: its tokens, their roles and
// tenants, and the repositories that the operator has registered.
package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Tokens are kept outside every tenant, because a request's tenant is known
// only once its token has been found: once by digest, and once by name.
const (
	byDigest = "token"
	byName   = "token-name"
	// secretPrefix lets scanners recognise a token that has leaked.
	secretPrefix = "berth_"
	maxName      = 63
)

// Identity is who made a request.
type Identity struct {
	// Name is the token's; it is unique in the tenant.
	Name   string   `json:"name"`
	Tenant string   `json:"tenant"`
	Role   ops.Role `json:"role"`
	// digest tells the token from a later one of the same name.
	digest string
}

// Token describes a bearer token. The secret is not in it, nor stored anywhere.
type Token struct {
	Identity
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
}

// Tokens keeps bearer tokens in a store, so every replica honours them at once.
type Tokens struct{ Store store.Store }

// Digest is what is stored of a secret. That has 130 random bits, so a fast hash with no
// salt protects it.
func Digest(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// System owns the stored items that belong to no tenant.
var System = store.Key{Tenant: "_system"}

// CheckName refuses what cannot be the name of a tenant, token or repository.
func CheckName(what, name string) error {
	plain := func(r rune) bool { return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' }
	if name == "" || len(name) > maxName || !plain(rune(name[0])) ||
		strings.ContainsFunc(name, func(r rune) bool { return !plain(r) && !strings.ContainsRune("-_.", r) }) {
		return fault.New(fault.Invalid, "%.80q cannot be the name of a %s", name, what).
			WithHint("use up to %d letters, digits, '-', '_' and '.', starting with a letter or a digit", maxName)
	}
	return nil
}

// Check refuses an identity that no token can have.
func (i Identity) Check() error {
	if !slices.Contains(ops.Roles(), i.Role) {
		return fault.New(fault.Invalid, "there is no role %q", i.Role).
			WithHint("choose reader, agent, operator or admin")
	}
	if err := CheckName("tenant", i.Tenant); err != nil {
		return err
	}
	return CheckName("token", i.Name)
}

// Create stores a token and returns its secret, for the only time.
func (t Tokens) Create(ctx context.Context, token Token) (secret string, err error) {
	if err := token.Check(); err != nil {
		return "", err
	}
	secret = secretPrefix + rand.Text()
	value, err := json.Marshal(token)
	if err != nil {
		return "", err
	}
	named := store.Item{Kind: byName, Name: token.Tenant + "/" + token.Name, Value: []byte(Digest(secret))}
	_, err = t.Store.Apply(ctx, store.Batch{Owner: System, Changes: []store.Change{
		{Item: named, Compare: true},
		{Item: store.Item{Kind: byDigest, Name: Digest(secret), Value: value}},
	}})
	if fault.Is(err, fault.StaleRead) {
		return "", fault.New(fault.Exists, "tenant %s already has a token %s", token.Tenant, token.Name).
			WithHint("choose another name, or first: berth token revoke %s", token.Name)
	}
	return secret, err
}

const newTokenHint = "set BERTH_TOKEN to one from berth token create, which the server's admin runs"

// Authenticate returns whose a secret is. It fails with unauthorized.
func (t Tokens) Authenticate(ctx context.Context, secret string) (Identity, error) {
	return t.Lookup(ctx, Digest(secret))
}

// Lookup is [Tokens.Authenticate] for the [Digest] of a secret. A credential that stands
// for a token keeps that, and so ends with the token, even if its name is used again.
func (t Tokens) Lookup(ctx context.Context, digest string) (Identity, error) {
	refusal := fault.New(fault.Unauthorized, "the token is missing, wrong or revoked").WithHint(newTokenHint)
	token, err := t.withDigest(ctx, digest)
	if fault.Is(err, fault.NotFound) {
		return Identity{}, refusal
	}
	if err == nil {
		err = token.checkExpiry()
	}
	if err != nil {
		return Identity{}, err
	}
	return token.Identity, nil
}

func (t Tokens) withDigest(ctx context.Context, digest string) (token Token, _ error) {
	item, err := t.Store.Item(ctx, System, byDigest, digest)
	if err == nil {
		err = json.Unmarshal(item.Value, &token)
	}
	token.digest = digest
	return token, err
}

// current reads the token behind an identity, or fails with not_found. One that did not
// come from a secret stands for whichever token has its name.
func (t Tokens) current(ctx context.Context, who Identity) (Token, error) {
	if who.digest == "" {
		named, err := t.Store.Item(ctx, System, byName, who.Tenant+"/"+who.Name)
		if err != nil {
			return Token{}, err
		}
		who.digest = string(named.Value)
	}
	return t.withDigest(ctx, who.digest)
}

func (t Token) checkExpiry() error {
	if t.Expires.IsZero() || time.Now().Before(t.Expires) {
		return nil
	}
	return fault.New(fault.Unauthorized, "the token %s expired at %s", t.Name, t.Expires.UTC().Format(time.RFC3339)).
		WithHint(newTokenHint)
}

// List returns a tenant's tokens by name.
func (t Tokens) List(ctx context.Context, tenant string) ([]Token, error) {
	all, err := decodeAll[Token](t.Store.Items(ctx, store.ItemQuery{Owner: System, Kind: byDigest}))
	all = slices.DeleteFunc(all, func(token Token) bool { return token.Tenant != tenant })
	slices.SortFunc(all, func(a, b Token) int { return strings.Compare(a.Name, b.Name) })
	return all, err
}

// Revoke deletes a token, and the previews that it asked for. It fails with not_found.
func (t Tokens) Revoke(ctx context.Context, tenant, name string) error {
	named, err := t.Store.Item(ctx, System, byName, tenant+"/"+name)
	if fault.Is(err, fault.NotFound) {
		return fault.New(fault.NotFound, "tenant %s has no token %s", tenant, name).
			WithHint("berth token ls lists them")
	} else if err != nil {
		return err
	}
	previews, err := decodeAll[record.Preview](
		t.Store.Items(ctx, store.ItemQuery{Owner: System, Kind: record.PreviewKind}))
	if err != nil {
		return err
	}
	changes := []store.Change{
		{Item: named, Delete: true, Compare: true},
		{Item: store.Item{Kind: byDigest, Name: string(named.Value)}, Delete: true},
	}
	for _, p := range previews {
		if p.Tenant == tenant && p.Token == name {
			changes = append(changes, p.Deletion())
		}
	}
	_, err = t.Store.Apply(ctx, store.Batch{Owner: System, Changes: changes})
	return err
}

func decodeAll[T any](items []store.Item, err error) ([]T, error) {
	all := make([]T, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		err = json.Unmarshal(items[i].Value, &all[i])
	}
	return all, err
}

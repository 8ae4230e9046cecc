// Package trust remembers what the operator has granted each repository, and
// divides what a contract asks for into what it gets and what is withheld.
package trust

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Kind is that of the tenant's items that hold trust. Each is named by its scope.
const Kind = "trust"

// Repository is the subject of trust.
type Repository struct {
	Store  store.Store
	Tenant string
	// Scope is its common git directory. Fingerprint keeps another repository
	// that is cloned to the same path from inheriting the trust.
	Scope, Fingerprint string
}

// Of returns the repository that a workspace's contract came from.
func Of(s store.Store, w record.Workspace) Repository {
	return Repository{Store: s, Tenant: w.Tenant, Scope: w.Scope, Fingerprint: w.First().Fingerprint}
}

// OfCheckout returns the repository that a checkout belongs to.
func OfCheckout(ctx context.Context, s store.Store, tenant string, source git.Repo) (Repository, error) {
	fingerprint, err := source.Fingerprint(ctx)
	return Repository{Store: s, Tenant: tenant, Scope: source.CommonDir, Fingerprint: fingerprint}, err
}

// entry is the stored form.
type entry struct {
	Fingerprint string     `json:"fingerprint,omitempty"`
	Granted     api.Access `json:"granted"`
	// Allowed are hosts that every workspace gets, whatever its contract asks for.
	Allowed []string `json:"allowed,omitempty"`
	// Remotes lets git in every workspace fetch, and push its own branch, through the host.
	Remotes bool `json:"remotes,omitempty"`
}

// Granted returns all that the operator has granted to contracts.
func (r Repository) Granted(ctx context.Context) (api.Access, error) {
	e, _, err := r.read(ctx)
	return e.Granted, err
}

// Allowed returns the hosts that the operator has opened to every workspace.
func (r Repository) Allowed(ctx context.Context) ([]string, error) {
	e, _, err := r.read(ctx)
	return e.Allowed, err
}

func (r Repository) read(ctx context.Context) (e entry, version int64, err error) {
	item, err := r.Store.Item(ctx, store.Key{Tenant: r.Tenant}, Kind, r.Scope)
	if fault.Is(err, fault.NotFound) {
		return e, 0, nil
	} else if err != nil {
		return e, 0, err
	}
	if err := json.Unmarshal(item.Value, &e); err != nil {
		return entry{}, 0, fault.New(fault.Damaged, "the repository's trust cannot be read: %w", err).
			WithHint("start again: berth trust --revoke")
	}
	if !git.SameFingerprint(e.Fingerprint, r.Fingerprint) && !git.SameFingerprint(r.Fingerprint, e.Fingerprint) {
		e = entry{}
	}
	return e, item.Version, nil
}

// Grant adds to what is granted.
func (r Repository) Grant(ctx context.Context, more api.Access) error {
	return r.update(ctx, "trust.granted", func(e *entry) { e.Granted = join(e.Granted, Without(more, e.Granted)) })
}

// Allow opens hosts to every workspace, or closes them.
func (r Repository) Allow(ctx context.Context, req api.AllowRequest) error {
	return r.update(ctx, AllowEvent(req), func(e *entry) { e.Allowed = Apply(e.Allowed, req) })
}

// Remotes reports whether git in a workspace may use the remotes through the host.
func (r Repository) Remotes(ctx context.Context) (bool, error) {
	e, _, err := r.read(ctx)
	return e.Remotes, err
}

// SetRemotes gives that consent, or takes it back.
func (r Repository) SetRemotes(ctx context.Context, trusted bool) error {
	event := "remotes.revoked"
	if trusted {
		event = "remotes.trusted"
	}
	return r.update(ctx, event, func(e *entry) { e.Remotes = trusted })
}

// Apply returns a list of allowed hosts as a request leaves it.
func Apply(allowed []string, req api.AllowRequest) []string {
	if req.Revoke {
		return minus(allowed, req.Hosts)
	}
	return minus(slices.Concat(allowed, req.Hosts), nil)
}

// AllowEvent is the type of the event that records a request.
func AllowEvent(req api.AllowRequest) string {
	if req.Revoke {
		return "hosts.revoked"
	}
	return "hosts.allowed"
}

func (r Repository) update(ctx context.Context, event string, edit func(*entry)) error {
	for {
		old, version, err := r.read(ctx)
		e := old
		edit(&e)
		same := None(Without(e.Granted, old.Granted)) && slices.Equal(e.Allowed, old.Allowed) &&
			e.Remotes == old.Remotes
		if err != nil || same {
			return err
		}
		e.Fingerprint = r.Fingerprint
		value, err := json.Marshal(e)
		if err != nil {
			return err
		}
		err = r.change(ctx, event, store.Change{Item: store.Item{Value: value, Version: version}, Compare: true})
		if !fault.Is(err, fault.StaleRead) {
			return err
		}
	}
}

// Revoke withdraws every grant.
func (r Repository) Revoke(ctx context.Context) error {
	return r.change(ctx, "trust.revoked", store.Change{Delete: true})
}

func (r Repository) change(ctx context.Context, event string, c store.Change) error {
	c.Kind, c.Name = Kind, r.Scope
	_, err := r.Store.Apply(ctx, store.Batch{
		Owner: store.Key{Tenant: r.Tenant}, Changes: []store.Change{c},
		Events: []api.Event{{ID: rand.Text(), Time: time.Now(), Type: event}},
	})
	return err
}

// Verdict divides what was asked for.
type Verdict struct{ Given, Withheld api.Access }

// Judge decides on what a contract asks for. Paths are judged by where they
// lead for env, so a link that has been changed needs trust again. What the
// operator's configuration gives every sandbox needs none.
func (r Repository) Judge(
	ctx context.Context, asked api.Access, env caller.Environ, everyone config.Sandbox,
) (Verdict, error) {
	if None(asked) {
		return Verdict{}, nil
	}
	granted, err := r.Granted(ctx)
	if err != nil {
		return Verdict{}, err
	}
	asked, err = Resolve(env, asked)
	if err != nil {
		return Verdict{}, err
	}
	common, err := Resolve(env, api.Access{
		Hosts: everyone.Hosts, HostPorts: everyone.HostPorts, Read: everyone.Read, Write: everyone.Write,
	})
	withheld := Without(asked, join(granted, common))
	return Verdict{Given: Without(asked, withheld), Withheld: withheld}, err
}

// Resolve returns the access with real paths.
func Resolve(env caller.Environ, a api.Access) (_ api.Access, err error) {
	a.Read, a.Write = slices.Clone(a.Read), slices.Clone(a.Write)
	for _, paths := range [][]string{a.Read, a.Write} {
		for i, path := range paths {
			paths[i], err = config.Resolve(env, path)
			if err != nil {
				return api.Access{}, err
			}
		}
	}
	return a, nil
}

// None reports whether the access is empty.
func None(a api.Access) bool {
	return len(a.Secrets)+len(a.Hosts)+len(a.HostPorts)+len(a.Read)+len(a.Write) == 0
}

// Without returns what a has and b lacks, each thing once.
func Without(a, b api.Access) api.Access {
	return api.Access{
		Secrets: minus(a.Secrets, b.Secrets), Hosts: minus(a.Hosts, b.Hosts),
		HostPorts: minus(a.HostPorts, b.HostPorts), Read: minus(a.Read, b.Read), Write: minus(a.Write, b.Write),
	}
}

func minus[T comparable](all, taken []T) (left []T) {
	seen := map[T]bool{}
	for _, v := range taken {
		seen[v] = true
	}
	for _, v := range all {
		if !seen[v] {
			left, seen[v] = append(left, v), true
		}
	}
	return left
}

func join(a, b api.Access) api.Access {
	return api.Access{
		Secrets: slices.Concat(a.Secrets, b.Secrets), Hosts: slices.Concat(a.Hosts, b.Hosts),
		HostPorts: slices.Concat(a.HostPorts, b.HostPorts),
		Read:      slices.Concat(a.Read, b.Read), Write: slices.Concat(a.Write, b.Write),
	}
}

package profile

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

const consentKind = "profile"

// Consent is what a tenant's operator has confirmed, for every repository.
type Consent struct {
	Store  store.Store
	Tenant string
}

// grants lists each thing that a profile gives.
func grants(p Profile) (list []string) {
	for _, port := range p.HostPorts {
		list = append(list, fmt.Sprint("port ", port))
	}
	kinds := map[string][]string{"host ": p.Hosts, "env ": p.Env, "login ": p.Login, "settings ": p.Settings}
	if p.Renew {
		kinds["renew "] = p.Login
	}
	for kind, values := range kinds {
		for _, value := range values {
			list = append(list, kind+value)
		}
	}
	return list
}

// Covers reports whether a profile gives nothing beyond what was confirmed
// under its name, so that only one which has grown is asked about again.
func (c Consent) Covers(ctx context.Context, p Profile) (bool, error) {
	item, err := c.Store.Item(ctx, store.Key{Tenant: c.Tenant}, consentKind, p.Name)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return false, err
	}
	var confirmed []string
	_ = json.Unmarshal(item.Value, &confirmed) // what cannot be read confirms nothing
	return !slices.ContainsFunc(grants(p), func(grant string) bool { return !slices.Contains(confirmed, grant) }), nil
}

// Require fails with untrusted until a profile has been confirmed.
func (c Consent) Require(ctx context.Context, p Profile) error {
	if confirmed, err := c.Covers(ctx, p); err != nil || confirmed {
		return err
	}
	return fault.New(fault.Untrusted, "the profile %s has not been confirmed, so the agent was not started", p.Name).
		WithHint("see what it gives:  berth profile %s\nand agree to that:  berth profile %[1]s --confirm", p.Name)
}

// Give confirms a profile, in place of what was confirmed under its name.
func (c Consent) Give(ctx context.Context, p Profile) error {
	value, err := json.Marshal(grants(p))
	if err != nil {
		return err
	}
	return c.change(ctx, "profile.confirmed",
		store.Change{Item: store.Item{Kind: consentKind, Name: p.Name, Value: value}})
}

// Revoke withdraws a confirmation.
func (c Consent) Revoke(ctx context.Context, name string) error {
	return c.change(ctx, "profile.revoked", store.Change{Item: store.Item{Kind: consentKind, Name: name}, Delete: true})
}

func (c Consent) change(ctx context.Context, event string, change store.Change) error {
	_, err := c.Store.Apply(ctx, store.Batch{
		Owner: store.Key{Tenant: c.Tenant}, Changes: []store.Change{change},
		Events: []api.Event{
			{ID: rand.Text(), Time: time.Now(), Type: event, Attrs: map[string]string{"profile": change.Name}},
		},
	})
	return err
}

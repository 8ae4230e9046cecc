package quota

import (
	"context"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// unleasedFor is how long a claim stands that has no lease behind it, such as that of
// a workspace whose record is about to be stored.
const unleasedFor = time.Minute

// Claim is what a workspace is about to have.
type Claim struct {
	ID string `json:"id"`
	// Name is equal for workspaces of which only one can come to exist.
	Name  string        `json:"name"`
	Needs api.Resources `json:"needs"`
	// Lease is the fencing token under which it is made, if the record exists.
	Lease int64     `json:"lease,omitempty"`
	Made  time.Time `json:"made"`
}

// Take adds a claim unless judge refuses. Judge gets the other claims, and must read the
// records itself: then it misses nothing that has been granted, at any replica. It is
// called again if a claim was taken or given back meanwhile.
func Take(ctx context.Context, s store.Store, tenant string, claim Claim, judge func(others []Claim) error) error {
	return update(ctx, s, tenant, func(claims []Claim) (others []Claim, _ error) {
		for _, c := range claims {
			stands, err := c.stands(ctx, s, tenant)
			if err != nil {
				return nil, err
			}
			if stands && c.ID != claim.ID {
				others = append(others, c)
			}
		}
		claim.Made = time.Now()
		err := judge(others)
		return append(others, claim), err
	})
}

// GiveBack ends a claim, once the record shows it or never will.
func GiveBack(ctx context.Context, s store.Store, tenant, id string) error {
	return update(ctx, s, tenant, func(claims []Claim) ([]Claim, error) {
		return slices.DeleteFunc(claims, func(c Claim) bool { return c.ID == id }), nil
	})
}

// stands is false for a claim whose maker has died.
func (c Claim) stands(ctx context.Context, s store.Store, tenant string) (bool, error) {
	if c.Lease == 0 {
		return time.Since(c.Made) < unleasedFor, nil
	}
	r, err := s.Get(ctx, store.Key{Tenant: tenant, ID: c.ID})
	if fault.Is(err, fault.NotFound) {
		return false, nil
	}
	return r.Lease.Token == c.Lease && r.Lease.Holder.ID != "" && time.Now().Before(r.Lease.Expires), err
}

func update(ctx context.Context, s store.Store, tenant string, change func([]Claim) ([]Claim, error)) error {
	for {
		var claims []Claim
		version, err := read(ctx, s, tenant, claimsName, &claims)
		if err == nil {
			claims, err = change(claims)
		}
		if err != nil {
			return err
		}
		put := store.Change{Item: store.Item{Name: claimsName, Version: version}, Compare: true}
		err = write(ctx, s, tenant, put, claims)
		if !fault.Is(err, fault.StaleRead) {
			return err
		}
	}
}

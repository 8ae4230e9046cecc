// Package verdict remembers how validation went, by the git trees that it ran on
// and the contract that it followed.
package verdict

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

const kind = "verdict"

// Subject is what a verdict is about. Subjects compare with ==.
type Subject struct{ tenant, digest string }

// Of names some trees under a contract. Trees has one for each of w.Repos, in
// that order. Every workspace of the same repositories gives the same subject.
func Of(w record.Workspace, trees []string, c contract.Contract) Subject {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q\n", c.Digest())
	for i, r := range w.Repos {
		fmt.Fprintf(sum, "%q %q\n", r.Git.CommonDir, trees[i])
	}
	return Subject{w.Tenant, fmt.Sprintf("%x", sum.Sum(nil))}
}

// Verdict is the outcome of the last validation. Its JSON is a stored format.
type Verdict struct {
	Passed bool `json:"passed"`
	// Clean says that the sandbox held nothing but the trees and their own set-up,
	// so that a pass did not depend on a file that will not land.
	Clean bool      `json:"clean,omitempty"`
	Time  time.Time `json:"time"`
}

// Lookup costs one read of the store. Found is false for what was never validated.
func Lookup(ctx context.Context, s store.Store, about Subject) (v Verdict, found bool, err error) {
	item, err := s.Item(ctx, store.Key{Tenant: about.tenant}, kind, about.digest)
	if fault.Is(err, fault.NotFound) {
		return v, false, nil
	} else if err != nil {
		return v, false, err
	}
	if json.Unmarshal(item.Value, &v) != nil {
		return Verdict{}, false, nil // validating again replaces it
	}
	return v, true, nil
}

// Remember replaces the subject's verdict, except that a pass in a used sandbox
// adds nothing to one in a clean sandbox.
func Remember(ctx context.Context, s store.Store, about Subject, v Verdict) error {
	known, _, err := Lookup(ctx, s, about)
	if err != nil || known.Passed && known.Clean && v.Passed && !v.Clean {
		return err
	}
	v.Time = time.Now()
	value, err := json.Marshal(v)
	if err != nil {
		return err
	}
	put := store.Change{Item: store.Item{Kind: kind, Name: about.digest, Value: value}}
	_, err = s.Apply(ctx, store.Batch{Owner: store.Key{Tenant: about.tenant}, Changes: []store.Change{put}})
	return err
}

// Expire forgets a tenant's verdicts from before a time.
func Expire(ctx context.Context, s store.Store, tenant string, before time.Time) error {
	owner := store.Key{Tenant: tenant}
	items, err := s.Items(ctx, store.ItemQuery{Owner: owner, Kind: kind})
	if err != nil {
		return err
	}
	var old []store.Change
	for _, item := range items {
		var v Verdict
		if json.Unmarshal(item.Value, &v) != nil || v.Time.Before(before) {
			old = append(old, store.Change{Item: store.Item{Kind: kind, Name: item.Name}, Delete: true})
		}
	}
	for changes := range slices.Chunk(old, 500) {
		if _, err := s.Apply(ctx, store.Batch{Owner: owner, Changes: changes}); err != nil {
			return err
		}
	}
	return nil
}

package status

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
)

// pairs remembers the last merge of each two worktrees whose changes meet.
type pairs struct {
	mu     sync.Mutex
	merges map[[2]side]merge
}

// side is a worktree of a workspace.
type side struct{ id, rel string }

type merge struct {
	tips      [2]string
	conflicts []string
}

// counterpart is another workspace's draft of the same repository.
type counterpart struct {
	peer *report
	at   int
}

func (c counterpart) draft() git.Draft { return c.peer.drafts[c.at] }

// key is the same whichever of the two asks.
func (c counterpart) key(other counterpart) (sides [2]side, tips [2]string) {
	if other.peer.record.ID < c.peer.record.ID {
		c, other = other, c
	}
	for i, one := range []counterpart{c, other} {
		d := one.draft()
		sides[i], tips[i] = side{one.peer.record.ID, d.Worktree.Rel}, d.Tip
	}
	return sides, tips
}

// target is the branch that a draft is meant for, itself or through its parent.
func (c counterpart) target() string {
	rel := c.peer.drafts[c.at].Worktree.Rel
	for _, r := range c.peer.record.Repos {
		if r.Rel == "." || subpath.Within(r.Rel, rel) {
			return r.Target
		}
	}
	return ""
}

// clashesOf returns a workspace's conflicts with its targets, and then with its peers in their order.
func (ps *pairs) clashesOf(ctx context.Context, r *report, peers []*report) (clashes []clash, _ error) {
	for _, c := range r.status.Conflicts {
		clashes = append(clashes, clash{Conflict: c})
	}
	files := map[*report][]string{}
	for at, d := range r.drafts {
		own := counterpart{r, at}
		others := own.meeting(peers)
		conflicts, err := ps.merge(ctx, own, others)
		if err != nil {
			return nil, err
		}
		for i, other := range others {
			blamed := d.Worktree.Blame(conflicts[i], r.footprints[at], other.peer.footprints[other.at])
			files[other.peer] = append(files[other.peer], blamed...)
		}
	}
	for _, peer := range peers {
		if len(files[peer]) > 0 {
			conflict := api.Conflict{With: peer.record.Name, Files: git.Distinct(files[peer]...)}
			clashes = append(clashes, clash{conflict, peer})
		}
	}
	return clashes, nil
}

// meeting finds the drafts that are on their way to the same branch, and have changed the same paths.
func (c counterpart) meeting(peers []*report) (others []counterpart) {
	own, repository := c.peer.footprints[c.at], c.draft().Worktree.Repo.CommonDir
	if own.Empty() || c.peer.status.Landed {
		return nil
	}
	for _, peer := range peers {
		if peer == c.peer || peer.status.Landed {
			continue
		}
		for at := range peer.drafts {
			other := counterpart{peer, at}
			if peer.drafts[at].Worktree.Repo.CommonDir == repository && own.Meets(peer.footprints[at]) &&
				other.target() == c.target() {
				others = append(others, other)
			}
		}
	}
	return others
}

// merge returns the paths that conflict with each of the others, and asks git about those that have changed.
func (ps *pairs) merge(ctx context.Context, own counterpart, others []counterpart) ([][]string, error) {
	conflicts := make([][]string, len(others))
	var stale []int
	var drafts []git.Draft
	ps.mu.Lock()
	for i, other := range others {
		sides, tips := own.key(other)
		if last := ps.merges[sides]; last.tips == tips {
			conflicts[i] = last.conflicts
		} else {
			stale, drafts = append(stale, i), append(drafts, other.draft())
		}
	}
	ps.mu.Unlock()
	if len(stale) == 0 {
		return conflicts, nil
	}
	found, err := own.draft().ConflictsWith(ctx, own.target(), drafts)
	if err != nil {
		return nil, err
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.merges == nil {
		ps.merges = map[[2]side]merge{}
	}
	for n, i := range stale {
		sides, tips := own.key(others[i])
		conflicts[i], ps.merges[sides] = slices.Clip(found[n]), merge{tips, found[n]}
	}
	return conflicts, nil
}

func (ps *pairs) forget(id string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	maps.DeleteFunc(ps.merges, func(sides [2]side, _ merge) bool { return sides[0].id == id || sides[1].id == id })
}

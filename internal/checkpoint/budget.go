package checkpoint

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
)

const (
	// maxCheckpoints bounds a history by count, as the budget does by size.
	maxCheckpoints = 2000
	// recent is how many of the latest checkpoints are never thinned.
	recent = 10
	// countEvery is how much may be stored before the total is counted again.
	countEvery = 16 << 20
	// reserve is how much a step may store however full the budgets are, so
	// that edits can still be undone after a large file has used them up.
	reserve = 1 << 20
)

// budget keeps a history within its bounds: it says how much a step may store,
// and thins old checkpoints.
type budget struct {
	deps
	history *history
	// uncounted is how much has been stored since the total was last checked.
	uncounted int64
}

// leastCost is what storing a file of some size is sure to take. One that was in
// chunks before may have changed only by its growth.
func leastCost(before version, size int64) int64 {
	if before.storage == inChunks && size > maxWhole {
		return max(0, size-before.Size)
	}
	return size
}

func overBudget() version { return version{Entry: scan.Entry{Kind: scan.File, Skip: scan.OverBudget}} }

// admit returns the files that the budgets have room for at their least cost, and
// how much room that leaves. It marks the others as skipped. Those that have to
// be held go first, and then the cheapest.
func (bg *budget) admit(ctx context.Context, files []*change, hold []string) ([]*change, int64, error) {
	cost := func(c *change) int64 { return leastCost(c.before, c.after.Size) }
	var least, most int64
	for _, c := range files {
		least, most = plus(least, cost(c)), plus(most, c.after.Size)
	}
	room, err := bg.room(ctx, least, most)
	if err != nil || least <= room {
		return files, room - least, err
	}
	rank := func(c *change) int64 {
		if slices.Contains(hold, c.path) {
			return -1
		}
		return cost(c)
	}
	byRank := func(a, b *change) int { return cmp.Compare(rank(a), rank(b)) }
	for _, c := range slices.SortedStableFunc(slices.Values(files), byRank) {
		if cost(c) > room {
			c.after = overBudget()
		} else {
			room -= cost(c)
		}
	}
	return slices.DeleteFunc(slices.Clone(files), func(c *change) bool { return c.after.Skip != scan.Held }), room, nil
}

// room returns how much a step may store that needs between least and most.
func (bg *budget) room(ctx context.Context, least, most int64) (int64, error) {
	budget := int64(bg.config.Limits.WorkspaceBudget)
	always := min(reserve, budget/8)
	if most <= always && bg.uncounted+most < countEvery {
		return always, nil
	}
	// No one step may crowd out the whole history.
	room := budget / 2
	if bg.history.used+min(most, room) > budget {
		room = min(room, budget-bg.history.presentSize())
	}
	if total := int64(bg.config.Limits.TotalBudget); bg.uncounted+least >= min(countEvery, total/8) {
		bg.uncounted = 0
		for info, err := range bg.archive.Blobs.All(ctx, bg.archive.Key.Tenant) {
			if err != nil {
				return 0, err
			}
			total -= info.Stored
		}
		room = min(room, total)
		if total < most {
			bg.uncounted = countEvery
			bg.config.Reclaim()
		}
	}
	return max(room, always), nil
}

func noteOverBudget(ctx context.Context, files []*change) {
	var skipped []string
	for _, c := range files {
		if c.after.Skip == scan.OverBudget {
			skipped = append(skipped, c.path)
		}
	}
	if len(skipped) > 0 {
		caller.Note(ctx, "checkpoints leave out %s: "+
			"storing that would overrun a budget in the [checkpoints] table of config.toml", git.Few(skipped))
	}
}

// plus adds a size that a guest has claimed, without overflowing.
func plus(sum, size int64) int64 { return min(sum+min(size, 1<<61), 1<<61) }

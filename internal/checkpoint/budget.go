package checkpoint

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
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
	first := setOf(hold)
	rank := func(c *change) int64 {
		if first[c.path] {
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

// thinIfNeeded thins a history that has outgrown its bounds, by enough that the next
// steps need not.
func (bg *budget) thinIfNeeded(ctx context.Context) {
	budget := int64(bg.config.Limits.WorkspaceBudget)
	if bg.history.restoring || bg.history.used <= budget && len(bg.history.headers) <= maxCheckpoints {
		return
	}
	if n, err := bg.thin(ctx, budget/4*3); err != nil {
		caller.Note(ctx, "old checkpoints could not be thinned: %v", err)
	} else if n > 0 {
		bg.config.Reclaim()
	}
}

// thin drops the oldest automatic checkpoints until the rest need at most size
// bytes, or none is left to drop. It returns how many went.
func (bg *budget) thin(ctx context.Context, size int64) (dropped int, _ error) {
	// What a round frees is an estimate, since later checkpoints still need
	// those of its files that have not changed again. So rounds grow.
	for bg.history.used > size || len(bg.history.headers) > maxCheckpoints {
		drop, excess, count := map[int64]bool{}, bg.history.used-size, dropped/2
		if len(bg.history.headers) > maxCheckpoints {
			count = len(bg.history.headers) - maxCheckpoints/4*3
		}
		for _, h := range bg.history.headers[1:max(1, len(bg.history.headers)-recent)] {
			if excess <= 0 && len(drop) >= count {
				break
			}
			if h.Label == "" && h.ID != bg.history.intent.Target && h.ID != bg.history.intent.Saved &&
				(h.Kind != api.CheckpointCreated || h.Step == Revived || h.Step == putBackStep) {
				drop[h.ID] = true
				for _, stored := range h.Blobs {
					excess -= stored
				}
			}
		}
		if len(drop) == 0 {
			break
		}
		if err := bg.drop(ctx, drop); err != nil {
			return dropped, err
		}
		dropped += len(drop)
	}
	if dropped == 0 {
		return 0, nil
	}
	return dropped, bg.prunePins(ctx)
}

// drop removes checkpoints, in one write. Their steps become part of the step
// of the next one that stays.
func (bg *budget) drop(ctx context.Context, ids map[int64]bool) error {
	var (
		kept  []header
		batch []store.Change
		start int
	)
	for i, h := range bg.history.headers {
		if ids[h.ID] {
			item := store.Item{Kind: checkpointKind, Name: h.itemName()}
			batch = append(batch, store.Change{Item: item, Delete: true})
			continue
		}
		if start < i && !h.Afresh {
			var err error
			h, err = bg.merge(ctx, bg.history.headers[start:i+1])
			if err != nil {
				return err
			}
			h.Git = gitChanged(kept[len(kept)-1].States, h.States)
			item, err := h.put()
			if err != nil {
				return err
			}
			batch = append(batch, item)
		}
		kept, start = append(kept, h), i+1
	}
	if err := bg.config.Lease.Apply(ctx, batch); err != nil {
		bg.history.headers = nil
		return err
	}
	bg.history.headers = kept
	bg.history.recount()
	return nil
}

// merge returns the last of a run of checkpoints, with the steps of all.
func (bg *budget) merge(ctx context.Context, run []header) (header, error) {
	h := run[len(run)-1]
	changes, err := bg.archive.steps(ctx, run)
	if err != nil {
		return h, err
	}
	extra, err := bg.archive.readChanges(ctx, h.Extra)
	if err != nil {
		return h, err
	}
	h.Blobs = map[store.Digest]int64{}
	need := func(d store.Digest) {
		if size, ok := bg.history.blobs[d]; ok {
			h.Blobs[d] = size
		}
	}
	need(h.Snapshot)
	need(h.Extra)
	for _, c := range slices.Concat(changes, extra) {
		blobs, err := bg.archive.blobsOf(ctx, c.after)
		if fault.Is(err, fault.Damaged) {
			// Later versions may count on the chunks of a list that cannot be read.
			for _, earlier := range run {
				maps.Copy(h.Blobs, earlier.Blobs)
			}
		} else if err != nil {
			return h, err
		}
		for _, d := range blobs {
			need(d)
		}
	}
	times, err := bg.archive.times(ctx, run)
	if err != nil {
		return h, err
	}
	if err := bg.archive.setTimes(ctx, &h, times); err != nil {
		return h, err
	}
	err = bg.archive.setStep(ctx, &h, changes)
	return h, err
}

// prunePins lets go of the git objects that only dropped checkpoints needed.
func (bg *budget) prunePins(ctx context.Context) error {
	needed, states := map[string]bool{}, map[git.State]bool{}
	for _, h := range bg.history.headers {
		for _, state := range h.States {
			states[state] = true
		}
		changes, err := bg.archive.step(ctx, h)
		if err != nil && !fault.Is(err, fault.Damaged) {
			return err
		}
		for _, c := range changes {
			if c.after.storage == inCommit {
				needed[heldPrefix+c.after.name] = true
			}
		}
	}
	keep := slices.Collect(maps.Keys(states))
	if bg.config.Git != nil {
		if err := bg.config.Git.Prune(ctx, keep); err != nil {
			return err
		}
	}
	for _, worktree := range bg.config.Worktrees {
		if _, err := os.Stat(worktree.Repo.CommonDir); err != nil {
			continue // a repository that is gone has no refs
		}
		if bg.config.Git == nil {
			if err := private.Prune(ctx, worktree, bg.workspace().Dir.Host(), keep); err != nil {
				return err
			}
		}
		pins, err := worktree.Store().Pins()
		if err != nil {
			return err
		}
		for name := range pins {
			if !strings.HasPrefix(name, heldPrefix) || needed[name] {
				continue
			}
			if err := worktree.Store().Pin(ctx, name, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

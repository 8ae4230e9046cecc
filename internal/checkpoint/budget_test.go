package checkpoint_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/store"
)

// collect runs a collection in which only the given workspaces are this
// process's own.
func (w *world) collect(limits config.Checkpoints, live ...*space) (checkpoint.Collected, error) {
	return checkpoint.Collect(w.ctx, checkpoint.Collection{
		Store: w.store, Blobs: w.blobs, Tenant: tenant, Limits: limits,
		Live: func(key store.Key) *checkpoint.Log {
			if i := slices.IndexFunc(live, func(s *space) bool { return s.config.Lease.Key() == key }); i >= 0 {
				return live[i].Log
			}
			return nil
		},
		Borrow: func(context.Context, store.Key, func(*checkpoint.Log) error) error {
			return fault.New(fault.Busy, "taken")
		},
	})
}

func TestOldAutomaticCheckpointsAreThinnedAndLabelledOnesStay(t *testing.T) {
	t.Parallel()
	const budget = 400_000
	s := newWorld(t, nil).space(func(c *checkpoint.Config) { c.Limits.WorkspaceBudget = budget })
	trees := map[string]tree{"1": {}}
	for i := range 45 {
		s.write(map[string]string{"churn": noise(20_000), fmt.Sprint("kept", i%20): strconv.Itoa(i)})
		o := checkpoint.Options{Step: "edit"}
		if i == 3 {
			o.Label = "early"
		}
		trees[s.take(o).ID] = s.read()
	}
	timeline := s.timeline()
	if len(timeline) > 22 || timeline[1].Label != "early" {
		t.Fatalf("%d checkpoints stay, the second labelled %q", len(timeline), timeline[1].Label)
	}
	done, err := s.collect(s.config.Limits, s)
	s.must(err)
	if done.FreedBytes < 20*20_000 || s.stored() > budget+1000 {
		t.Errorf("freed %d bytes and left %d", done.FreedBytes, s.stored())
	}
	s.config.Limits.WorkspaceBudget *= 100
	s.restart()
	for _, c := range timeline {
		s.restore(c.ID)
		s.equals(trees[c.ID])
	}
}

func TestDataSetOverTheBudgetIsSkippedAndEditsStayUndoable(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"a": "0"}).space(func(c *checkpoint.Config) {
		c.Limits.WorkspaceBudget = 100_000
	})
	data := map[string]string{"a": "1", "data/1": noise(40_000), "data/2": noise(41_000), "data/3": noise(42_000)}
	s.step(data)
	s.skips("data/2:over_budget data/3:over_budget")
	s.restart()
	if s.step(nil).New && s.stored() > 100_000 {
		t.Errorf("%d bytes are stored", s.stored())
	}
	s.step(map[string]string{"a": "2"})
	s.undo()
	s.has(data)
	s.restore("1")
	s.has(map[string]string{"a": "0", "data/3": data["data/3"]})
}

func TestCollectThinsToTheTotalBudgetAndSparesOtherProcesses(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nil)
	mine, theirs := w.space(), w.space()
	for range 20 {
		mine.step(map[string]string{"churn": noise(10_000)})
	}
	limits := mine.config.Limits
	limits.TotalBudget = 150_000
	if done, err := w.collect(limits, mine); err != nil || done.Checkpoints == 0 || done.FreedBytes != 0 {
		t.Errorf("beside another process's writer: %+v, %v", done, err)
	}
	w.must(theirs.config.Lease.Release(w.ctx))
	if done, err := w.collect(limits, mine); err != nil || done.FreedBytes == 0 || w.stored() > 151_000 {
		t.Errorf("alone: %+v, %v, with %d bytes left", done, err, w.stored())
	}
}

func TestCollectBesideAWriterLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nil)
	source, fork := w.space(), w.space()
	shared := map[string]string{"shared": noise(100)}
	w.must(fork.Apply(w.ctx, source.step(shared)))
	w.must(source.config.Lease.Delete(w.ctx))

	stop, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			_, err := w.collect(fork.config.Limits, fork)
			select {
			case <-stop:
			default:
				if err == nil {
					continue
				}
			}
			stopped <- err
			return
		}
	}()
	trees := map[string]tree{}
	for range 15 {
		trees[fork.step(map[string]string{"a": noise(100), "b": noise(300_000)}).ID] = fork.read()
	}
	close(stop)
	w.must(<-stopped)
	for id, want := range trees {
		fork.restore("1")
		fork.restore(id)
		fork.equals(want)
	}
	fork.has(shared)
}

func TestManyCheckpointsOfOneEditStaySmall(t *testing.T) {
	t.Parallel()
	need.Env(t, "BERTH_TEST_LONG")
	s := newWorld(t, nil).space()
	many := map[string]string{}
	for i := range 3000 {
		many[fmt.Sprintf("dir%d/file%d", i%50, i)] = noise(50)
	}
	s.step(many)
	size := func() (size int64) {
		items, err := s.store.Items(s.ctx, store.ItemQuery{Owner: s.config.Lease.Key(), Kind: "checkpoint"})
		s.must(err)
		for _, item := range items {
			size += int64(len(item.Value))
		}
		return size + s.stored()
	}
	for i := range 1000 {
		s.step(map[string]string{"edited": noise(2000) + strconv.Itoa(i)})
	}
	t.Logf("1,000 checkpoints take %d bytes", size())
	if size() > 5<<20 {
		t.Error("too large")
	}

	for i := range 3000 {
		s.step(map[string]string{"edited": strconv.Itoa(i)})
	}
	s.restart()
	timeline := s.timeline()
	if len(timeline) > 2000 || timeline[0].Kind != api.CheckpointCreated || s.step(nil).New {
		t.Errorf("%d checkpoints stay", len(timeline))
	}
	s.restore("1")
	s.restore(timeline[1].ID)
	s.has(many)
}

// noDeletes is a store in which thinning fails.
type noDeletes struct{ store.Store }

func (s noDeletes) Apply(ctx context.Context, b store.Batch) (store.Record, error) {
	if slices.ContainsFunc(b.Changes, func(c store.Change) bool { return c.Delete }) {
		return store.Record{}, fault.New(fault.Busy, "the store is locked")
	}
	return s.Store.Apply(ctx, b)
}

func TestAnEditInACacheIsFollowedAlthoughThinningFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t, map[string]string{".gitignore": "node_modules\n", "package.json": "{}"})
	w.store = noDeletes{w.store}
	s := w.space(func(c *checkpoint.Config) { c.Limits.WorkspaceBudget = 100_000 })
	s.write(map[string]string{"node_modules/a": "before"})
	for range 15 {
		s.step(map[string]string{"churn": noise(10_000)})
	}
	s.write(map[string]string{"churn": "from outside"})
	s.take(checkpoint.Options{Hold: []string{"node_modules/a"}})
	s.step(map[string]string{"node_modules/a": "after"})
	last := s.timeline()[len(s.timeline())-1]
	if len(last.Files) != 1 || last.Files[0].Path != "node_modules/a" {
		t.Errorf("the step changed %v", last.Files)
	}
}

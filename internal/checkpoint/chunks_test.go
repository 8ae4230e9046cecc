package checkpoint_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/dev/pgtest"
	"github.com/berth/berth/store/postgres"
)

// seeded returns the same bytes, which do not compress, for the same seed.
func seeded(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func TestAStepCostsWhatItChangedInALargeFile(t *testing.T) {
	t.Parallel()
	// Two whole copies would not fit.
	s := newWorld(t, nil).space(func(c *checkpoint.Config) { c.Limits.WorkspaceBudget = 100 << 20 })
	log := seeded(1, 50_000_000)
	first := s.step(map[string]string{"log": log})
	for _, next := range []string{log + "more\n", "start" + log + "more\n"} {
		before := s.stored()
		s.step(map[string]string{"log": next})
		if cost := s.stored() - before; cost > 600_000 {
			t.Errorf("five more bytes stored %d", cost)
		}
	}
	s.skips("")
	if len(s.timeline()) != 4 {
		t.Errorf("%d checkpoints stay", len(s.timeline()))
	}
	s.restore(first.ID)
	s.has(map[string]string{"log": log})
}

func TestChunksOutliveThinningAndCollection(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*world){
		"files": func(*world) {},
		"postgres": func(w *world) {
			db, err := postgres.Open(w.ctx, pgtest.URL(w.TB))
			w.must(err)
			w.Cleanup(func() { _ = db.Close() })
			w.blobs = db.Blobs()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, nil)
			open(w)
			const budget = 10 << 20
			s := w.space(func(c *checkpoint.Config) { c.Limits.WorkspaceBudget = budget })
			data, versions := seeded(2, 3<<20), map[string]string{"1": ""}
			for i := range 30 {
				at := i * 700_001 % len(data)
				data = data[:at] + fmt.Sprint(i) + data[at:]
				versions[s.step(map[string]string{"data": data}).ID] = data
			}
			timeline := s.timeline()
			done, err := w.collect(s.config.Limits, s)
			w.must(err)
			if len(timeline) > 30 || done.FreedBytes == 0 || w.stored() > budget+1000 {
				t.Fatalf("%d checkpoints stay; %d bytes were freed and %d left",
					len(timeline), done.FreedBytes, w.stored())
			}
			s.config.Limits.WorkspaceBudget *= 100
			s.restart()
			for _, c := range timeline {
				s.restore(c.ID)
				s.has(map[string]string{"data": versions[c.ID]})
			}

			fork := w.space()
			w.must(fork.Apply(w.ctx, s.take(checkpoint.Options{Full: true})))
			w.must(s.config.Lease.Delete(w.ctx))
			_, err = w.collect(fork.config.Limits, fork)
			w.must(err)
			fork.step(map[string]string{"data": "gone"})
			fork.undo()
			fork.has(map[string]string{"data": data})
		})
	}
}

func TestALargeFileIsChargedForItsNewChunks(t *testing.T) {
	t.Parallel()
	s := newWorld(t, nil).space(func(c *checkpoint.Config) { c.Limits.WorkspaceBudget = 8 << 20 })
	data := seeded(3, 3<<20)
	s.step(map[string]string{"data": data})
	data += seeded(4, 3<<20)
	s.step(map[string]string{"data": data})
	s.step(map[string]string{"data": data + "more"})
	s.skips("")
	s.step(map[string]string{"data": seeded(5, 6<<20), "small": "1"})
	s.skips("data:over_budget")
	s.undo()
	s.has(map[string]string{"small": ""})
}

func TestADamagedChunkIsFoundAndSavedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, nil)
	s := w.space()
	data := seeded(6, 2<<20)
	first := s.step(map[string]string{"data": data})
	s.step(map[string]string{"data": data + "more"})

	paths, err := filepath.Glob(filepath.Join(w.blobDir, "*", "?", "*"))
	w.must(err)
	stat := func(path string) fs.FileInfo {
		info, err := os.Stat(path)
		w.must(err)
		return info
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(stat(b).Size(), stat(a).Size()) })
	for _, path := range paths[:3] {
		w.must(os.Truncate(path, 100))
	}
	_, err = s.Restore(w.ctx, first.ID)
	w.fails(err, fault.Damaged)
	s.has(map[string]string{"data": data + "more"})

	fork := w.space()
	w.must(fork.Apply(w.ctx, s.take(checkpoint.Options{Full: true})))
	fork.has(map[string]string{"data": data + "more"})
}

package checkpoint_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/dev/gittest"
)

// BenchmarkSteps reports the median time of each operation beside that of the
// git commands that would do its job, interleaved. BERTH_BENCH_REPO names a
// repository to use in place of a generated one of 15,000 files.
func BenchmarkSteps(b *testing.B) {
	repo := gittest.Dir(b)
	if source := os.Getenv("BERTH_BENCH_REPO"); source != "" {
		gittest.Git(b, repo, "clone", "-q", "--no-checkout", source, ".")
	} else {
		files := map[string]string{}
		for i := range 15_000 {
			files[fmt.Sprintf("d%d/d%d/f%d", i%40, i%1500, i)] = noise(2000)
		}
		repo = gittest.New(b, files)
	}
	w := worldOf(b, repo, b.TempDir())
	for _, watch := range []bool{true, false} {
		b.Run(fmt.Sprint("watch=", watch), func(b *testing.B) {
			times := map[string][]time.Duration{}
			measure := func(name string, do func()) {
				start := time.Now()
				do()
				times[name] = append(times[name], time.Since(start))
			}
			var s *space
			measure("checkout", func() {
				s = w.checkout(gittest.Dir(b), true, func(c *checkpoint.Config) { c.Limits.Watch = watch })
			})
			measure("baseline", func() { w.must(s.Baseline(w.ctx)) })
			measure("first-scan", func() { s.step(nil) })
			last := s.step(map[string]string{"edited": "start"})
			for i := 0; b.Loop(); i++ {
				measure("no-change", func() { s.step(nil) })
				s.write(map[string]string{"edited": strconv.Itoa(i) + noise(5000)})
				measure("one-edit", func() { s.step(nil) })
				measure("git-commit", func() {
					gittest.Git(b, s.root, "add", "-A")
					gittest.Git(b, s.root, "commit-tree", "-m", "step", gittest.Git(b, s.root, "write-tree"))
				})
				measure("restore", func() { last.ID = s.restore(last.ID).Checkpoint.ID })
			}
			for name, all := range times {
				slices.Sort(all)
				b.ReportMetric(all[len(all)/2].Seconds()*1000, name+"-ms")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

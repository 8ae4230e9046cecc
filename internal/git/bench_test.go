package git

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
)

// BenchmarkUncommitted reports the time to judge one edit among 15,000 files as
// a ratio to git status in the same tree.
func BenchmarkUncommitted(b *testing.B) {
	content := files{}
	for i := range 15000 {
		content[fmt.Sprintf("d%d/e%d/f%d", i%40, i%1500, i)] = fmt.Sprint(i % 100)
	}
	ctx, dir := caller.WithEnv(b.Context(), gittest.Env()), gittest.New(b, content)
	base := gittest.Git(b, dir, "rev-parse", "HEAD")
	r := must(Discover(ctx, dir))
	snapshot := Snapshot{
		Worktrees: []Worktree{{Rel: ".", Repo: r, Admin: filepath.Join(dir, ".git"), Base: base}},
		States:    []State{{Worktree: ".", Commit: base, Index: must(r.TreeOf(ctx, base))}},
		Changes: []Change{{Path: "d0/e0/f0", Mode: 0o644, Open: func(context.Context) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader("edited")), nil
		}}},
	}
	var baseline time.Duration
	for b.Loop() {
		if paths := must(snapshot.Uncommitted(ctx)); len(paths) != 1 {
			b.Fatalf("uncommitted = %q", paths)
		}
		b.StopTimer()
		start := time.Now()
		gittest.Git(b, dir, "status", "--porcelain")
		baseline += time.Since(start)
		b.StartTimer()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(baseline), "x-git-status")
}

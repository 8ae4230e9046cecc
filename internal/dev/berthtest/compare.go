package berthtest

import (
	"slices"
	"testing"
	"time"
)

// Compare runs berth's way and a baseline's in turn, so that a busy machine slows
// both alike, and reports their medians and the ratio. The ratio of the fastest
// runs is near what an idle machine would give.
func Compare(b *testing.B, ours func(), baseline string, theirs func()) {
	var times [2][]time.Duration
	for b.Loop() {
		for i, run := range []func(){ours, theirs} {
			began := time.Now()
			run()
			times[i] = append(times[i], time.Since(began))
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(times[i]))[b.N/2].Seconds() * 1000 }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(0), "ms/berth")
	b.ReportMetric(median(1), "ms/"+baseline)
	b.ReportMetric(median(0)/median(1), "ratio")
	b.ReportMetric(slices.Min(times[0]).Seconds()/slices.Min(times[1]).Seconds(), "fastest-ratio")
}

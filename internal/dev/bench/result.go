package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const tableHead = "| berth | median (quartiles) | baseline | median (quartiles) | ratio | target | |\n" +
	"|---|---|---|---|---|---|---|\n"

// samples are measurements in one unit: milliseconds unless a result says otherwise.
type samples []float64

func (s *samples) add(d time.Duration) { *s = append(*s, float64(d)/float64(time.Millisecond)) }

func (s samples) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	at := q * float64(len(s)-1)
	low, high := sorted[int(at)], sorted[int(math.Ceil(at))]
	return low + (high-low)*(at-math.Floor(at))
}

func (s samples) median() float64 { return s.quantile(0.5) }

func (s samples) show(unit string) string {
	text := number(s.median()) + " " + unit
	if len(s) > 1 {
		text += fmt.Sprintf(" (%s–%s)", number(s.quantile(0.25)), number(s.quantile(0.75)))
	}
	return text
}

func number(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.1f", x)
}

// pair is berth's samples and the baseline's.
type pair struct{ ours, theirs samples }

// A trial prepares, does one thing, cleans up, and returns how long the one
// thing took.
type trial func(i int) time.Duration

// interleave lets two trials take turns at going first, after one unmeasured
// run of each.
func interleave(runs int, ours, theirs trial) (p pair) {
	ours(0)
	theirs(0)
	for i := 1; i <= runs; i++ {
		if i%2 == 0 {
			p.theirs.add(theirs(i))
		}
		p.ours.add(ours(i))
		if i%2 == 1 {
			p.theirs.add(theirs(i))
		}
	}
	return p
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

// result is a line of the table.
type result struct {
	title, baseline string
	pair
	unit string
	// most bounds the ratio or, with no baseline, the figure itself. Zero
	// means that there is no target.
	most float64
}

func (p pair) against(title, baseline string, most float64) result {
	return result{title: title, baseline: baseline, pair: p, unit: "ms", most: most}
}

func figure(title string, value float64, unit string, most float64) result {
	return result{title: title, pair: pair{ours: samples{value}}, unit: unit, most: most}
}

func (r result) value() float64 {
	if r.theirs == nil {
		return r.ours.median()
	}
	return r.ours.median() / r.theirs.median()
}

func (r result) missed() bool { return r.most > 0 && r.value() > r.most }

func (r result) String() string {
	var theirs, got, target, verdict string
	if r.theirs != nil {
		theirs, got = r.theirs.show(r.unit), ratio(r.value())
	}
	if r.most > 0 {
		target, verdict = ratio(r.most), "met"
		if r.theirs == nil {
			target = number(r.most) + " " + r.unit
		}
	}
	if r.missed() {
		verdict = "**missed**"
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s | %s | %s |",
		r.title, r.ours.show(r.unit), r.baseline, theirs, got, target, verdict)
}

func ratio(x float64) string {
	if x < 0.4 {
		return fmt.Sprintf("1/%.3g", 1/x)
	}
	return fmt.Sprintf("%.3g×", x)
}

package main

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTrialsTakeTurnsAndTheFirstRunIsNotCounted(t *testing.T) {
	var order strings.Builder
	side := func(name string, unit time.Duration) trial {
		return func(i int) time.Duration {
			order.WriteString(name)
			return time.Duration(i) * unit
		}
	}
	p := interleave(4, side("a", time.Millisecond), side("b", 10*time.Millisecond))
	if order.String() != "ababbaabba" || !slices.Equal(p.ours, samples{1, 2, 3, 4}) {
		t.Errorf("ran %s and kept %v", order.String(), p.ours)
	}
	const want = "| x | 2.5 ms (1.8–3.2) | y | 25.0 ms (17.5–32.5) | 1/10 | 1/20 | **missed** |"
	if got := p.against("x", "y", 1.0/20).String(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if p.against("x", "y", 1.0/5).missed() {
		t.Error("a tenth does not meet a target of a fifth")
	}
}

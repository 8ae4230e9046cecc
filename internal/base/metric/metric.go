// Package metric counts, and writes Prometheus's text format. Prometheus's own client
// links protobuf, whose initialisation every command would pay for.
package metric

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Labels tell the series of one metric apart. Their values must come from a small set.
type Labels string

// With returns the labels with one more.
func (l Labels) With(name, value string) Labels {
	if l != "" {
		l += ","
	}
	if strings.ContainsAny(value, "\\\"\n") {
		value = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value)
	}
	return l + Labels(name+`="`+value+`"`)
}

// Label is the first of some labels.
func Label(name, value string) Labels { return Labels("").With(name, value) }

// Series are the values of one metric.
type Series map[Labels]float64

// WriteGauge writes values that have just been measured.
func WriteGauge(w io.Writer, name, help string, values Series) { values.write(w, name, "gauge", help) }

func (s Series) write(w io.Writer, name, kind, help string) {
	describe(w, name, kind, help)
	for _, labels := range slices.Sorted(maps.Keys(s)) {
		sample(w, name, labels, s[labels])
	}
}

func describe(w io.Writer, name, kind, help string) {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func sample(w io.Writer, name string, labels Labels, value float64) {
	if labels != "" {
		labels = "{" + labels + "}"
	}
	fmt.Fprintf(w, "%s%s %s\n", name, labels, strconv.FormatFloat(value, 'f', -1, 64))
}

// Counter only grows. Its zero value is ready, and is safe for concurrent use.
type Counter struct {
	mu     sync.Mutex
	series Series
}

// Add counts n more. Adding zero makes a series known, so that its first increase shows as one.
func (c *Counter) Add(labels Labels, n float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.series == nil {
		c.series = Series{}
	}
	c.series[labels] += n
}

// Write takes a writer that does not block.
func (c *Counter) Write(w io.Writer, name, help string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.series.write(w, name, "counter", help)
}

var bounds = [...]float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 180, 600}

// Histogram counts durations. Its zero value is ready, and is safe for concurrent use.
type Histogram struct {
	mu     sync.Mutex
	series map[Labels]tally
}

type tally struct {
	count, seconds float64
	// within counts the durations up to each of the bounds.
	within [len(bounds)]float64
}

// Observe counts one duration.
func (h *Histogram) Observe(labels Labels, took time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.series == nil {
		h.series = map[Labels]tally{}
	}
	t := h.series[labels]
	t.count, t.seconds = t.count+1, t.seconds+took.Seconds()
	for i, bound := range bounds {
		if took.Seconds() <= bound {
			t.within[i]++
		}
	}
	h.series[labels] = t
}

// Write takes a writer that does not block.
func (h *Histogram) Write(w io.Writer, name, help string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	describe(w, name, "histogram", help)
	for _, labels := range slices.Sorted(maps.Keys(h.series)) {
		t := h.series[labels]
		for i, bound := range bounds {
			sample(w, name+"_bucket", labels.With("le", fmt.Sprint(bound)), t.within[i])
		}
		sample(w, name+"_bucket", labels.With("le", "+Inf"), t.count)
		sample(w, name+"_sum", labels, t.seconds)
		sample(w, name+"_count", labels, t.count)
	}
}

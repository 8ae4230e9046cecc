package search

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/protocol/wire"
)

// The search skips to literals that every match must hold. That may never lose
// a line that the expression itself matches.
func FuzzSkippingFindsWhatTheExpressionDoes(f *testing.F) {
	for _, pattern := range []string{
		"needle", "a+(bc|d)e?", "^two$", "x*", "(?i:one)|Two", "kiss", "é", `\bne{2}\w+`, "a|", "e\r",
	} {
		for _, ignoreCase := range []bool{false, true} {
			f.Add(pattern, ignoreCase, []byte("ONE needle\r\ntwo\r\n\naabce\nCAFÉ \xff\n\u212ai\u017fs\nNeedle ad"))
		}
	}
	f.Fuzz(func(t *testing.T, pattern string, ignoreCase bool, text []byte) {
		m, err := compile(wire.Pattern{Text: pattern, IgnoreCase: ignoreCase})
		if err != nil {
			return
		}
		var got, want []int
		(&scanner{matcher: m}).matches(text, func(line, _ int) bool {
			got = append(got, line)
			return true
		})
		at := 0
		for line := range bytes.Lines(text) {
			if m.re.Match(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))) {
				want = append(want, at)
			}
			at += len(line)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q in %q: found lines at %v, want %v", pattern, text, got, want)
		}
	})
}

func TestContextAndNumbersCrossTheEndOfAChunk(t *testing.T) {
	const width = 16
	var text strings.Builder
	for i := range 2 * chunkSize / width {
		fmt.Fprintf(&text, "%015d\n", i+1)
	}
	name := filepath.Join(t.TempDir(), "rows")
	if err := os.WriteFile(name, []byte(text.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	for n := chunkSize/width - 2; n <= chunkSize/width+2; n++ {
		m, err := compile(wire.Pattern{Text: fmt.Sprintf("%015d", n)})
		if err != nil {
			t.Fatal(err)
		}
		file, err := os.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		p := &printer{
			scanner: scanner{matcher: m}, request: wire.LinesRequest{Numbers: true, Before: 2, After: 1},
			page: NewPager(0, 10),
		}
		var want []string
		for i, mark := range "--:-" {
			want = append(want, fmt.Sprintf("rows%c%d%[1]c%015[2]d", mark, n-2+i))
		}
		if err := p.file(t.Context(), int(file.Fd()), "rows"); err != nil || !slices.Equal(p.page.Lines, want) {
			t.Errorf("got %q, %v\nwant %q", p.page.Lines, err, want)
		}
	}
}

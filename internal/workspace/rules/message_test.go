package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth/berth/internal/git"
)

func TestSubject(t *testing.T) {
	t.Parallel()
	many := []git.FileDiff{{Path: "internal/auth/token/token.go", Status: 'A', Added: 90}}
	for i := range 30 {
		many = append(many, git.FileDiff{Path: fmt.Sprintf("internal/auth/%d.go", i), Status: 'M', Added: 1})
	}
	for want, files := range map[string][]git.FileDiff{
		"Update b; remove a and c": {
			{Path: "a", Status: 'D'}, {Path: "b", Status: 'M', Added: 1}, {Path: "c", Status: 'D'},
		},
		"Rename a/x to b/x": {{Path: "b/x", OldPath: "a/x", Status: 'R'}},
		`Add "a\nb"`:        {{Path: "a\nb", Status: 'A'}},
		"Change 1 file":     {{Path: strings.Repeat("x", 80), Status: 'A'}},
		"Add token.go and change 30 other files in internal/auth": many,
	} {
		if got, _, _ := strings.Cut(describe("fix", files), "\n"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

package git

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
)

// The names are few, so that files and directories keep taking each other's place.
func TestEditingAFewDirectoriesGivesTheTreeThatAnIndexDoes(t *testing.T) {
	t.Parallel()
	ctx, random := testContext(t), rand.New(rand.NewPCG(1, 2))
	dir := gittest.New(t, files{"a/a/a": "1", "a.b": "2", "b": "3"})
	r := must(Discover(ctx, dir))
	blob, tree := gittest.Git(t, dir, "rev-parse", "HEAD:b"), must(r.TreeOf(ctx, "HEAD"))
	entries := []entry{
		{}, {}, {}, {modeFile, blob}, {ModeExecutable, blob}, {ModeGitlink, strings.Repeat("1", len(blob))},
	}
	for range 40 {
		edits := map[string]entry{}
		for range 1 + random.IntN(6) {
			var parts []string
			for range 1 + random.IntN(3) {
				parts = append(parts, []string{"a", "a.b", ":*\n"}[random.IntN(3)])
			}
			edits[strings.Join(parts, "/")] = entries[random.IntN(len(entries))]
		}
		// No tree has a file both at a path and beneath it.
		maps.DeleteFunc(edits, func(name string, e entry) bool {
			for dir := range parents(name) {
				if edits[dir] != (entry{}) && e != (entry{}) {
					return true
				}
			}
			return false
		})
		want := must(r.editMany(ctx, tree, edits))
		equal(t, fmt.Sprintf("%q", edits), must(r.editFew(ctx, tree, edits)), want)
		tree = want
	}
}

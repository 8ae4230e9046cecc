// Package subpath tells whether one path lies beneath another. It compares the text of clean paths,
// and follows no links.
package subpath

import (
	"path/filepath"
	"slices"
	"strings"
)

// Within reports whether path is dir or lies beneath it. Both are clean.
func Within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == filepath.Separator || dir == "/")
}

// WithinAny reports whether path is within one of dirs.
func WithinAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(dir, path) })
}

// LongestAbove returns the length of the longest of dirs that path is within, or 0.
func LongestAbove(dirs []string, path string) (longest int) {
	for _, dir := range dirs {
		if Within(dir, path) {
			longest = max(longest, len(dir))
		}
	}
	return longest
}

package search

import (
	"context"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/guest/workfile"
	"github.com/berth/berth/internal/protocol/wire"
)

const maxHidden = 2000

// Hidden returns the absolute paths that exist and match one of some absolute
// globs, without those beneath a match. In the tree, whose path is root, it
// looks everywhere but in .git; outside it, only at globs that name one path.
func Hidden(ctx context.Context, tree workfile.Tree, root string, globs []string) ([]string, error) {
	var found []string
	for _, glob := range globs {
		base, rest := doublestar.SplitPattern(strings.TrimSuffix(glob, "/**"))
		named := path.Join(base, rest)
		if !strings.ContainsAny(rest, `*?[{\`) && !subpath.Within(root, named) && !subpath.Within(named, root) {
			if resolved, err := filepath.EvalSymlinks(named); err == nil {
				found = append(found, resolved)
			}
		}
	}
	var walk func(dir workfile.Tree, at string)
	walk = func(dir workfile.Tree, at string) {
		entries, _ := dir.Entries() // a command cannot list it either
		for _, entry := range entries {
			switch name := at + "/" + entry.Name(); {
			case ctx.Err() != nil || len(found) > maxHidden:
				return
			case entry.Name() == ".git" || entry.Type() == fs.ModeSymlink:
			case matchAny(globs, name):
				found = append(found, name)
			case entry.IsDir() && slices.ContainsFunc(globs, func(glob string) bool { return mayReach(glob, name) }):
				if sub, err := dir.Sub(entry.Name()); err == nil {
					walk(sub, name)
					_ = sub.Close()
				}
			}
		}
	}
	if Hides(wire.Filter{Root: root, Hidden: globs}, ".") {
		return []string{root}, nil
	}
	walk(tree, root)
	if len(found) > maxHidden {
		return nil, fault.New(fault.Limit,
			"the Read rules match more than %d separate paths, which cannot all be hidden from a command", maxHidden).
			WithHint("the operator can deny their directories instead")
	}
	// Covering a directory comes after covering what is in it.
	slices.Sort(found)
	slices.Reverse(found)
	return slices.Compact(found), ctx.Err()
}

// mayReach reports whether a glob could match something beneath a directory.
func mayReach(glob, dir string) bool {
	base, rest := doublestar.SplitPattern(glob)
	if below, inside := strings.CutPrefix(dir+"/", strings.TrimSuffix(base, "/")+"/"); inside {
		return strings.Contains(rest, "**") || strings.Count(rest, "/") >= strings.Count(below, "/")
	}
	return strings.HasPrefix(base, dir+"/")
}

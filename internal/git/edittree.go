package git

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
)

const modeTree = "040000"

// editFew is [Repo.editTree] at a cost that follows the edits: it reads and writes
// only the directories above them, where an index would hold every file.
func (r Repo) editFew(ctx context.Context, tree string, edits map[string]entry) (string, error) {
	dirs, err := r.listDirectories(ctx, tree, directoriesAbove(slices.Collect(maps.Keys(edits))))
	if err != nil {
		return "", err
	}
	for name, e := range edits {
		// As in an index, a removal names no directory.
		if dir, base := dirs[path.Dir(name)], path.Base(name); e == (entry{}) && dir[base].mode != modeTree {
			delete(dir, base)
		} else if e != (entry{}) {
			dir[base] = e
		}
	}
	byDepth := map[int][]string{}
	for dir := range dirs {
		if dir != "." {
			depth := strings.Count(dir, "/")
			byDepth[depth] = append(byDepth[depth], dir)
		}
	}
	for depth := len(byDepth) - 1; depth >= 0; depth-- {
		ids, err := r.makeTrees(ctx, dirs, byDepth[depth])
		if err != nil {
			return "", err
		}
		for i, dir := range byDepth[depth] {
			parent, base := dirs[path.Dir(dir)], path.Base(dir)
			switch {
			case edits[dir] != entry{}: // a file has taken its place
			case len(dirs[dir]) > 0:
				parent[base] = entry{mode: modeTree, object: ids[i]}
			case parent[base].mode == modeTree:
				delete(parent, base)
			}
		}
	}
	ids, err := r.makeTrees(ctx, dirs, []string{"."})
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// listDirectories returns the entries of some directories, each of which comes with its
// parent. One that the tree lacks has none.
func (r Repo) listDirectories(ctx context.Context, tree string, names []string) (map[string]map[string]entry, error) {
	dirs, args := map[string]map[string]entry{}, []string{"-t", tree, "--"}
	for _, name := range names {
		dirs[name], args = map[string]entry{}, append(args, name+"/")
	}
	entries, err := r.lsTree(ctx, args...)
	for name, e := range entries {
		if dir := dirs[path.Dir(name)]; dir != nil {
			dir[path.Base(name)] = e
		}
	}
	return dirs, err
}

// makeTrees writes the named directories through one git.
func (r Repo) makeTrees(ctx context.Context, dirs map[string]map[string]entry, names []string) ([]string, error) {
	kinds := map[string]string{modeTree: " tree ", ModeGitlink: " commit "}
	var lines []string
	for _, name := range names {
		for base, e := range dirs[name] {
			kind, ok := kinds[e.mode]
			if !ok {
				kind = " blob "
			}
			lines = append(lines, e.mode+kind+e.object+"\t"+base)
		}
		lines = append(lines, "")
	}
	// A partial clone lacks blobs.
	out, err := r.Shared().Offline().withList(lines...).Line(ctx, "mktree", "-z", "--missing", "--batch")
	return strings.Fields(out), err
}

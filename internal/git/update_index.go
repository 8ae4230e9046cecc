package git

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"

	"github.com/berth/berth/internal/tree/index"
)

// entriesAt returns what a tree has at each of the paths: the zero entry for nothing.
func (r Repo) entriesAt(ctx context.Context, tree string, paths map[string][3]entry) (map[string]entry, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	var names []string
	if len(paths) <= maxLookups {
		names = slices.Collect(maps.Keys(paths))
	}
	all, err := r.listTree(ctx, tree, names...)
	entries := make(map[string]entry, len(paths))
	for name := range paths {
		entries[name] = all[name]
	}
	return entries, err
}

// flagIndex makes unmerged entries of the conflicts that the files do not show, so that
// none can land unseen. It drops the intent to add a path that the index has gained.
func (u *update) flagIndex(ctx context.Context, files mergeResult) error {
	r := u.Worktree.Repo
	extra, err := r.ReadExtra(ctx, u.State.IndexExtra)
	if err != nil {
		return err
	}
	intended := map[string][3]entry{}
	for _, e := range extra {
		if e.Flags&index.IntentToAdd != 0 {
			intended[e.Path] = [3]entry{}
		}
	}
	gained, err := r.entriesAt(ctx, u.State.Index, intended)
	if err != nil {
		return err
	}
	written, err := r.entriesAt(ctx, files.tree, files.conflicts)
	if err != nil {
		return err
	}
	unmerged, removals := index.Extra{}, map[string]entry{}
	for name, stages := range files.conflicts {
		ours, theirs, result := stages[1], stages[2], written[name].object
		if ours.regular() && theirs.regular() && result != ours.object && result != theirs.object {
			continue
		}
		removals[name] = entry{}
		unmerged = append(unmerged, unmergedEntries(name, stages)...)
	}
	kept := slices.DeleteFunc(slices.Clone(extra), func(e index.Entry) bool {
		_, replaced := removals[e.Path]
		return replaced || gained[e.Path] != entry{}
	})
	if len(unmerged) == 0 && len(kept) == len(extra) {
		return nil
	}
	u.Unmarked = u.Worktree.fromRoot(slices.Sorted(maps.Keys(removals)))
	u.State.Index, err = r.editTree(ctx, u.State.Index, removals)
	if err != nil {
		return err
	}
	u.State.IndexExtra, err = r.writeExtra(ctx, append(kept, unmerged...))
	return err
}

func unmergedEntries(name string, stages [3]entry) (entries []index.Entry) {
	for i, e := range stages {
		if e == (entry{}) {
			continue
		}
		// Both are as git printed them.
		mode, _ := strconv.ParseUint(e.mode, 8, 32)
		id, _ := hex.DecodeString(e.object)
		entries = append(entries,
			index.Entry{Path: name, Mode: uint32(mode), ID: string(id), Flags: index.InStage(i + 1)})
	}
	return entries
}

// writeExtra makes an IndexExtra, which also keeps the versions in conflict alive.
func (r Repo) writeExtra(ctx context.Context, extra index.Extra) (string, error) {
	if len(extra) == 0 {
		return "", nil
	}
	slices.SortStableFunc(extra, func(a, b index.Entry) int { return cmp.Compare(a.Path, b.Path) })
	blob, err := r.Shared().WithStdin(bytes.NewReader(extra.Encode())).Line(ctx, "hash-object", "-w", "--stdin")
	if err != nil {
		return "", err
	}
	entries := []string{modeFile + " blob " + blob + "\t" + index.ExtraFile}
	for _, id := range Distinct(extra.Blobs()...) {
		entries = append(entries, modeFile+" blob "+id+"\t"+id)
	}
	return r.Shared().withList(entries...).Line(ctx, "mktree", "-z")
}

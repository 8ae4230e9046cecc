package git

import (
	"context"
	"path"
	"slices"
	"strings"
)

// Draft is a work as a merge would take it, in a commit that no ref has.
type Draft struct {
	Work
	// Tip is HEAD if nothing is uncommitted, and else a stand-in on top of it. It is
	// empty for an unborn branch without files.
	Tip string
}

// Uncommitted reports whether Tip is a stand-in.
func (d Draft) Uncommitted() bool { return d.Tip != d.State.Commit }

// Drafts is [Commit] for a caller that only wants to know how a merge would go.
func Drafts(ctx context.Context, works []Work) ([]Draft, error) {
	drafts, byRel := make([]Draft, len(works)), map[string]*map[string]entry{}
	pointers := make([]map[string]entry, len(works))
	for i, work := range works {
		pointers[i] = map[string]entry{}
		byRel[work.Worktree.Rel] = &pointers[i]
	}
	for i, work := range slices.Backward(works) {
		r := work.Worktree.Repo
		drafts[i] = Draft{Work: work, Tip: work.State.Commit}
		clean, err := work.Clean(ctx)
		if err != nil {
			return nil, err
		}
		if clean && len(pointers[i]) == 0 {
			continue
		}
		tree, err := r.editTree(ctx, work.Tree, pointers[i])
		if err != nil {
			return nil, err
		}
		drafts[i].Tip, err = r.standIn(ctx, tree, work.State.Commit)
		if err != nil {
			return nil, err
		}
		if parent, dir := owning(byRel, work.Worktree.Rel); parent != nil {
			(*parent)[dir] = entry{mode: ModeGitlink, object: drafts[i].Tip}
		}
	}
	return drafts, nil
}

// Footprint is where some work has changed a worktree. Two whose footprints do
// not meet cannot conflict, which saves asking git.
type Footprint struct {
	// names has each path that changed, with the name that it had before.
	names map[string]string
	// reach has those paths, and the directories that git may take to have been renamed.
	reach map[string]bool
}

// Footprint takes the files in which the draft differs from where it started, and the
// drafts of the whole workspace, for the submodules that it has edited.
func (d Draft) Footprint(files []FileDiff, all []Draft) Footprint {
	f := Footprint{names: map[string]string{}, reach: map[string]bool{}}
	add := func(name, old string) {
		name, old = d.Worktree.inside(name), d.Worktree.inside(old)
		f.names[name], f.names[old], f.reach[name], f.reach[old] = old, old, true, true
		for dir := range parents(old) {
			f.reach[dir] = f.reach[dir] || !strings.HasPrefix(name, dir+"/")
		}
	}
	for _, file := range files {
		if file.OldPath == "" {
			file.OldPath = file.Path
		}
		add(file.Path, file.OldPath)
	}
	for _, inner := range all {
		rel := inner.Worktree.Rel
		beneath := d.Worktree.Rel == "." && rel != "." || strings.HasPrefix(rel, d.Worktree.Rel+"/")
		if beneath && inner.Uncommitted() {
			add(rel, rel)
		}
	}
	return f
}

// inside turns a path from the workspace's root into one in the worktree.
func (w Worktree) inside(name string) string { return strings.TrimPrefix(name, w.Rel+"/") }

// Empty reports whether nothing has changed.
func (f Footprint) Empty() bool { return len(f.names) == 0 }

// Meets reports whether one has changed a path at or beneath one of the other's.
func (f Footprint) Meets(other Footprint) bool { return f.enters(other) || other.enters(f) }

func (f Footprint) enters(other Footprint) bool {
	for name := range f.names {
		if within(other.reach, name) {
			return true
		}
	}
	return false
}

// Blame returns those of the conflicts between two drafts that are their own doing.
// One in a file that only one of them has changed comes from the target's commits
// that the other has taken in. The paths are from the root of the worktree's workspace.
func (w Worktree) Blame(conflicts []string, ours, theirs Footprint) (paths []string) {
	for _, name := range conflicts {
		ourOld, inOurs := ours.names[name]
		theirOld, inTheirs := theirs.names[name]
		_, renamedByUs := theirs.names[ourOld]
		_, renamedByThem := ours.names[theirOld]
		if inOurs == inTheirs || renamedByUs || renamedByThem {
			paths = append(paths, path.Join(w.Rel, name))
		}
	}
	return paths
}

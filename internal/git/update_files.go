package git

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// NewFile is a path that an update writes or deletes.
type NewFile struct {
	// Path is relative to the workspace's root.
	Path string
	// Source is a file, link or empty directory of the host's that Path is to be
	// a copy of. It is empty for a deletion.
	Source string
	// Added means that the work has nothing at the path, so whatever is there is not git's.
	Added bool
}

// Files is what has to be written to turn one of a worktree's trees into another.
type Files struct {
	List []NewFile
	// AddedModules and RemovedModules name submodules. The first get an empty
	// directory, and the files of the second stay.
	AddedModules, RemovedModules []string

	side scratch
}

// Close deletes the sources.
func (f Files) Close() {
	if f.side.dir != "" {
		f.side.remove()
	}
}

// CheckOut has git write, off to the side and through its filters, the files in
// which a tree differs from the work's. It passes over those that a sparse checkout
// leaves out. The caller must close the result, after an error too.
func (w Work) CheckOut(ctx context.Context, tree string) (files Files, _ error) {
	if tree == w.Tree {
		return files, nil
	}
	r := w.Worktree.Repo
	fields, err := r.Shared().Fields(ctx, "diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none",
		w.Tree, tree)
	if err != nil {
		return files, err
	}
	flags, err := w.indexFlags(ctx)
	if err != nil {
		return files, err
	}
	files.side, err = r.scratchFor(w.Worktree.configDir())
	if err != nil {
		return files, err
	}
	const absent = "000000"
	var names []string
	for pair := range slices.Chunk(fields, 2) {
		modes, name := strings.Fields(pair[0][1:]), pair[1]
		file := NewFile{Path: path.Join(w.Worktree.Rel, name), Added: modes[0] == absent || modes[0] == ModeGitlink}
		if modes[0] == ModeGitlink && modes[1] != ModeGitlink {
			files.RemovedModules = append(files.RemovedModules, file.Path)
		}
		switch {
		case w.Worktree.Absent != "" && within(flags.skipWorktree, name):
			continue
		case modes[0] == ModeGitlink && (modes[1] == ModeGitlink || modes[1] == absent):
			continue
		case modes[1] == ModeGitlink:
			files.AddedModules = append(files.AddedModules, file.Path)
		}
		if modes[1] != absent {
			file.Source, names = filepath.Join(files.side.tree, name), append(names, name)
		}
		files.List = append(files.List, file)
	}
	return files, w.Worktree.checkOutAside(ctx, files.side, tree, names)
}

func (w Worktree) checkOutAside(ctx context.Context, side scratch, tree string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	git, err := w.Repo.confineFilters(ctx, side.git.keepingLFSPointers())
	if err != nil {
		return err
	}
	if err := side.git.Run(ctx, "read-tree", tree); err != nil {
		return err
	}
	return git.withList(names...).Run(ctx, "checkout-index", "-z", "--stdin")
}

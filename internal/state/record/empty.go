package record

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
)

// EmptyScope is the scope of the workspaces that have no repository. Any other is
// an absolute path.
const EmptyScope = "empty"

// Empty reports whether the workspace has no repository, and so no worktree.
func (w Workspace) Empty() bool { return w.Scope == EmptyScope }

// First returns the repository whose contract the workspace follows. For an empty
// workspace it describes only where the files are.
func (w Workspace) First() Repo {
	if w.Empty() {
		return Repo{Repo: api.Repo{ID: EmptyScope, Path: w.RootInside()}, Rel: "."}
	}
	return w.Repos[0]
}

// RootInside is where commands see the root. Root leads there too.
func (w Workspace) RootInside() string { return cmp.Or(w.MountedAt, w.Root) }

// Relative returns a path from the root, if it is an absolute one that lies beneath
// either of the root's names. It returns any other as it is.
func (w Workspace) Relative(name string) string {
	for _, root := range []string{w.Root, w.RootInside()} {
		if filepath.IsAbs(name) && subpath.Within(root, filepath.Clean(name)) {
			name, _ = filepath.Rel(root, name) // both are absolute
		}
	}
	return name
}

// NeedRepository fails for an empty workspace. What is a noun, such as "a merge".
func (w Workspace) NeedRepository(what string) error {
	if !w.Empty() {
		return nil
	}
	return fault.New(fault.Unsupported, "%s has no repository, which %s needs; nothing was changed", w.Name, what).
		WithHint("take its files out with: berth export %s --format tar", w.Name)
}

// EmptyRootMissing is [Workspace.MissingTree] for an empty workspace whose root has
// been deleted, and otherwise nil. Git tells that of any other workspace.
func (w Workspace) EmptyRootMissing() *fault.Error {
	if !w.Empty() {
		return nil
	}
	if _, err := os.Lstat(w.Root); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return w.MissingTree(w.Root)
}

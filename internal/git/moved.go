package git

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/subpath"
)

// Traces are what a repository has of the workspaces that were made from it. They
// move with it.
type Traces struct {
	// IDs are those in the names of its keep refs.
	IDs map[string]bool
	// Trees are those of its linked worktrees.
	Trees []string
}

// TracesIn reads a repository's common directory. One that is gone has none.
func TracesIn(ctx context.Context, commonDir string) (Traces, error) {
	traces := Traces{IDs: map[string]bool{}}
	if !exists(filepath.Join(commonDir, "HEAD")) {
		return traces, nil
	}
	admins, _ := os.ReadDir(filepath.Join(commonDir, "worktrees")) // most repositories have none
	for _, admin := range admins {
		if tree := linkedTree(filepath.Join(commonDir, "worktrees", admin.Name())); tree != "" {
			traces.Trees = append(traces.Trees, tree)
		}
	}
	const prefix = "refs/berth-"
	refs, err := Repo{CommonDir: commonDir, GitDir: commonDir}.listRefs(ctx, prefix+"*")
	for name := range refs {
		id, _, _ := strings.Cut(strings.TrimPrefix(name, prefix), "-")
		traces.IDs[id] = true
	}
	return traces, err
}

// Move is a directory that has been moved or renamed, with all that is in it.
type Move struct{ From, To string }

// MoveOf returns what has moved, given the old and the new place of a common
// directory. One with a name such as .git is taken to have moved with its parent.
func MoveOf(from, to string) Move {
	if name := filepath.Base(from); name == filepath.Base(to) && strings.HasPrefix(name, ".") {
		return Move{filepath.Dir(from), filepath.Dir(to)}
	}
	return Move{from, to}
}

// Apply changes those of some paths that have moved.
func (m Move) Apply(paths ...*string) {
	for _, path := range paths {
		if subpath.Within(m.From, *path) {
			*path = filepath.Join(m.To, strings.TrimPrefix(*path, m.From))
		}
	}
}

// Repo changes a repository's paths.
func (m Move) Repo(r *Repo) { m.Apply(&r.CommonDir, &r.GitDir, &r.Root) }

// Worktree changes a worktree's paths.
func (m Move) Worktree(w *Worktree) {
	m.Repo(&w.Repo)
	m.Apply(&w.Admin, &w.Tree)
}

// Relink makes a worktree and its git directory name each other again after a
// move, as git worktree repair does. Unlike that, it changes only a link that still
// has the old path, and so does not act on what a sandbox has put in the tree.
func (m Move) Relink(old Worktree) error {
	now := old
	m.Worktree(&now)
	dotGit := filepath.Join(now.Tree, ".git")
	if now.Tree != old.Tree && linkedTree(now.Admin) == old.Tree {
		err := writeFiles(now.Admin, map[string]string{"gitdir": dotGit + "\n"})
		if err != nil {
			return err
		}
	}
	if now.Admin == old.Admin || readLine(dotGit) != "gitdir: "+old.Admin {
		return nil
	}
	return atomicfile.Write(dotGit, []byte("gitdir: "+now.Admin+"\n"), atomicfile.Options{Perm: 0o666})
}

// BeganIn reports whether the repository at a common directory keeps the worktree's base for it.
func (w Worktree) BeganIn(ctx context.Context, commonDir string) bool {
	name := w.keepRef("base")
	refs, err := Repo{CommonDir: commonDir, GitDir: commonDir}.listRefs(ctx, name)
	return err == nil && refs[name].object == w.Base
}

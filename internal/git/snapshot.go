package git

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/tree/index"
)

// Change is a path that differs from the raw tree as it was created.
type Change struct {
	// Path is slash-separated and relative to the workspace's root.
	Path string
	// Mode is that of a regular file, a symbolic link or a directory.
	Mode fs.FileMode
	// Deleted covers everything that was beneath the path too.
	Deleted bool
	// Open returns the raw bytes, or a link's target.
	Open func(context.Context) (io.ReadCloser, error)
	// Object may stand in for Open: a blob with those bytes, in the repository
	// of the innermost worktree that holds the path.
	Object string
}

// is reports whether the change is a file that git stores as that very entry.
func (c Change) is(e entry) bool {
	return c.Object == e.object && c.Mode.IsRegular() && e.regular() &&
		(c.Mode&0o100 != 0) == (e.mode == ModeExecutable)
}

// Snapshot is a workspace at one checkpoint. It is all that is needed to turn
// the work into git trees, so git never has to look at a sandbox's files.
type Snapshot struct {
	// Worktrees has each worktree before those inside it.
	Worktrees []Worktree
	States    []State
	Changes   []Change
	// Skipped lists the files and directories that were not captured.
	Skipped []string
	// Unread says, for the skipped files that may be somebody's work, why they were skipped.
	Unread map[string]string
}

// Under returns the part of the snapshot that lies in the worktree at rel, with
// that worktree as its root.
func (s Snapshot) Under(rel string) Snapshot {
	if rel == "." {
		return s
	}
	return Snapshot{
		Worktrees: under(rel, s.Worktrees, func(w *Worktree) *string { return &w.Rel }),
		States:    under(rel, s.States, func(state *State) *string { return &state.Worktree }),
		Skipped:   under(rel, s.Skipped, func(name *string) *string { return name }),
		Changes: slices.DeleteFunc(under(rel, s.Changes, func(c *Change) *string { return &c.Path }),
			func(c Change) bool { return c.Path == "." }),
	}
}

func under[T any](dir string, items []T, pathOf func(*T) *string) (kept []T) {
	for _, item := range items {
		if rest, ok := strings.CutPrefix(*pathOf(&item)+"/", dir+"/"); ok {
			*pathOf(&item) = cmp.Or(strings.TrimSuffix(rest, "/"), ".")
			kept = append(kept, item)
		}
	}
	return kept
}

// Work is a worktree's files at a checkpoint, as git add --all would stage them.
// Its paths are relative to the workspace's root.
type Work struct {
	Worktree Worktree
	State    State
	// Tree has each submodule whose HEAD has moved at that commit.
	Tree string
	// Conflicts are the index's unmerged paths. Tree has them as they are on
	// disk.
	Conflicts []string
	// Hidden are edited files that the index marks skip-worktree or
	// assume-unchanged. Tree has the index's version.
	Hidden []string
	// Uncaptured are paths that git does not ignore and the checkpoint does not
	// hold. Tree has the index's version, if there is one.
	Uncaptured []string
	// Omitted are those of them that are known to be new or changed files. A part
	// of a snapshot has none.
	Omitted map[string]Omission
	// Foreign are submodules that have files but are no worktree: they were
	// initialised inside the sandbox. Tree has only the index's pointer.
	Foreign []string
	// Message is set by [Commit], in a work that it made a commit of.
	Message string
}

// WorkOptions widens what counts as work.
type WorkOptions struct {
	// Ignored takes in the files that git ignores.
	Ignored bool

	// namesOnly asks which paths differ and not how, so no object is written.
	namesOnly bool
	// some means that any of those paths will do for an answer.
	some bool
}

// Work builds the tree of each worktree, in the order of Worktrees. It adds objects to
// their stores and changes nothing else.
func (s Snapshot) Work(ctx context.Context, options WorkOptions) ([]Work, error) {
	stages, err := s.stage(ctx, options)
	if err != nil {
		return nil, err
	}
	works := make([]Work, len(stages))
	for i, st := range stages {
		works[i] = st.Work
		works[i].Tree, err = st.Worktree.Repo.editTree(ctx, st.Tree, st.edits)
		if err != nil {
			return nil, err
		}
	}
	return works, nil
}

func (s Snapshot) stage(ctx context.Context, options WorkOptions) ([]stage, error) {
	stages := make([]stage, len(s.Worktrees))
	byRel := map[string]*stage{}
	for i, w := range s.Worktrees {
		state, ok := StateOf(s.States, w.Rel)
		if !ok {
			return nil, fault.New(fault.Damaged, "the checkpoint has no git state for %s", Quote(w.Rel))
		}
		stages[i] = stage{Work: Work{Worktree: w, State: state}, options: options,
			changes: map[string]Change{}, skipped: map[string]bool{}, unread: map[string]string{},
			inner: map[string]string{}}
		byRel[w.Rel] = &stages[i]
		if parent, name := owning(byRel, w.Rel); parent != nil {
			parent.inner[name] = state.Commit
			if state.Commit == w.Base {
				parent.inner[name] = ""
			}
		}
	}
	for _, change := range s.Changes {
		if !validPath(change.Path) {
			return nil, fault.New(fault.PathEscape,
				"the checkpoint holds the path %q, which is not inside the workspace", change.Path)
		}
		if st, name := owning(byRel, change.Path); st != nil && !inGitDir(name) {
			st.changes[name] = change
		}
	}
	for _, skipped := range s.Skipped {
		skipped = strings.TrimSuffix(skipped, "/")
		if st, name := owning(byRel, skipped); st != nil && validPath(name) && !inGitDir(name) {
			st.skipped[name], st.unread[name] = true, s.Unread[skipped]
		}
	}
	for i := range stages {
		if err := stages[i].build(ctx); err != nil {
			return nil, err
		}
	}
	return stages, nil
}

// Uncommitted lists what makes the workspace dirty: staged, edited, untracked
// and unmerged paths, and edits that the index hides from git status.
func (s Snapshot) Uncommitted(ctx context.Context) ([]string, error) {
	return s.uncommitted(ctx, WorkOptions{namesOnly: true})
}

// SomeUncommitted is [Snapshot.Uncommitted] for a caller that asks only whether
// there is any.
func (s Snapshot) SomeUncommitted(ctx context.Context) ([]string, error) {
	return s.uncommitted(ctx, WorkOptions{namesOnly: true, some: true})
}

func (s Snapshot) uncommitted(ctx context.Context, options WorkOptions) ([]string, error) {
	stages, err := s.stage(ctx, options)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, st := range stages {
		staged, err := st.Worktree.changedSince(ctx, st.State.Commit, st.Tree)
		if err != nil {
			return nil, err
		}
		names := slices.AppendSeq(append(staged, st.unhashed...), maps.Keys(st.edits))
		paths = slices.Concat(paths, st.Worktree.fromRoot(names), st.Conflicts, st.Hidden)
	}
	return Distinct(paths...), nil
}

// owning finds the innermost worktree above a path, and the path's name in it.
func owning[T any](byRel map[string]*T, name string) (*T, string) {
	for dir := range parents(name) {
		if worktree := byRel[dir]; worktree != nil {
			return worktree, name[len(dir)+1:]
		}
	}
	if name == "." {
		return nil, ""
	}
	return byRel["."], name
}

// parents yields the directories above a relative path, innermost first.
func parents(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := strings.LastIndexByte(name, '/'); end > 0 && yield(name[:end]); {
			end = strings.LastIndexByte(name[:end], '/')
		}
	}
}

// within reports whether the set has the path or a directory above it.
func within(set map[string]bool, name string) bool {
	if len(set) == 0 {
		return false
	}
	for dir := range parents(name) {
		if set[dir] {
			return true
		}
	}
	return set[name]
}

// validPath is fs.ValidPath for names that may be any bytes.
func validPath(name string) bool {
	return name != "." && fs.ValidPath(strings.ToValidUTF8(name, "?")) && !strings.ContainsRune(name, 0)
}

func inGitDir(name string) bool {
	isDotGit := func(part string) bool { return strings.EqualFold(part, ".git") }
	return slices.ContainsFunc(strings.Split(name, "/"), isDotGit)
}

// indexFlags are the paths that a State's IndexExtra marks. skipWorktree may
// hold whole directories.
type indexFlags struct {
	unmerged, intended, assumed, skipWorktree map[string]bool
}

// ReadExtra reads a state's IndexExtra, which may be empty.
func (r Repo) ReadExtra(ctx context.Context, id string) (index.Extra, error) {
	if id == "" {
		return nil, nil
	}
	encoded, err := r.Shared().Offline().Output(ctx, "cat-file", "blob", id+":"+index.ExtraFile)
	if err != nil {
		return nil, err
	}
	return index.ParseExtra(encoded, index.Format(r.Format))
}

// writeMarks makes an IndexExtra of entries that name no object.
func (r Repo) writeMarks(ctx context.Context, marks index.Extra) (string, error) {
	if len(marks) == 0 {
		return "", nil
	}
	blob, err := r.Shared().WithStdin(bytes.NewReader(marks.Encode())).Line(ctx, "hash-object", "-w", "--stdin")
	if err != nil {
		return "", err
	}
	return r.Shared().withList(modeFile+" blob "+blob+"\t"+index.ExtraFile).Line(ctx, "mktree", "-z")
}

func (w Work) indexFlags(ctx context.Context) (indexFlags, error) {
	flags := indexFlags{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	extra, err := w.Worktree.Repo.ReadExtra(ctx, w.State.IndexExtra)
	for _, e := range extra {
		name := strings.TrimSuffix(e.Path, "/")
		if e.Stage() != 0 {
			flags.unmerged[name] = true
		}
		flags.intended[name] = e.Flags&index.IntentToAdd != 0
		flags.assumed[name] = e.Flags&index.AssumeUnchanged != 0
		flags.skipWorktree[name] = e.Flags&index.SkipWorktree != 0
	}
	return flags, err
}

// Committed returns the state of a work that [Commit] returned, with an index
// that matches its commit and keeps its skip-worktree and assume-unchanged marks.
func (w Work) Committed(ctx context.Context) (State, error) {
	state, r := w.State, w.Worktree.Repo
	state.Index = w.Tree
	extra, err := r.ReadExtra(ctx, state.IndexExtra)
	if err == nil {
		marks := slices.DeleteFunc(extra, func(e index.Entry) bool { return e.ID != "" })
		state.IndexExtra, err = r.writeMarks(ctx, marks)
	}
	return state, err
}

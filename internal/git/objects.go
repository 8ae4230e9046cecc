package git

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// The modes of tree entries.
const (
	modeFile       = "100644"
	ModeExecutable = "100755"
	ModeSymlink    = "120000"
	ModeGitlink    = "160000"
)

// entry is what a tree or an index has at a path.
type entry struct{ mode, object string }

func (e entry) regular() bool { return e.mode == modeFile || e.mode == ModeExecutable }

// listTree returns the files, links and submodules of a tree or commit by path:
// those at or beneath the given paths, or else all.
func (r Repo) listTree(ctx context.Context, tree string, paths ...string) (map[string]entry, error) {
	return r.lsTree(ctx, append([]string{"-r", r.orEmpty(tree), "--"}, paths...)...)
}

func (r Repo) lsTree(ctx context.Context, args ...string) (map[string]entry, error) {
	args = append([]string{"ls-tree", "-z", "--full-tree"}, args...)
	return byName(r.Shared().WithEnv("GIT_LITERAL_PATHSPECS=1").Files(ctx, args...))
}

func (r Runner) listIndex(ctx context.Context) (map[string]entry, error) {
	return byName(r.Files(ctx, "ls-files", "-z", "--stage"))
}

// File is an entry of a tree or an index.
type File struct{ Name, Mode, Object string }

// Files runs git ls-tree -z or git ls-files -z --stage.
func (r Runner) Files(ctx context.Context, args ...string) ([]File, error) {
	lines, err := r.Fields(ctx, args...)
	if err != nil {
		return nil, err
	}
	files := make([]File, len(lines))
	for i, line := range lines {
		about, name, _ := strings.Cut(line, "\t")
		mode, about, _ := strings.Cut(about, " ")
		object, rest, _ := strings.Cut(about, " ")
		if len(rest) > len(object) { // a type and the id, not the id and a stage
			object = rest
		}
		files[i] = File{Name: name, Mode: mode, Object: object}
	}
	return files, nil
}

func byName(files []File, err error) (map[string]entry, error) {
	entries := make(map[string]entry, len(files))
	for _, f := range files {
		entries[f.Name] = entry{mode: f.Mode, object: f.Object}
	}
	return entries, err
}

// setEntries edits an index. The zero entry removes a path.
func (r Repo) setEntries(ctx context.Context, git Runner, edits map[string]entry) error {
	if len(edits) == 0 {
		return nil
	}
	var removals, additions []string
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		if e := edits[name]; e == (entry{}) {
			removals = append(removals, "0 "+r.nullID()+"\t"+name)
		} else {
			additions = append(additions, e.mode+" "+e.object+"\t"+name)
		}
	}
	return git.withList(append(removals, additions...)...).Run(ctx, "update-index", "-z", "--index-info")
}

// addToIndex stages files of the work tree.
func (r Runner) addToIndex(ctx context.Context, names []string, options ...string) error {
	args := append([]string{"update-index", "--add", "--replace"}, options...)
	return r.withList(names...).Run(ctx, append(args, "-z", "--stdin")...)
}

// editTree returns a tree with the edits of setEntries made.
func (r Repo) editTree(ctx context.Context, tree string, edits map[string]entry) (string, error) {
	if len(edits) == 0 {
		return tree, nil
	} else if len(edits) <= maxLookups {
		return r.editFew(ctx, tree, edits)
	}
	return r.editMany(ctx, tree, edits)
}

func (r Repo) editMany(ctx context.Context, tree string, edits map[string]entry) (string, error) {
	side, err := r.scratchFor(r.CommonDir)
	if err != nil {
		return "", err
	}
	defer side.remove()
	if err := side.git.Run(ctx, "read-tree", tree); err != nil {
		return "", err
	}
	if err := r.setEntries(ctx, side.git, edits); err != nil {
		return "", err
	}
	return side.git.Line(ctx, "write-tree", "--missing-ok") // a partial clone lacks blobs
}

// ReadFile returns a file of a commit as git stores it. The error for a path
// that is not a file there is [fs.ErrNotExist].
func (r Repo) ReadFile(ctx context.Context, commit, path string) ([]byte, error) {
	git := r.Shared().withList(r.orEmpty(commit) + ":" + path)
	out, err := git.Output(ctx, "cat-file", "--batch=%(objecttype)", "--follow-symlinks", "-z")
	if err != nil {
		return nil, err
	}
	content, ok := bytes.CutPrefix(out, []byte("blob\n"))
	if !ok {
		return nil, fmt.Errorf("%s in commit %s: %w", path, commit, fs.ErrNotExist)
	}
	return bytes.TrimSuffix(content, []byte("\n")), nil
}

// Resolve returns the object that a revision names, or "" when it names none.
func (r Runner) Resolve(ctx context.Context, revision string) (string, error) {
	return r.Lookup(ctx, "rev-parse", "-q", "--verify", "--end-of-options", revision)
}

// TreeOf returns a commit's tree; the empty one for an unborn branch.
func (r Repo) TreeOf(ctx context.Context, commit string) (string, error) {
	return r.Shared().Line(ctx, "rev-parse", "--verify", "--end-of-options", r.orEmpty(commit)+"^{tree}")
}

// TreeOfBase is [Repo.TreeOf] for the worktree's base.
func (w Worktree) TreeOfBase(ctx context.Context) (string, error) {
	if w.BaseTree != "" {
		return w.BaseTree, nil
	}
	return w.Repo.TreeOf(ctx, w.Base)
}

// changedSince lists the paths at which a tree differs from a commit.
func (w Worktree) changedSince(ctx context.Context, commit, tree string) ([]string, error) {
	if commit == tree || commit == w.Base && tree == w.BaseTree {
		return nil, nil
	}
	return w.Repo.Shared().Fields(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames",
		"--ignore-submodules=none", w.Repo.orEmpty(commit), w.Repo.orEmpty(tree))
}

// IsAncestor counts a commit as its own ancestor, and an unborn branch as
// everything's.
func (r Repo) IsAncestor(ctx context.Context, ancestor, commit string) (bool, error) {
	if ancestor == "" || commit == "" || ancestor == commit {
		return ancestor == "" || ancestor == commit, nil
	}
	err := r.Shared().Run(ctx, "merge-base", "--is-ancestor", ancestor, commit)
	if Exited(err, 1) {
		return false, nil
	}
	return err == nil, err
}

// mergeBase returns the best ancestor that a commit shares with any of the
// others, or "" when there is none.
func (r Repo) mergeBase(ctx context.Context, commit string, others ...string) (string, error) {
	return r.Shared().Lookup(ctx, append([]string{"merge-base", commit}, others...)...)
}

// nonEmpty returns a copy of a list without its empty strings.
func nonEmpty(list []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return item == "" })
}

// Distinct returns ids or paths sorted, without repeats or empty ones.
func Distinct(items ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(nonEmpty(items))))
}

// Few names the first paths of a list, for a message.
func Few(paths []string) string {
	const most = 8
	shown := make([]string, min(len(paths), most))
	for i := range shown {
		shown[i] = Quote(paths[i])
	}
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(paths)-most)
	}
	return strings.Join(shown, ", ")
}

// Quote returns a path as it is, or in quotes if it has bytes that do not print.
func Quote(path string) string {
	if quoted := fmt.Sprintf("%q", path); quoted[1:len(quoted)-1] != path {
		return quoted
	}
	return path
}

// StagedTree returns the tree of an index file, or [fs.ErrNotExist]. It works on a
// copy, since git would rewrite the index, and another git may have it locked.
func (r Runner) StagedTree(ctx context.Context, index string) (string, error) {
	content, err := os.ReadFile(index)
	if err != nil {
		return "", err
	}
	side, err := newScratch("")
	if err != nil {
		return "", err
	}
	defer side.remove()
	copied := filepath.Join(side.dir, "index")
	if err := os.WriteFile(copied, content, 0o600); err != nil {
		return "", err
	}
	return r.WithEnv("GIT_INDEX_FILE="+copied).withConfig("core.splitIndex", "false").Line(ctx, "write-tree")
}

// ObjectError says that a repository lacks an object, or cannot read it.
type ObjectError struct {
	// Index says which of those that were asked for.
	Index  int
	Stderr string
}

func (e *ObjectError) Error() string { return cmp.Or(e.Stderr, "git has no such object") }

// ReadObjects hands each object to use, in order, through one git. Use may leave some of it unread.
func (r Repo) ReadObjects(
	ctx context.Context, objects []string, use func(i int, size int64, content io.Reader) error,
) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	git := r.Shared().WithEnv("GIT_NO_REPLACE_OBJECTS=1").WithLines(objects...)
	cmd, err := git.command(running, "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	err = readBatch(bufio.NewReaderSize(out, 64<<10), len(objects), use)
	stop()
	_ = cmd.Wait() // it was told to end
	if lacking, ok := errors.AsType[*ObjectError](err); ok {
		lacking.Stderr = strings.TrimSpace(stderr.String())
	}
	return cmp.Or(ctx.Err(), err)
}

func readBatch(out *bufio.Reader, count int, use func(int, int64, io.Reader) error) error {
	for i := range count {
		line, _ := out.ReadString('\n')
		size, err := strconv.ParseInt(strings.TrimSuffix(line, "\n"), 10, 64)
		if err != nil {
			return &ObjectError{Index: i}
		}
		content := &io.LimitedReader{R: out, N: size}
		if err := use(i, size, content); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, out, content.N+int64(len("\n"))); err != nil {
			return fmt.Errorf("git cat-file ended within an object: %w", io.ErrUnexpectedEOF)
		}
	}
	return nil
}

package git

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/tree/index"
)

// ErrUnfit says that a spare tree cannot be made into the one that is wanted
// by changing the files that differ between two commits.
var ErrUnfit = errors.New("the tree was checked out under other settings, attributes or submodules")

// CheckOutSpare checks out a tree and its submodules as [Repo.AddWorktree] would, but
// leaves no trace in any repository. If the tree was checked out before, only what
// differs is written. Missing says which files have been deleted since; no other
// may have been touched. The worktrees are good for reading the tree and its index,
// and no more.
//
// An AddWorktree with the same Path and SpareDir takes the files as they are.
func (r Repo) CheckOutSpare(ctx context.Context, spec WorktreeSpec, missing func(string) bool) ([]Worktree, error) {
	b := builder{spare: true, missing: missing}
	err := b.build(ctx, r, spec)
	return b.worktrees, err
}

// build adds a worktree and its submodules. It also fails if the spare has a submodule
// that is not wanted any more.
func (b *builder) build(ctx context.Context, r Repo, spec WorktreeSpec) error {
	if err := b.add(ctx, r, spec); err != nil || spec.SpareDir == "" {
		return err
	}
	entries, err := os.ReadDir(spec.SpareDir)
	for _, entry := range entries {
		if !slices.ContainsFunc(b.worktrees, func(w Worktree) bool { return digest(w.Rel) == entry.Name() }) {
			return ErrUnfit
		}
	}
	return err
}

// spareCheckout is what is known of the files of one worktree, beside a copy of its index.
type spareCheckout struct {
	dir string

	// Settings and Attributes identify all that decides a file's bytes but its blob.
	Settings   string `json:"settings"`
	Attributes string `json:"attributes"`
	// Base is the commit that the files are at, and Tree its tree. Moving says
	// that they may be part of the way to another.
	Base       string    `json:"base"`
	Tree       string    `json:"tree,omitempty"`
	Moving     bool      `json:"moving,omitempty"`
	Submodules []gitlink `json:"submodules,omitempty"`
	// Plain is false when there is more to a checkout than its files: a filter
	// to try, or sparse patterns to record.
	Plain bool `json:"plain,omitempty"`
	// Doubtful are the files of filters that did not convert all of them.
	Doubtful [][]byte `json:"doubtful,omitempty"`
}

// gitlink is a submodule's path and commit. Bytes keep any name intact in JSON.
type gitlink [2][]byte

// readSpare returns a zero value, which keeps nothing, when spec has no SpareDir.
func (spec WorktreeSpec) readSpare() (s spareCheckout, err error) {
	if spec.SpareDir == "" {
		return s, nil
	}
	s.dir = filepath.Join(spec.SpareDir, digest(spec.Rel))
	data, err := os.ReadFile(filepath.Join(s.dir, "about.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return s, os.MkdirAll(s.dir, 0o700)
	} else if err == nil && json.Unmarshal(data, &s) != nil {
		err = ErrUnfit
	}
	return s, err
}

func (s spareCheckout) index() string { return filepath.Join(s.dir, "index") }

func (s spareCheckout) known() bool { return s.Settings != "" }

func (s spareCheckout) save() error {
	if s.dir == "" {
		return nil
	}
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.dir, "about.json"), data, 0o600)
}

// checkOut gives a worktree its files and index, and returns its submodules.
func (b *builder) checkOut(ctx context.Context, w *Worktree, config Config, s spareCheckout) ([]gitlink, error) {
	settings := w.settings(ctx, config)
	if s.known() {
		if s.Settings != settings || s.Moving {
			return nil, ErrUnfit
		}
		// Git reads every file that is as young as the index, in case it was
		// changed in the same second. None has been until now.
		if err := errors.Join(unix.Utimes(s.index(), nil), shareIndex(s.index(), w.indexFile())); err != nil {
			return nil, errors.Join(ErrUnfit, err)
		}
		if s.Base == w.Base {
			w.BaseTree = s.Tree
			if s.Plain {
				return s.Submodules, w.restoreMissing(ctx, config, b.missing)
			}
		}
	}
	entries, err := w.Repo.listTree(ctx, w.Base)
	if err != nil {
		return nil, err
	}
	w.BaseTree, err = w.TreeOfBase(ctx)
	if err != nil {
		return nil, err
	}
	next := spareCheckout{
		dir: s.dir, Settings: settings, Attributes: attributesOf(entries), Base: w.Base, Tree: w.BaseTree,
	}
	for _, dir := range gitlinks(entries) {
		next.Submodules = append(next.Submodules, gitlink{[]byte(dir), []byte(entries[dir].object)})
	}
	if s.known() {
		if err := s.prepareMove(w.Tree, next); err != nil {
			return nil, err
		}
	}
	filters, err := w.checkFilters(ctx, config, entries)
	if err != nil {
		return nil, err
	}
	w.Absent, err = w.fill(ctx, config)
	if err != nil {
		return nil, err
	}
	for _, filter := range filters {
		if text := filter.unconverted(w.Tree); text != "" {
			b.note(*w, "%s", text)
			for _, name := range filter.paths {
				next.Doubtful = append(next.Doubtful, []byte(name))
			}
		}
	}
	next.Plain = len(filters) == 0 && !config.Bool("core.sparsecheckout")
	if s.dir != "" {
		err = shareIndex(w.indexFile(), s.index())
	}
	return next.Submodules, errors.Join(err, next.save())
}

// restoreMissing writes again the worktree's files that are missing, by their paths in the
// workspace. Unlike [Worktree.fill] it looks at no other.
func (w Worktree) restoreMissing(ctx context.Context, config Config, missing func(name string) bool) error {
	if missing == nil {
		return nil
	}
	data, err := os.ReadFile(w.indexFile())
	if err != nil {
		return err
	}
	ix, err := index.Parse(data, index.Format(w.Repo.Format), nil)
	if err != nil {
		return errors.Join(ErrUnfit, err)
	}
	var files []string
	prefix := strings.TrimPrefix(w.Rel+"/", "./")
	for _, e := range ix.Entries {
		if missing(prefix + e.Path) {
			files = append(files, e.Path)
		}
	}
	if len(files) == 0 {
		return nil
	}
	git, release, err := w.checkingOut(ctx, config)
	if err != nil {
		return err
	}
	defer release()
	return git.withList(files...).Run(ctx, "checkout-index", "--force", "--index", "-z", "--stdin")
}

// prepareMove marks the spare as moving, and deletes its doubtful files so that git
// writes them again. It fails with [ErrUnfit] if attributes or submodules differ.
func (s spareCheckout) prepareMove(tree string, next spareCheckout) error {
	samePath := func(a, b gitlink) bool { return slices.Equal(a[0], b[0]) }
	if s.Attributes != next.Attributes || !slices.EqualFunc(s.Submodules, next.Submodules, samePath) {
		return ErrUnfit
	}
	s.Moving = true
	if len(s.Doubtful) == 0 {
		return s.save()
	}
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer root.Close()
	err = s.save()
	for _, name := range s.Doubtful {
		err = errors.Join(err, root.RemoveAll(string(name)))
	}
	return err
}

// shareIndex links an index, which git only ever replaces whole. A copy keeps
// the time, by which git tells whether it can trust the entries.
func shareIndex(from, to string) error {
	info, err := os.Stat(from)
	if err != nil || from == to {
		return err
	}
	if err := removeIfThere(to); err != nil || os.Link(from, to) == nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, data, info.Mode()), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func attributesOf(entries map[string]entry) string {
	var files []string
	for name, e := range entries {
		if base := path.Base(name); base == ".gitattributes" || base == ".lfsconfig" {
			files = append(files, fmt.Sprintf("%q %s %s", name, e.mode, e.object))
		}
	}
	slices.Sort(files)
	return digest(strings.Join(files, "\n"))
}

// settings identifies what a checkout depends on outside its commit.
func (w Worktree) settings(ctx context.Context, config Config) string {
	env := caller.Env(ctx)
	facts := []string{
		w.Repo.CommonDir, env.Get("GIT_LFS_SKIP_SMUDGE"), env.Get("GIT_ATTR_NOSYSTEM"), env.Get("GIT_ATTR_SOURCE"),
	}
	const core = "autocrlf eol symlinks filemode ignorecase precomposeunicode ignorestat sparsecheckout " +
		"sparsecheckoutcone"
	for _, key := range slices.Sorted(maps.Keys(config)) {
		switch section, name, _ := strings.Cut(key, "."); {
		case section == "filter", section == "index", section == "attr", strings.HasPrefix(key, "lfs.fetch"),
			section == "core" && slices.Contains(strings.Fields(core), name):
			facts = append(facts, key, config[key])
		}
	}
	global := config.UserFile(ctx, "core.attributesfile", "attributes")
	for _, file := range []string{
		resolve(w.Tree, global), "/etc/gitattributes",
		filepath.Join(w.Repo.CommonDir, "info", "attributes"), filepath.Join(w.Admin, "info", "sparse-checkout"),
	} {
		content, _ := os.ReadFile(file) // git too goes on without it
		facts = append(facts, string(content))
	}
	return digest(fmt.Sprintf("%q", facts))
}

func (w Worktree) indexFile() string { return cmp.Or(w.spareIndex, filepath.Join(w.Admin, "index")) }

package git

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// maxLookups is how many paths are looked up in a tree before it is cheaper to
// list all of it.
const maxLookups = 200

// stage works out for one worktree what git add --all would do, at a cost that
// follows the changes. Its paths are relative to the worktree.
type stage struct {
	Work
	options WorkOptions
	changes map[string]Change
	skipped map[string]bool
	unread  map[string]string
	// inner maps the submodules that are worktrees to their HEADs, or to "" while
	// one is where it started. Such a one has merely not followed its pointer,
	// and must not take back what a merge from the target brought.
	inner map[string]string

	// edits is the result: how the files differ from the index.
	edits map[string]entry
	// unhashed has the new files instead, when only names were asked for.
	unhashed []string

	side scratch
	// index and untouched have at least the entries that a change can concern.
	index map[string]entry
	// untouched holds the files of Base that are on disk as they were created.
	untouched map[string]entry
	flags     indexFlags
	sparse    bool
}

func (s *stage) build(ctx context.Context) (err error) {
	w := s.Worktree
	s.Tree = w.Repo.orEmpty(s.State.Index)
	if err := s.load(ctx); err != nil || len(s.index)+len(s.untouched)+len(s.changes)+len(s.skipped) == 0 {
		return err
	}
	s.side, err = w.Repo.scratchFor(w.configDir())
	if err != nil {
		return err
	}
	defer s.side.remove()
	s.edits = map[string]entry{}
	tracked, err := s.updateTracked(ctx)
	if err != nil {
		return err
	}
	untracked, err := s.untracked(ctx)
	if err != nil {
		return err
	}
	var files []string
	for _, name := range slices.Concat(tracked, untracked) {
		_, indexed := s.index[name]
		if e, ok := s.untouched[name]; ok {
			s.edits[name] = e
		} else if s.options.namesOnly && !indexed {
			s.unhashed = append(s.unhashed, name)
		} else {
			files = append(files, name)
		}
	}
	if s.options.some && len(s.unhashed) > 0 {
		files, s.Hidden = nil, nil
	}
	for _, name := range s.Uncaptured {
		s.omit(name)
	}
	err = s.hash(ctx, files)
	maps.DeleteFunc(s.edits, func(name string, e entry) bool { return e == s.index[name] })
	for _, list := range []*[]string{&s.Conflicts, &s.Hidden, &s.Uncaptured, &s.Foreign} {
		*list = slices.Sorted(slices.Values(w.fromRoot(*list)))
	}
	return err
}

// configDir is a git directory with the worktree's configuration, also after the
// worktree has been removed.
func (w Worktree) configDir() string {
	if exists(w.Admin) {
		return w.Admin
	}
	return w.Repo.CommonDir
}

// load reads the entries that the changes can concern.
func (s *stage) load(ctx context.Context) error {
	r := s.Worktree.Repo
	seen, err := s.Worktree.changedSince(ctx, s.Worktree.Base, s.Tree)
	if err != nil {
		return err
	}
	s.flags, err = s.indexFlags(ctx)
	var absent []string
	s.sparse = s.Worktree.Absent != ""
	if err == nil && s.sparse {
		absent, err = r.Shared().Fields(ctx, "cat-file", "blob", s.Worktree.Absent)
	}
	if err != nil {
		return err
	}
	s.Conflicts = slices.Collect(maps.Keys(s.flags.unmerged))
	seen = slices.AppendSeq(seen, maps.Keys(s.changes))
	seen = slices.AppendSeq(seen, maps.Keys(s.skipped))
	seen = slices.AppendSeq(seen, maps.Keys(s.inner))
	if len(seen) == 0 && !s.sparse {
		return nil
	}
	dirs := directoriesAbove(seen)
	seen = append(seen, ".gitmodules")
	for _, dir := range dirs {
		seen = append(seen, path.Join(dir, ".gitignore"), path.Join(dir, ".gitattributes"))
	}
	var group errgroup.Group
	var above map[string]entry
	if s.sparse || len(seen) > maxLookups {
		seen = nil
	} else if len(dirs) > 1 {
		args := append([]string{s.Tree, "--"}, dirs...)
		group.Go(func() (err error) { above, err = r.lsTree(ctx, args...); return })
	}
	group.Go(func() (err error) { s.index, err = r.listTree(ctx, s.Tree, seen...); return })
	unstaged := s.Tree == s.Worktree.BaseTree
	if !unstaged {
		group.Go(func() (err error) { s.untouched, err = r.listTree(ctx, s.Worktree.Base, seen...); return })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if unstaged {
		s.untouched = maps.Clone(s.index)
	}
	for _, dir := range gitlinks(above) {
		s.index[dir] = above[dir]
	}
	for _, name := range absent {
		delete(s.untouched, name)
	}
	replaced := map[string]bool{}
	for name, change := range s.changes {
		delete(s.untouched, name)
		replaced[name] = change.Deleted || !change.Mode.IsDir()
	}
	maps.DeleteFunc(s.untouched, func(name string, e entry) bool {
		return e.mode == ModeGitlink || within(replaced, name)
	})
	return nil
}

// directoriesAbove includes the top, as a dot.
func directoriesAbove(names []string) []string {
	dirs := map[string]bool{".": true}
	for _, name := range names {
		for dir := range parents(name) {
			dirs[dir] = true
		}
	}
	return slices.Collect(maps.Keys(dirs))
}

// changed reports whether the checkpoint has a file or link of its own there.
func (s *stage) changed(name string) bool {
	change, ok := s.changes[name]
	return ok && !change.Deleted && (change.Mode.IsRegular() || change.Mode&fs.ModeSymlink != 0)
}

// updateTracked edits the index's entries, and returns those that need hashing.
func (s *stage) updateTracked(ctx context.Context) (files []string, err error) {
	inner := map[string]bool{}
	for dir := range s.inner {
		inner[dir] = true
	}
	for name, e := range s.index {
		original, untouched := s.untouched[name]
		switch {
		case e.mode == ModeGitlink:
			if err := s.updateGitlink(ctx, name); err != nil {
				return nil, err
			}
		case within(inner, name) || s.skipped[name]:
		case within(s.skipped, name) && !s.changed(name) && !s.changes[name].Deleted:
		case s.flags.assumed[name] ||
			within(s.flags.skipWorktree, name) && (!s.sparse || !untouched && !s.changed(name)):
			// A sparse checkout drops the mark from a file that is present.
			if s.changed(name) {
				s.Hidden = append(s.Hidden, name)
			}
		case s.changed(name):
			if !s.changes[name].is(e) {
				files = append(files, name)
			}
		case original != e:
			s.edits[name] = original
		}
	}
	return files, nil
}

func (s *stage) updateGitlink(ctx context.Context, dir string) error {
	change, touched := s.changes[dir]
	if touched && (change.Deleted || !change.Mode.IsDir()) {
		s.edits[dir] = entry{}
		return nil
	}
	if head, ok := s.inner[dir]; ok {
		if head != "" && head != s.index[dir].object {
			s.edits[dir] = entry{mode: ModeGitlink, object: head}
		}
		return nil
	}
	filled := false
	for name := range s.changes {
		filled = filled || strings.HasPrefix(name, dir+"/") && s.changed(name)
	}
	if !filled {
		return nil
	}
	var modules Config
	if blob, ok := s.index[".gitmodules"]; ok {
		var err error
		modules, err = s.Worktree.Repo.Shared().Config(ctx, "--no-includes", "--blob", blob.object)
		if Exited(err, 128) {
			modules = nil // git could not follow it either
		} else if err != nil {
			return err
		}
	}
	if slices.Contains(slices.Collect(maps.Values(modules.subsections("submodule", "path"))), dir) {
		s.Foreign = append(s.Foreign, dir)
	} else {
		// git add made a pointer of a nested repository. Nobody could ever
		// follow it, so the files are taken instead.
		s.edits[dir] = entry{}
	}
	return nil
}

// hash adds the files to the edits, and keeps in Hidden those that really differ
// from the index. The scratch index has the loaded entries, from which git reads
// the attribute files that are not written out.
func (s *stage) hash(ctx context.Context, files []string) error {
	all := slices.Concat(files, s.Hidden)
	if len(all) == 0 {
		return nil
	}
	content, entries := make(map[string]Change, len(all)), maps.Clone(s.index)
	for _, name := range all {
		content[name] = s.changes[name]
	}
	maps.Copy(entries, s.edits)
	var group errgroup.Group
	group.Go(func() error { return s.Worktree.Repo.setEntries(ctx, s.side.git, entries) })
	group.Go(func() error { return s.side.writeFiles(ctx, s.Worktree.Repo, content) })
	git, err := s.Worktree.Repo.confineFilters(ctx, s.side.git)
	if err := cmp.Or(group.Wait(), err); err != nil {
		return err
	}
	git, err = s.Worktree.keepEncrypted(ctx, s.side, git, all)
	if err != nil {
		return err
	}
	slices.Sort(all)
	var options []string
	if s.options.namesOnly {
		options = []string{"--info-only"}
	}
	err = git.addToIndex(ctx, all, options...)
	if err == nil {
		entries, err = s.side.git.listIndex(ctx)
	} else if s.options.namesOnly && Exited(err, 128) {
		// What git cannot convert is not known to be committed.
		entries, err = nil, nil
	}
	if err != nil {
		return err
	}
	for _, name := range files {
		s.edits[name] = entries[name]
	}
	s.Hidden = slices.DeleteFunc(s.Hidden, func(name string) bool { return entries[name] == s.index[name] })
	return nil
}

// untracked returns the files on disk that the index lacks and should gain.
func (s *stage) untracked(ctx context.Context) ([]string, error) {
	submodules := map[string]bool{}
	kept := func(name string) bool {
		e, edited := s.edits[name]
		_, tracked := s.index[name]
		return tracked && (!edited || e != entry{})
	}
	for _, dir := range gitlinks(s.index) {
		submodules[dir] = kept(dir)
	}
	var wanted, candidates []string
	consider := func(name string) {
		switch {
		case kept(name) || within(submodules, name):
		case s.flags.unmerged[name] || s.flags.intended[name] || s.options.Ignored:
			wanted = append(wanted, name)
		default:
			candidates = append(candidates, name)
		}
	}
	for name := range s.untouched {
		consider(name)
	}
	for name := range s.changes {
		if s.changed(name) {
			consider(name)
		}
	}
	var skipped []string
	for name := range s.skipped {
		if kept(name) {
			s.Uncaptured = append(s.Uncaptured, name)
		} else if !within(submodules, name) {
			skipped = append(skipped, name, name+"/") // it may be either kind
		}
	}
	ignored, err := s.ignored(ctx, slices.Concat(candidates, skipped))
	for pair := range slices.Chunk(skipped, 2) {
		if !ignored[pair[0]] && !ignored[pair[1]] || s.options.Ignored && s.unread[pair[0]] != "" {
			s.Uncaptured = append(s.Uncaptured, pair[0])
		}
	}
	return append(wanted, slices.DeleteFunc(candidates, func(name string) bool { return ignored[name] })...), err
}

// ignored asks git, with only the ignore files above those paths written out.
func (s *stage) ignored(ctx context.Context, names []string) (map[string]bool, error) {
	if len(names) == 0 {
		return nil, nil
	}
	asked := make([]string, len(names))
	for i, name := range names {
		asked[i] = "./" + name // so that a leading colon is no pathspec magic
	}
	files := map[string]Change{}
	for _, dir := range directoriesAbove(names) {
		name := path.Join(dir, ".gitignore")
		rules, ok := s.changes[name]
		if e := s.untouched[name]; e.regular() {
			rules, ok = Change{Object: e.object}, true
		}
		if ok && !rules.Deleted && rules.Mode.IsRegular() {
			files[name] = rules
		}
	}
	if err := s.side.writeFiles(ctx, s.Worktree.Repo, files); err != nil {
		return nil, err
	}
	git := s.side.git.WithEnv("GIT_FLUSH=0").withList(asked...)
	matches, err := git.Fields(ctx, "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && !Exited(err, 1) {
		return nil, err
	}
	ignored := make(map[string]bool, len(matches))
	for _, match := range matches {
		ignored[strings.TrimPrefix(match, "./")] = true
	}
	return ignored, nil
}

package git

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// stage does for one unit what git add --all would, in a scratch index. Only
// changed files are written out and hashed. Its paths are relative to the unit.
type stage struct {
	Work
	options WorkOptions
	changes map[string]Change
	skipped map[string]bool
	// inner maps the submodules that are units to their HEADs, or to "" while
	// one is where it started. Such a one has merely not followed its pointer,
	// and must not take back what a merge from the target brought.
	inner map[string]string

	side  scratch
	index map[string]entry
	// untouched holds the files of Base that are on disk as they were created.
	untouched map[string]entry
	flags     indexFlags
	sparse    bool
}

func (s *stage) build(ctx context.Context) (err error) {
	u := s.Unit
	s.Tree = u.Repo.orEmpty(s.State.Index)
	if pristine, err := s.pristine(ctx); pristine || err != nil {
		return err
	}
	if s.side, err = newScratch(u.configDir()); err != nil {
		return err
	}
	defer s.side.remove()
	if err := s.load(ctx); err != nil {
		return err
	}
	edits, tracked, err := s.updateTracked(ctx)
	if err != nil {
		return err
	}
	untracked, err := s.untracked(ctx, edits)
	if err != nil {
		return err
	}
	var files []string
	for _, name := range slices.Concat(tracked, untracked) {
		if e, ok := s.untouched[name]; ok {
			edits[name] = e
		} else {
			files = append(files, name)
		}
	}
	if len(edits)+len(files)+len(s.Hidden) > 0 {
		err = s.write(ctx, edits, files)
	}
	for _, list := range []*[]string{&s.Conflicts, &s.Hidden, &s.Uncaptured, &s.Foreign} {
		for i, name := range *list {
			(*list)[i] = path.Join(u.Rel, name)
		}
		slices.Sort(*list)
	}
	return err
}

// configDir is a git directory with the unit's configuration, also after the
// worktree has been removed.
func (u Unit) configDir() string {
	if exists(u.Admin) {
		return u.Admin
	}
	return u.Repo.CommonDir
}

func (s *stage) pristine(ctx context.Context) (bool, error) {
	if len(s.changes)+len(s.skipped)+len(s.inner) > 0 || s.State.IndexExtra != "" || s.Unit.Absent != "" {
		return false, nil
	}
	base, err := s.Unit.Repo.TreeOf(ctx, s.Unit.Base)
	return base == s.Tree, err
}

func (s *stage) load(ctx context.Context) error {
	r := s.Unit.Repo
	var (
		group  errgroup.Group
		absent []string
		config Config
	)
	group.Go(func() (err error) { s.index, err = r.listTree(ctx, s.Tree); return })
	group.Go(func() (err error) { s.untouched, err = r.listTree(ctx, s.Unit.Base); return })
	group.Go(func() (err error) { s.flags, err = r.readIndexFlags(ctx, s.State); return })
	group.Go(func() (err error) { config, err = s.side.git.Config(ctx); return })
	if s.sparse = s.Unit.Absent != ""; s.sparse {
		group.Go(func() (err error) { absent, err = r.Shared().Fields(ctx, "cat-file", "blob", s.Unit.Absent); return })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	trusted, err := r.trusted(ctx)
	if err != nil {
		return err
	}
	s.side.git = withFiltersAt(s.side.git, config, trusted)
	for _, name := range absent {
		delete(s.untouched, name)
	}
	replaced := map[string]bool{}
	for name, change := range s.changes {
		if delete(s.untouched, name); change.Deleted || !change.Mode.IsDir() {
			replaced[name] = true
		}
	}
	maps.DeleteFunc(s.untouched, func(name string, e entry) bool { return e.mode == modeGitlink || within(replaced, name) })
	s.Conflicts = slices.Collect(maps.Keys(s.flags.unmerged))
	return nil
}

// changed reports whether the checkpoint has a file or link of its own there.
func (s *stage) changed(name string) bool {
	change, ok := s.changes[name]
	return ok && !change.Deleted && (change.Mode.IsRegular() || change.Mode&fs.ModeSymlink != 0)
}

// updateTracked returns the index's entries to replace (the zero entry removes
// one), and the tracked files that have to be hashed.
func (s *stage) updateTracked(ctx context.Context) (edits map[string]entry, files []string, err error) {
	edits = map[string]entry{}
	inner := map[string]bool{}
	for dir := range s.inner {
		inner[dir] = true
	}
	for name, e := range s.index {
		original, untouched := s.untouched[name]
		switch {
		case e.mode == modeGitlink:
			if err := s.updateGitlink(ctx, name, edits); err != nil {
				return nil, nil, err
			}
		case within(inner, name) || s.skipped[name]:
		case within(s.skipped, name) && !s.changed(name) && !s.changes[name].Deleted:
		case s.flags.assumed[name] || within(s.flags.skipWorktree, name) && (!s.sparse || !untouched && !s.changed(name)):
			// A sparse checkout drops the mark from a file that is present.
			if s.changed(name) {
				s.Hidden = append(s.Hidden, name)
			}
		case s.changed(name):
			if !s.changes[name].is(e) {
				files = append(files, name)
			}
		case original != e:
			edits[name] = original
		}
	}
	return edits, files, nil
}

func (s *stage) updateGitlink(ctx context.Context, dir string, edits map[string]entry) error {
	change, touched := s.changes[dir]
	if touched && (change.Deleted || !change.Mode.IsDir()) {
		edits[dir] = entry{}
		return nil
	}
	if head, ok := s.inner[dir]; ok {
		if head != "" && head != s.index[dir].object {
			edits[dir] = entry{mode: modeGitlink, object: head}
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
		if modules, err = s.Unit.Repo.Shared().config(ctx, "--no-includes", "--blob", blob.object); err != nil {
			return err
		}
	}
	if slices.Contains(slices.Collect(maps.Values(modules.subsections("submodule", "path"))), dir) {
		s.Foreign = append(s.Foreign, dir)
	} else {
		// git add made a pointer of a nested repository. Nobody could ever
		// follow it, so the files are taken instead.
		edits[dir] = entry{}
	}
	return nil
}

// untracked returns the files on disk that the index lacks and should gain.
func (s *stage) untracked(ctx context.Context, edits map[string]entry) ([]string, error) {
	submodules := map[string]bool{}
	kept := func(name string) bool {
		e, edited := edits[name]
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
		if !ignored[pair[0]] && !ignored[pair[1]] {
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
	dirs, asked := map[string]bool{".": true}, make([]string, len(names))
	for i, name := range names {
		asked[i] = "./" + name // so that a leading colon is no pathspec magic
		for dir := range parents(name) {
			dirs[dir] = true
		}
	}
	files := map[string]Change{}
	for dir := range dirs {
		name := path.Join(dir, ".gitignore")
		rules, ok := s.changes[name]
		if e := s.untouched[name]; e.regular() {
			rules, ok = Change{Object: e.object}, true
		}
		if ok && !rules.Deleted && rules.Mode.IsRegular() {
			files[name] = rules
		}
	}
	if err := s.side.materialise(ctx, files); err != nil {
		return nil, err
	}
	matches, err := s.side.git.WithEnv("GIT_FLUSH=0").withList(asked...).Fields(ctx, "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && !Exited(err, 1) {
		return nil, err
	}
	ignored := make(map[string]bool, len(matches))
	for _, match := range matches {
		ignored[strings.TrimPrefix(match, "./")] = true
	}
	return ignored, nil
}

func (s *stage) write(ctx context.Context, edits map[string]entry, files []string) (err error) {
	if err := s.side.git.Run(ctx, "read-tree", s.Tree); err != nil {
		return err
	}
	if err := s.Unit.Repo.setEntries(ctx, s.side.git, edits); err != nil {
		return err
	}
	if s.Tree, err = s.add(ctx, files); err != nil || len(s.Hidden) == 0 {
		return err
	}
	// A marked file that differs from Base may still be as the index has it.
	revealed, err := s.add(ctx, s.Hidden)
	if err == nil {
		s.Hidden, err = s.Unit.Repo.changedPaths(ctx, s.Tree, revealed)
	}
	return err
}

// add stages changed files and returns the index's tree. Git reads the
// attribute files that are not written out from the index.
func (s *stage) add(ctx context.Context, files []string) (string, error) {
	content := make(map[string]Change, len(files))
	for _, name := range files {
		content[name] = s.changes[name]
	}
	if err := s.side.materialise(ctx, content); err != nil {
		return "", err
	}
	slices.Sort(files)
	if err := s.side.git.withList(files...).Run(ctx, "update-index", "--add", "--replace", "-z", "--stdin"); err != nil {
		return "", err
	}
	return s.side.git.Line(ctx, "write-tree", "--missing-ok") // a partial clone lacks blobs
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

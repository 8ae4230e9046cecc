package git

import (
	"context"
	"path"
	"slices"
	"strings"
)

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

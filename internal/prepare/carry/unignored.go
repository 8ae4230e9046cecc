package carry

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/git"
)

// Before 3.13, Python writes no .gitignore into a virtualenv, and many a project has no
// rule for one. What an installer made is no one's work, whether git ignores it or not.

// installerMarks are what Python, npm, pnpm and Yarn leave at the top of what they install.
var installerMarks = []string{venvMarker, ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"}

// onlyInstalled returns the directories that an installer made, and in which a tree
// tracks nothing.
func (p Plan) onlyInstalled(ctx context.Context, tree git.Runner, dirs []string) (installed []string, _ error) {
	for _, dir := range dirs {
		has := func(name string) bool {
			_, err := os.Lstat(filepath.Join(p.Root, dir, name))
			return err == nil
		}
		if has(".gitignore") || !slices.ContainsFunc(installerMarks, has) {
			continue
		}
		tracked, err := tree.WithEnv("GIT_LITERAL_PATHSPECS=1").Fields(ctx, "ls-files", "-z", "--", dir)
		if err != nil {
			return nil, err
		}
		if len(tracked) == 0 {
			installed = append(installed, dir)
		}
	}
	return installed, nil
}

// ignoreCopies has git ignore the copies of [Plan.Unignored] beneath a directory.
func (p Plan) ignoreCopies(root string) error {
	if len(p.Unignored) == 0 {
		return nil
	}
	tree, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer tree.Close()
	for _, dir := range p.Unignored {
		name := path.Join(dir, ".gitignore")
		if _, err := tree.Lstat(name); err == nil {
			continue
		}
		if err := tree.WriteFile(name, []byte("*\n"), 0o644); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

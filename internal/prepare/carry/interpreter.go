package carry

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
)

// Interpreters returns the Pythons, other than the system's, that the virtualenvs of a
// worktree's checkout were made from. It looks at .venv, and at the given paths from
// the workspace's root. A committed virtualenv has no say: a repository cannot choose
// what its sandbox sees.
func Interpreters(ctx context.Context, worktree git.Worktree, carried []string) (programs []string) {
	root := worktree.Repo.Root
	if root == "" {
		return nil
	}
	for _, name := range git.Distinct(append([]string{path.Join(worktree.Rel, ".venv")}, carried...)...) {
		dir, err := filepath.Rel(worktree.Rel, name)
		if err != nil || !filepath.IsLocal(dir) {
			continue
		}
		pythons := pythonsOf(root, dir)
		if len(pythons) == 0 {
			continue
		}
		tracked, err := worktree.Repo.Plain().Git().WithEnv("GIT_LITERAL_PATHSPECS=1").
			Fields(ctx, "ls-files", "-z", "--", dir)
		placeholder := len(tracked) == 1 && strings.HasPrefix(path.Base(tracked[0]), ".git")
		if err == nil && (len(tracked) == 0 || placeholder) {
			programs = append(programs, pythons...)
		}
	}
	return programs
}

// pythonsOf returns the program in a virtualenv's home, and the one that it links to.
func pythonsOf(root, venv string) (programs []string) {
	config, err := readAtMost(filepath.Join(root, venv, venvMarker), maxRules)
	if err != nil {
		return nil
	}
	var candidates []string
	for _, name := range []string{"python3", "python"} {
		target, _ := os.Readlink(filepath.Join(root, venv, "bin", name))
		candidates = append(candidates, target)
		for line := range strings.Lines(string(config)) {
			if key, home, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "home" {
				candidates = append(candidates, filepath.Join(strings.TrimSpace(home), name))
			}
		}
	}
	for _, program := range candidates {
		if !filepath.IsAbs(program) || subpath.WithinAny([]string{root, "/usr"}, program) {
			continue
		}
		if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			programs = append(programs, program)
		}
	}
	return programs
}

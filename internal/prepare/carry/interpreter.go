package carry

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
)

// Interpreters returns the Pythons that the virtualenvs of a worktree's checkout were
// made from. It looks at .venv, and at the given paths from the workspace's root.
func Interpreters(worktree git.Worktree, carried []string) (programs []string) {
	root := worktree.Repo.Root
	if root == "" {
		return nil
	}
	for _, name := range append([]string{path.Join(worktree.Rel, ".venv")}, carried...) {
		dir, err := filepath.Rel(worktree.Rel, name)
		if err != nil || !filepath.IsLocal(dir) {
			continue
		}
		config, _ := readAtMost(filepath.Join(root, dir, venvMarker), maxRules)
		for line := range strings.Lines(string(config)) {
			key, home, _ := strings.Cut(line, "=")
			if strings.TrimSpace(key) == "home" {
				programs = append(programs, pythonsOf(root, dir, strings.TrimSpace(home))...)
			}
		}
	}
	return programs
}

// pythonsOf returns the program in a virtualenv's home, and the one that it links to.
func pythonsOf(root, venv, home string) (programs []string) {
	candidates := []string{filepath.Join(home, "python3"), filepath.Join(home, "python")}
	for _, name := range []string{"python", "python3"} {
		target, _ := os.Readlink(filepath.Join(root, venv, "bin", name))
		candidates = append(candidates, target)
	}
	for _, program := range candidates {
		if _, err := os.Stat(program); err == nil && filepath.IsAbs(program) && !subpath.Within(root, program) {
			programs = append(programs, program)
		}
	}
	return programs
}

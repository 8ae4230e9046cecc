package private

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
)

// namesCommand reports whether a setting that git inside is given holds a command.
func namesCommand(key string) bool {
	section, subsection, name := git.SplitKey(key)
	return allowed(section, subsection, name) &&
		slices.Contains([]string{"clean", "smudge", "process", "driver", "command"}, name)
}

// Programs lists the programs outside the checkout that the user's hooks, filters
// and merge drivers name by an absolute path.
func Programs(ctx context.Context, w git.Worktree) (programs []string) {
	const longestScript = 64 << 10
	entries, err := w.Repo.ConfigAt(ctx, w.Admin)
	if err != nil {
		return nil // whatever needs the configuration reports that
	}
	var texts []string
	for key, value := range entries.All {
		if _, filter, _ := git.SplitKey(key); namesCommand(key) && !git.IsCryptFilter(filter) {
			texts = append(texts, value)
		}
	}
	files, _ := hookFiles(w, hooksPath(entries, caller.Env(ctx)))
	for _, file := range files {
		// A script in the repository is not the user's word for what a sandbox may see.
		if file.link == "" && file.info.Size() <= longestScript {
			script, _ := os.ReadFile(file.path)
			texts = append(texts, string(script))
		}
	}
	separator := func(r rune) bool { return r <= ' ' || strings.ContainsRune(`"'=!;|&()<>`+"`", r) }
	for _, word := range git.Distinct(strings.FieldsFunc(strings.Join(texts, " "), separator)...) {
		if !filepath.IsAbs(word) || w.Repo.Root != "" && subpath.Within(w.Repo.Root, word) {
			continue
		}
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			programs = append(programs, filepath.Clean(word))
		}
	}
	return programs
}

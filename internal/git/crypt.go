package git

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Which files git-crypt encrypts is for the user's checkout to say. A sandbox can
// change its own attributes, or write objects with a library that runs no filter.

const (
	// cryptKeys is git-crypt's folder in a git directory.
	cryptKeys = "git-crypt"
	// cryptHeader starts each file that it has encrypted.
	cryptHeader = "\x00GITCRYPT\x00"
)

// IsCryptFilter reports whether a filter is git-crypt's, for its default key or a named one.
func IsCryptFilter(name string) bool {
	return name == "git-crypt" || strings.HasPrefix(name, "git-crypt-")
}

// secrets returns the filter of each of the files that the user's checkout encrypts.
func (w Worktree) secrets(ctx context.Context, names []string) (map[string]string, error) {
	used := exists(filepath.Join(w.Repo.CommonDir, cryptKeys)) || exists(filepath.Join(w.Repo.GitDir, cryptKeys))
	if !used || w.Repo.Root == "" || len(names) == 0 {
		return nil, nil
	}
	fields, err := w.Repo.Plain().Git().withList(names...).Fields(ctx, "check-attr", "-z", "--stdin", "filter")
	filters := map[string]string{}
	for answer := range slices.Chunk(fields, 3) {
		if len(answer) == 3 && IsCryptFilter(answer[2]) {
			filters[answer[0]] = answer[2]
		}
	}
	return filters, err
}

// keepEncrypted has a scratch's git encrypt what the user's checkout does, also
// where the attributes that said so are gone.
func (w Worktree) keepEncrypted(ctx context.Context, side scratch, git Runner, names []string) (Runner, error) {
	filters, err := w.secrets(ctx, names)
	if err != nil || len(filters) == 0 {
		return git, err
	}
	config, err := side.git.Config(ctx)
	if err != nil {
		return git, err
	}
	rules, _ := os.ReadFile(resolve(w.Repo.Root, config.UserFile(ctx, "core.attributesfile", "attributes")))
	literal := strings.NewReplacer(`\`, `\\\\`, "*", `\\*`, "?", `\\?`, "[", `\\[`, `"`, `\"`, "\n", `\n`).Replace
	for name, filter := range filters {
		rules = fmt.Appendf(rules, "\n\"/%s\" filter=%s\n", literal(name), filter)
	}
	file := filepath.Join(side.dir, "attributes")
	return git.withConfig("core.attributesFile", file), os.WriteFile(file, rules, 0o600)
}

// CheckEncrypted fails if a staged tree, or a commit that the repository's branches
// lack, stores in clear a file that the user's checkout encrypts.
func (w Worktree) CheckEncrypted(ctx context.Context, commit, staged string) error {
	git, raw := w.Repo.Shared().Offline(), []string{"-r", "-z", "--raw", "--no-abbrev", "--no-renames"}
	fields, err := git.Fields(ctx,
		slices.Concat([]string{"diff-tree"}, raw, []string{w.Repo.orEmpty(commit), w.Repo.orEmpty(staged)})...)
	if err == nil && commit != "" {
		var added []byte
		added, err = git.Output(ctx, "rev-list", commit, "--not", "--branches", "--remotes", "--tags")
		if err == nil {
			var more []string
			more, err = git.WithStdin(strings.NewReader(string(added))).
				Fields(ctx, append([]string{"diff-tree", "--stdin", "--root", "--no-commit-id"}, raw...)...)
			fields = append(fields, more...)
		}
	}
	if err != nil {
		return err
	}
	versions := map[string][]string{}
	for change := range slices.Chunk(fields, 2) {
		// :OLDMODE NEWMODE OLDID NEWID STATUS
		if words := strings.Fields(change[0]); len(change) == 2 && len(words) == 5 && words[1][:3] == "100" {
			versions[change[1]] = append(versions[change[1]], words[3])
		}
	}
	filters, err := w.secrets(ctx, slices.Collect(maps.Keys(versions)))
	if err != nil || len(filters) == 0 {
		return err
	}
	var names, objects []string
	for _, name := range slices.Sorted(maps.Keys(filters)) {
		objects = append(objects, versions[name]...)
		names = append(names, slices.Repeat([]string{name}, len(versions[name]))...)
	}
	return w.Repo.ReadObjects(ctx, objects, func(i int, size int64, content io.Reader) error {
		head, err := io.ReadAll(io.LimitReader(content, int64(len(cryptHeader))))
		if err == nil && size > 0 && string(head) != cryptHeader {
			return fmt.Errorf("%s is stored in clear, but your checkout encrypts it", Quote(names[i]))
		}
		return err
	})
}

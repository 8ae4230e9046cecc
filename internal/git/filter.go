package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fault"
)

// filterTimeout bounds a filter's work on one file, so that one which waits
// for a passphrase fails creation instead of hanging it.
const filterTimeout = 20 * time.Second

// filterUse is a filter that a commit's attributes name, with its files.
type filterUse struct {
	name  string
	paths []string
	// broken is set when the filter is optional and fails.
	broken bool
}

// checkFilters tries each filter that Base uses on one file, off to the side,
// and fails if a required one does.
func (w Worktree) checkFilters(ctx context.Context, config Config, entries map[string]entry) ([]filterUse, error) {
	var files []string
	attributes := config["core.attributesfile"] != "" || exists(filepath.Join(w.Repo.CommonDir, "info", "attributes"))
	for name, e := range entries {
		if e.regular() {
			files = append(files, name)
			attributes = attributes || path.Base(name) == ".gitattributes"
		}
	}
	if !attributes || len(files) == 0 {
		return nil, nil
	}
	slices.Sort(files)
	side, err := newScratch(w.Admin)
	if err != nil {
		return nil, err
	}
	defer side.remove()
	if err := side.git.Run(ctx, "read-tree", w.Base); err != nil {
		return nil, err
	}
	git := side.git.WithEnv("GIT_FLUSH=0").withList(files...)
	fields, err := git.Fields(ctx, "check-attr", "--cached", "-z", "--stdin", "filter")
	if err != nil {
		return nil, err
	}
	paths := map[string][]string{}
	for answer := range slices.Chunk(fields, 3) {
		if name := answer[2]; name != "unspecified" && name != "unset" && name != "set" {
			paths[name] = append(paths[name], answer[0])
		}
	}
	var uses []filterUse
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		use, key := filterUse{name: name, paths: paths[name]}, "filter."+name+"."
		required := config.Bool(key + "required")
		if required || config[key+"smudge"] != "" || config[key+"process"] != "" {
			failure := use.try(ctx, withFiltersAt(side.git, config, w.Repo))
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			if failure != nil && (required || errors.Is(failure, context.DeadlineExceeded)) {
				return nil, fault.New(fault.Invalid,
					"the checkout filter %q does not work in a new worktree (tried on %s): %s",
					name, Quote(use.paths[0]), failure.Error()).
					WithHint("install the filter's program, or make its key available to linked worktrees; " +
						"git config --get-regexp ^filter shows what runs")
			}
			use.broken = failure != nil
		}
		uses = append(uses, use)
	}
	return uses, nil
}

func (f filterUse) try(ctx context.Context, git Runner) error {
	ctx, cancel := context.WithTimeout(ctx, filterTimeout)
	defer cancel()
	git = git.WithEnv("GIT_LFS_SKIP_SMUDGE=1").withConfig("filter."+f.name+".required", "true")
	err := git.Run(ctx, "checkout-index", "--", f.paths[0])
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it gave no answer in %s: %w", filterTimeout, err)
	}
	return err
}

// OpenConverted returns a file of Base as a checkout writes it, through its filters.
func (w Worktree) OpenConverted(ctx context.Context, name string) (_ io.ReadCloser, size int64, _ error) {
	side, err := w.Repo.scratchFor(w.Admin)
	if err != nil {
		return nil, 0, err
	}
	defer side.remove() // an open file outlasts its name
	git, err := w.Repo.confineFilters(ctx, side.git.keepingLFSPointers())
	if err != nil {
		return nil, 0, err
	}
	if err := git.Run(ctx, "read-tree", w.Base); err != nil {
		return nil, 0, err
	}
	if err := git.Run(ctx, "checkout-index", "--", name); err != nil {
		return nil, 0, err
	}
	path := filepath.Join(side.tree, name)
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	file, err := os.Open(path)
	return file, info.Size(), err
}

// unconverted says which of the filter's files were checked out as git stores
// them, or returns "".
func (f filterUse) unconverted(tree string) string {
	var pointers, encrypted []string
	for _, name := range f.paths {
		switch head := firstBytes(filepath.Join(tree, name)); {
		case strings.HasPrefix(head, "version https://git-lfs"):
			pointers = append(pointers, name)
		case strings.HasPrefix(head, cryptHeader):
			encrypted = append(encrypted, name)
		}
	}
	switch {
	case len(pointers) > 0:
		return "these files are Git LFS pointers, not their content (git lfs install, then git lfs fetch): " +
			Few(pointers)
	case len(encrypted) > 0:
		return "these files are git-crypt ciphertext (git-crypt unlock, then make the workspace again): " +
			Few(encrypted)
	case f.broken:
		return fmt.Sprintf("the filter %q failed, so these files are as git stores them: %s", f.name, Few(f.paths))
	}
	return ""
}

func firstBytes(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return "" // left out by a sparse checkout
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 32))
	return string(head)
}

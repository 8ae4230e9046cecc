// Package scaffold drafts a first berth.toml from what a checkout has already:
// its lock files, its devcontainer.json, and the user's registry settings. It
// runs nothing that the repository chooses.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/config/tomlfile"
	"github.com/berth/berth/internal/git"
)

// Draft is a contract that has not been written yet.
type Draft struct {
	// Path is where it belongs.
	Path string `json:"path"`
	Text string `json:"text"`
	// Sources are the files that it was drawn from.
	Sources []string `json:"sources"`
	// Notes say what could not be carried over.
	Notes []string `json:"notes,omitempty"`
	// Contract is what Text says.
	Contract contract.Contract `json:"-"`
}

// drafter gathers a draft.
type drafter struct {
	Draft
	ctx  context.Context
	env  caller.Environ
	repo git.Repo
	// files are the checkout's that git does not ignore, sorted.
	files []string
}

// New drafts the contract of the checkout that contains dir.
func New(ctx context.Context, dir string) (Draft, error) {
	repo, err := git.Discover(ctx, dir)
	if err != nil {
		return Draft{}, err
	}
	if repo.Root == "" || repo.Sandboxed() {
		return Draft{}, fault.New(fault.Invalid, "%s is not a checkout of yours, so no contract is read from it", dir).
			WithHint("run berth init in the checkout that you make workspaces from")
	}
	d := &drafter{ctx: ctx, env: caller.Env(ctx), repo: repo}
	d.Path, d.Sources, d.Contract.Env = filepath.Join(repo.Root, contract.FileName), []string{}, map[string]string{}
	d.files, err = repo.Git().Fields(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return Draft{}, err
	}
	slices.Sort(d.files)
	if err := d.addProjects(); err != nil {
		return Draft{}, err
	}
	if err := d.addDevcontainer(); err != nil {
		return Draft{}, err
	}
	d.Text = d.render()
	d.Contract, err = contract.Parse(tomlfile.File{Name: "the draft", Text: []byte(d.Text)})
	if err != nil {
		return Draft{}, fault.New(fault.Invalid, "%s cannot be turned into a contract: %w",
			strings.Join(d.Sources, ", "), err).
			WithHint("correct the value there, or write %s yourself", contract.FileName)
	}
	return d.Draft, nil
}

// Write saves the draft, and reports whether it was there already.
// It fails with exists if another contract is, unless told to replace that.
func (d Draft) Write(replace bool) (already bool, err error) {
	if old, err := tomlfile.Read(d.Path); err == nil && string(old.Text) == d.Text {
		return true, nil
	}
	if replace {
		// A link is replaced, not written through.
		if err := os.Remove(d.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, fault.New(fault.Invalid, "cannot replace the contract: %w", err).
				WithHint("move it away yourself")
		}
	}
	file, err := os.OpenFile(d.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return false, fault.New(fault.Exists, "%s exists already; nothing was changed", d.Path).
			WithHint("see the draft:  berth init --print\nor replace it:  berth init --force")
	} else if err != nil {
		return false, fault.New(fault.Invalid, "cannot write the contract: %w", err).
			WithHint("berth init --print shows it instead")
	}
	_, err = file.WriteString(d.Text)
	return false, errors.Join(err, file.Close())
}

func (d *drafter) has(name string) bool {
	_, found := slices.BinarySearch(d.files, name)
	return found
}

// text returns a file of the checkout, or "".
func (d *drafter) text(name string) string { return readText(filepath.Join(d.repo.Root, name)) }

// readText returns "" for anything but a regular file of a reasonable size.
func readText(path string) string {
	const largest = 64 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return ""
	}
	text, _ := os.ReadFile(path)
	return strings.TrimPrefix(string(text), "\ufeff")
}

func (d *drafter) ignores(name string) bool {
	return d.repo.Git().Run(d.ctx, "check-ignore", "-q", "--no-index", "--", "./"+name) == nil
}

// note tells the user something, once.
func (d *drafter) note(format string, args ...any) { add(&d.Notes, fmt.Sprintf(format, args...)) }

// add appends the values that a list does not have yet.
func add[T comparable](list *[]T, values ...T) {
	for _, v := range values {
		if !slices.Contains(*list, v) {
			*list = append(*list, v)
		}
	}
}

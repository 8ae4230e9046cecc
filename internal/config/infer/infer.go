// Package infer drafts a contract from what a checkout has already: its lock files
// and manifests, its devcontainer.json, and the user's package-manager settings.
// It runs nothing that the repository chooses, and contacts no registry.
//
// What it knows of each package manager is a row of [known].
package infer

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
	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/config/tomlfile"
)

// Checkout is one of the user's own. No sandbox may be able to write it.
type Checkout struct {
	Root, GitDir string
	// Git runs git in it.
	Git interface {
		Run(ctx context.Context, args ...string) error
		Fields(ctx context.Context, args ...string) ([]string, error)
	}
}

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
	// Basis tells when the draft is out of date.
	Basis Basis `json:"-"`
}

// drafter gathers a draft.
type drafter struct {
	Draft
	Checkout
	ctx      context.Context
	env      caller.Environ
	settings managers.Settings
	// logins are those of its credentials that a sandbox can use.
	logins []managers.Login
	// personal is true for a contract that only this checkout will use.
	personal bool
	// files are the checkout's that a workspace will have, sorted.
	files []string
}

// Shared drafts a berth.toml to commit, which works in any checkout.
func Shared(ctx context.Context, c Checkout) (Draft, error) { return draft(ctx, c, false, Basis{}) }

// Personal drafts a contract for a checkout that has none. It goes by the files that
// git tracks, and relies on what the checkout has installed where installing again
// could give something else. Earlier is the basis of the last such draft, if there is one.
func Personal(ctx context.Context, c Checkout, earlier Basis) (Draft, error) {
	return draft(ctx, c, true, earlier)
}

func draft(ctx context.Context, c Checkout, personal bool, earlier Basis) (_ Draft, err error) {
	d := &drafter{Checkout: c, ctx: ctx, env: caller.Env(ctx), personal: personal}
	d.Path, d.Sources, d.Contract.Env = filepath.Join(c.Root, contract.FileName), []string{}, map[string]string{}
	d.settings = managers.Read(d.env)
	if caller.From(ctx).Local {
		d.logins = managers.Owner{Pinned: d.env, Env: d.env, Checkouts: []string{c.Root}}.Logins()
	}
	d.Basis = Basis{Settings: digest(d.settings), Answers: map[string][]string{}}
	for question, found := range earlier.Answers {
		if earlier.Settings == d.Basis.Settings && len(found) > 0 {
			d.Basis.Answers[question] = found
		}
	}
	list := []string{"ls-files", "-z", "--cached"}
	if !personal {
		list = append(list, "--others", "--exclude-standard")
	}
	d.files, err = c.Git.Fields(ctx, list...)
	if err != nil {
		return Draft{}, err
	}
	slices.Sort(d.files)
	d.watch(".")
	d.watch(filepath.Join(c.GitDir, "index"))
	if err := d.addProjects(); err != nil {
		return Draft{}, err
	}
	// Its commands are written for its image, and often want root.
	if !personal {
		if err := d.addDevcontainer(); err != nil {
			return Draft{}, err
		}
	}
	if err := ctx.Err(); err != nil {
		return Draft{}, err // a tool may not have answered
	}
	d.Text = d.render()
	d.Contract, err = contract.Parse(tomlfile.File{Name: "the draft", Text: []byte(d.Text)})
	if err != nil {
		return Draft{}, fault.New(fault.Invalid, "%s cannot be turned into a contract: %w",
			strings.Join(d.Sources, ", "), err).
			WithHint("correct the value there, or write %s yourself", contract.FileName)
	}
	d.Basis.Stamp = d.Basis.stamp(c.Root)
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
func (d *drafter) text(name string) string {
	d.watch(name)
	return readText(filepath.Join(d.Root, name))
}

// readText returns "" for anything but a regular file of a reasonable size.
func readText(path string) string {
	const largest = 64 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > largest {
		return ""
	}
	text, _ := os.ReadFile(path)
	return strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n")
}

func (d *drafter) ignores(name string) bool {
	return d.Git.Run(d.ctx, "check-ignore", "-q", "--no-index", "--", "./"+name) == nil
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

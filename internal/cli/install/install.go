// Package install registers berth in a project's settings for an agent. It
// edits the files as text, so that all else in them stays byte for byte, and
// removing undoes installing.
package install

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/git"
)

const (
	bom         = "\ufeff"
	maxSettings = 4 << 20
)

// Request says what to register, and where.
type Request struct {
	Client string
	// Dir is any directory in the project's checkout.
	Dir string
	// Program is how the client is to start berth.
	Program string
	Remove  bool
}

// Plan is what a request comes to. Making one changes nothing.
type Plan struct {
	Client string `json:"client"`
	Root   string `json:"root"`
	Files  []File `json:"files"`
	// Notes are what the user has to know or do besides.
	Notes []string `json:"notes,omitempty"`
}

// File is one settings file of a plan.
type File struct {
	// Path is relative to the root.
	Path string `json:"path"`
	// Holds says what berth has there.
	Holds   string `json:"holds"`
	Changed bool   `json:"changed"`
	// Content is what it is to hold. When that is empty the file is deleted.
	Content string `json:"content"`
}

// Prepare works out every file before any is written, so that one which cannot
// be read leaves the others alone.
func Prepare(ctx context.Context, req Request) (Plan, error) {
	c, err := lookUp(req.Client, req.Program)
	if err != nil {
		return Plan{}, err
	}
	repo, err := git.Discover(ctx, req.Dir)
	if err != nil {
		return Plan{}, err
	}
	if repo.Root == "" {
		return Plan{}, fault.New(fault.Invalid, "a bare repository has no working tree for a project's settings").
			WithHint("run this in one of its checkouts")
	}
	plan := Plan{Client: req.Client, Root: repo.Root}
	for _, s := range c.settings {
		before, err := read(filepath.Join(repo.Root, s.path))
		after, notes := before, []string(nil)
		if err == nil {
			after, notes, err = s.rewrite(before, req.Remove)
		}
		if err != nil {
			return Plan{}, fault.New(fault.Invalid, "%s cannot be edited: %w; nothing was changed", s.path, err).
				WithHint("correct the file, and repeat the command")
		}
		plan.Files = append(plan.Files, File{Path: s.path, Holds: s.holds, Changed: after != before, Content: after})
		plan.Notes = append(plan.Notes, notes...)
	}
	if !req.Remove {
		plan.Notes = append(plan.Notes, c.note)
	}
	return plan, nil
}

func read(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case !info.Mode().IsRegular() || info.Size() > maxSettings:
		return "", errors.New("it is not a file of at most 4 MiB")
	}
	data, err := os.ReadFile(path)
	return string(data), err
}

// rewrite keeps a file's byte-order mark and line endings.
func (s settings) rewrite(before string, remove bool) (after string, notes []string, err error) {
	text, marked := strings.CutPrefix(before, bom)
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	after, notes, err = s.edit(text, newline, remove)
	if err != nil || after == text {
		return before, notes, err
	}
	if marked && after != "" {
		after = bom + after
	}
	return after, notes, nil
}

// Apply writes the files, each of them atomically and through a link.
func (p Plan) Apply() error {
	for _, f := range p.Files {
		if !f.Changed {
			continue
		}
		if err := replace(filepath.Join(p.Root, f.Path), f); err != nil {
			return fault.New(fault.Denied, "%s cannot be written: %w", f.Path, err).
				WithHint("correct that, and repeat the command")
		}
	}
	return nil
}

func replace(path string, f File) error {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && f.Content == "" {
		if err := os.Remove(path); err != nil || filepath.Dir(f.Path) == "." {
			return err
		}
		if info, err := os.Lstat(filepath.Dir(path)); err == nil && info.IsDir() {
			_ = os.Remove(filepath.Dir(path)) // it stays if anything else is in it
		}
		return nil
	}
	if f.Content == "" && filepath.Ext(path) == ".json" {
		f.Content = "{}\n" // what a link leads to may be another project's too
	}
	target, _ := filepath.EvalSymlinks(path)
	path = cmp.Or(target, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, []byte(f.Content), atomicfile.Options{Perm: 0o666, KeepPerm: true, Sync: true})
}

package spare

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/tarball"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/state/record"
)

// output is what one set-up step's cache entry has put into a tree. Its paths
// are relative to the tree.
type output struct {
	// Index and Step say which step of the contract it was.
	Index int    `json:"index"`
	Step  string `json:"step"`
	Key   string `json:"key"`
	// Tops are the outermost paths.
	Tops []string `json:"tops"`
	// Bound are the files and links that name the workspace's directory.
	Bound []string `json:"bound,omitempty"`
}

func stepID(step contract.Setup) string {
	return fmt.Sprintf("%q", []any{step.Run, step.Dir, step.Inputs, step.Outputs})
}

// suits reports whether the output is for the same step and, if there are keys,
// for the same key.
func (o output) suits(c contract.Contract, keys []string) bool {
	return o.Index < len(c.Setup) && stepID(c.Setup[o.Index]) == o.Step &&
		(keys == nil || o.Index < len(keys) && keys[o.Index] == o.Key)
}

// contents is what has to be known of a spare tree besides its manifest.
type contents struct {
	Outputs []output `json:"outputs,omitempty"`
	// Rewritten counts the paths written since the baseline was surveyed.
	Rewritten int `json:"rewritten,omitempty"`
}

func contentsFile(dir record.Dir) string { return filepath.Join(metaDir(dir), "contents.json") }

func readContents(dir record.Dir) (c contents, err error) {
	data, err := os.ReadFile(contentsFile(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	return c, json.Unmarshal(data, &c)
}

func (c contents) write(dir record.Dir) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return atomicfile.Write(contentsFile(dir), data, atomicfile.Options{Perm: 0o600})
}

// Fit takes out of a claimed tree the set-up outputs that are not for this
// contract, or not for these keys if there are any. It returns the keys of those
// that stay, by step. Call it before the tree is checked out.
func (p *Pool) Fit(dir record.Dir, tree string, c contract.Contract, keys []string) (kept []string, err error) {
	held, err := readContents(dir)
	if err != nil || len(held.Outputs) == 0 {
		return nil, err
	}
	dropped, err := p.dropUnsuited(&held, tree, c, keys)
	if dropped && err == nil {
		err = held.write(dir)
	}
	if err != nil {
		return nil, err
	}
	for _, o := range held.Outputs {
		kept = append(kept, make([]string, len(c.Setup)-len(kept))...)
		kept[o.Index] = o.Key
	}
	return kept, nil
}

func (p *Pool) dropUnsuited(held *contents, tree string, c contract.Contract, keys []string) (dropped bool, err error) {
	held.Outputs = slices.DeleteFunc(held.Outputs, func(o output) bool {
		if o.suits(c, keys) {
			return false
		}
		dropped, err = true, errors.Join(err, p.dropOutput(tree, o))
		return true
	})
	return dropped, err
}

func (p *Pool) dropOutput(tree string, o output) (err error) {
	for _, top := range o.Tops {
		top = filepath.Join(tree, top)
		if isRealDir(filepath.Dir(top)) {
			err = errors.Join(err, p.Discard(top))
		}
	}
	return err
}

func isRealDir(dir string) bool {
	resolved, err := filepath.EvalSymlinks(dir + "/.")
	return err == nil && resolved == dir
}

// errUnsuitable is for a cache entry that is left to the workspace's own guest.
var errUnsuitable = errors.New("the outputs cannot be kept in a spare")

// unpacker writes a cache entry into a tree on the host. A sandbox made the
// entry, so it is held to the step's outputs, and only ever creates.
type unpacker struct {
	output
	dir   record.Dir
	tree  *os.Root
	globs []string
	// wanted says which of the paths the tree lacks.
	wanted func(name string) bool
	// dirs has the archive's directories so far.
	dirs map[string]bool
}

func (u *unpacker) unpack(ctx context.Context, archive io.Reader) error {
	filter := func(h *tar.Header, content io.Reader) (io.Reader, error) {
		h.Name, h.Mode = strings.TrimSuffix(h.Name, "/"), h.Mode&0o777
		err := cmp.Or(ctx.Err(), u.admit(h))
		if err != nil || !u.wanted(h.Name) {
			return nil, err
		}
		head := make([]byte, min(h.Size, carry.MaxRelocated))
		_, err = io.ReadFull(content, head)
		if bytes.Contains(head, []byte(u.dir)) || strings.Contains(h.Linkname, string(u.dir)) {
			u.Bound = append(u.Bound, h.Name)
		}
		return io.MultiReader(bytes.NewReader(head), content), err
	}
	err := tarball.Unpack(u.tree, archive, tarball.Options{CreateOnly: true, Filter: filter})
	if err == nil {
		_, err = io.Copy(io.Discard, archive) // damage may show only at the very end
	}
	return err
}

func (u *unpacker) admit(h *tar.Header) error {
	if !fs.ValidPath(h.Name) || h.Name == "." || !utf8.ValidString(h.Name) ||
		strings.EqualFold(path.Base(h.Name), ".git") {
		return errUnsuitable
	}
	if !u.dirs[path.Dir(h.Name)] && !slices.Contains(u.Tops, h.Name) {
		matches := func(glob string) bool { return doublestar.MatchUnvalidated(glob, h.Name) }
		top := filepath.Join(u.tree.Name(), h.Name)
		if !slices.ContainsFunc(u.globs, matches) || exists(top) || !isRealDir(filepath.Dir(top)) {
			return errUnsuitable
		}
		u.Tops = append(u.Tops, h.Name)
	}
	switch h.Typeflag {
	case tar.TypeDir:
		u.dirs[h.Name] = true
	case tar.TypeReg, tar.TypeSymlink:
	default:
		return errUnsuitable
	}
	return nil
}

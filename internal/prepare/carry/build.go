package carry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/git"
)

// notBuilds are the caches that work only at their own path, or save no time.
var notBuilds = strings.Fields(nodeModules + " .tox .nox __pycache__ .pytest_cache .ruff_cache")

// Builds gives a fork the build results of its source, such as target, which no
// checkpoint holds.
type Builds struct {
	// From and To are the roots of the two workspaces.
	From, To string
	// Caches are all of the source's, from its root.
	Caches []string
	// Copied are those that [Builds.Copy] has copied.
	Copied []string
}

// Copy fills a tree that no sandbox has had, and returns what the user should know.
// [Builds.Date] must follow, once the tree has the source's other files.
func (b *Builds) Copy(ctx context.Context) (notes []string, _ error) {
	for _, dir := range b.Caches {
		_, taken := os.Lstat(filepath.Join(b.To, dir))
		_, venv := os.Lstat(filepath.Join(b.From, dir, venvMarker))
		if taken == nil || venv == nil || slices.Contains(notBuilds, path.Base(dir)) {
			continue
		}
		caller.Status(ctx, "copying %s", git.Quote(dir))
		err := CopyAtRest(ctx, b.From, b.To, dir)
		switch {
		case errors.Is(err, errInUse), errors.Is(err, errNoRoom):
			notes = append(notes, git.Quote(dir)+" was not copied, so it has to be built again: "+err.Error())
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		default:
			b.Copied = append(b.Copied, dir)
			if err := b.forgetCargoPaths(dir); err != nil {
				return nil, err
			}
		}
	}
	return notes, nil
}

var (
	errInUse  = errors.New("something was writing to it")
	errNoRoom = errors.New("it would take over a quarter of the free disk space")
)

// CopyAtRest copies a folder from beneath one directory to beneath another, with its
// files' times. It leaves no copy of one that changed meanwhile, or that the disk has
// little room for. The source may be a sandbox's, and the destination must not be.
func CopyAtRest(ctx context.Context, from, to, dir string) error {
	source := filepath.Join(from, dir)
	if actual, err := filepath.EvalSymlinks(source); err != nil || actual != source {
		return fs.ErrNotExist
	}
	before, size := survey(source)
	var disk unix.Statfs_t
	if unix.Statfs(to, &disk) == nil && uint64(size) > disk.Bavail*uint64(disk.Bsize)/4 {
		return errNoRoom
	}
	c := newCopier(ctx, from, to)
	err := c.top(dir, nil)
	if err := cmp.Or(c.group.Wait(), err); err != nil {
		return err
	}
	if after, _ := survey(source); after != before {
		return cmp.Or(c.drop([]string{dir}), errInUse)
	}
	return nil
}

// survey returns a sum that changes with anything in a folder, and its size.
func survey(dir string) (sum uint64, size int64) {
	_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, _ error) error {
		var st unix.Stat_t
		if unix.Lstat(name, &st) == nil {
			sum, size = sum+stamp.Of(&st), size+st.Size
		}
		return nil
	})
	return sum, size
}

// forgetCargoPaths has Cargo build again what has the source's path compiled in, as by
// env!("CARGO_MANIFEST_DIR"). Cargo itself does not notice that the path is another.
func (b *Builds) forgetCargoPaths(target string) error {
	tree, err := os.OpenRoot(filepath.Join(b.To, target))
	if err != nil {
		return err
	}
	defer tree.Close()
	sources, built := []byte(b.From+"/"), []byte(filepath.Join(b.From, target)+"/")
	// Cargo moves the paths beneath the target in a build script's output, and
	// what is included from OUT_DIR is compiled in by content.
	bound := func(name string) bool {
		text, _, _ := confined.ReadFile(tree, name, MaxRelocated)
		for line := range bytes.Lines(text) {
			variable, isVariable := bytes.CutPrefix(line, []byte("# env-dep:"))
			if path.Base(name) == "output" && bytes.HasPrefix(line, []byte("cargo:")) {
				variable, isVariable = bytes.ReplaceAll(line, built, nil), true
			}
			variable = append(slices.Clip(bytes.TrimSpace(variable)), '/')
			if isVariable && !bytes.HasPrefix(variable, []byte("OUT_DIR=")) && bytes.Contains(variable, sources) {
				return true
			}
		}
		return false
	}
	glob := func(pattern string) []string {
		names, _ := fs.Glob(tree.FS(), pattern) // a profile's odd name matches nothing
		return names
	}
	for _, prints := range slices.Concat(glob("*/.fingerprint"), glob("*/*/.fingerprint")) {
		profile, stale := path.Dir(prints), map[string]bool{}
		for _, pattern := range []string{"deps/*.d", "examples/*.d", "build/*/*.d", "build/*/output"} {
			for _, name := range glob(profile + "/" + pattern) {
				if bound(name) {
					stale[unitHash(strings.TrimSuffix(strings.TrimSuffix(name, "/output"), ".d"))] = true
				}
			}
		}
		for _, unit := range glob(prints + "/*") {
			if stale[unitHash(unit)] {
				err = errors.Join(err, tree.RemoveAll(unit))
			}
		}
	}
	return err
}

// unitHash is what ends the names of all that Cargo has for one compilation.
func unitHash(name string) string { return name[strings.LastIndexByte(name, '-')+1:] }

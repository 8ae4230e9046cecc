package readiness

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/base/tarball"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/protocol/wire"
)

// nextKey identifies all that the next step's outputs are taken to depend on, the earlier
// steps included. It is the same in every workspace of a repository for which that is
// the same. A step without inputs has no key.
func (s *setups) nextKey(ctx context.Context, setup contract.Setup) (string, error) {
	if len(setup.Inputs) == 0 {
		s.earlier += "\x00" + setup.Run
		return "", nil
	}
	toolchain, err := s.toolchain(ctx, setup)
	if err != nil {
		return "", err
	}
	inputs, missing, err := expand(ctx, s.files(), setup.Inputs)
	if err != nil {
		return "", err
	}
	w, sum := s.Lease.Record(), sha256.New()
	fmt.Fprintf(sum, "%q\n", []string{
		w.Tenant, w.Scope, w.Provider, w.SandboxImage(), strings.TrimPrefix(s.tree, string(w.Dir)),
		strings.ReplaceAll(toolchain, string(w.Dir), ""), s.earlier, setup.Run, setup.Dir, explain.Access(w.Withheld),
	})
	fmt.Fprintf(sum, "%q %q %q\n", setup.Inputs, setup.Outputs, s.contract.Env)
	for _, variable := range w.Variables {
		fmt.Fprintf(sum, "%q\n", variable)
	}
	if len(missing) > 0 {
		caller.Note(ctx, "nothing matches the input %s of the set-up step %s",
			strings.Join(missing, ", "), explain.FirstLine(setup.Run))
	}
	inputs = slices.DeleteFunc(inputs, func(input string) bool { return beneathAny(setup.Outputs, input) })
	if len(inputs) > 0 {
		err = s.hashFiles(ctx, sum, inputs, setup.Outputs)
	}
	s.earlier = fmt.Sprintf("%x", sum.Sum(nil))
	return s.earlier, err
}

// hashFiles hashes names, kinds and content, but no times.
func (s *setups) hashFiles(ctx context.Context, sum io.Writer, names, except []string) error {
	stream, err := s.files().Tar(ctx, ".", names...)
	if err != nil {
		return err
	}
	defer stream.Close()
	return tarball.Each(stream, func(h *tar.Header, content io.Reader) error {
		if h.Typeflag == tar.TypeDir || path.Base(h.Name) == ".git" || beneathAny(except, h.Name) {
			return nil
		}
		fmt.Fprintf(sum, "%q %q %t %d\n", h.Name, h.Linkname, h.Mode&0o100 != 0, h.Size)
		_, err := io.Copy(sum, content)
		if err != nil || h.Typeflag != tar.TypeSymlink {
			return err
		}
		// A lock file is often a link to a shared one.
		_, target, err := s.files().Open(ctx, h.Name, 0)
		if err != nil {
			return nil // it leads to no file in the tree, so its text is all there is
		}
		_, err = io.Copy(sum, target)
		return errors.Join(err, target.Close())
	})
}

func beneathAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern+"/**", name)
	})
}

// expand returns the sorted paths that match the patterns, and the patterns
// that match none.
func expand(ctx context.Context, files wire.Files, patterns []string) (names, missing []string, err error) {
	for _, pattern := range patterns {
		found, err := doublestar.Glob(guestTree{ctx, files}, pattern, doublestar.WithNoFollow(),
			doublestar.WithFailOnIOErrors())
		if err != nil {
			return nil, nil, err
		}
		names = append(names, found...)
		if len(found) == 0 {
			missing = append(missing, pattern)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), missing, nil
}

// outputs returns what a step has made, and what it should have. A wildcard may
// match nothing, as for the node_modules of a monorepo's packages.
func (s *setups) outputs(ctx context.Context, setup contract.Setup) (made, missing []string, err error) {
	made, missing, err = expand(ctx, s.files(), setup.Outputs)
	if len(made) > 0 {
		missing = slices.DeleteFunc(missing, func(pattern string) bool { return strings.Contains(pattern, "*") })
	}
	return made, missing, err
}

// guestTree is as much of a file system as a glob needs. Dependency directories
// look empty in it, so that a wildcard does not find other projects' files.
type guestTree struct {
	ctx   context.Context
	files wire.Files
}

func (guestTree) Open(string) (fs.File, error) { return nil, errors.ErrUnsupported }

func (t guestTree) Stat(name string) (fs.FileInfo, error) {
	infos, err := t.files.Lstat(t.ctx, name)
	if err != nil {
		return nil, err
	} else if !infos[0].Exists {
		return nil, fs.ErrNotExist
	}
	return describe(infos[0]), nil
}

func (t guestTree) ReadDir(dir string) (entries []fs.DirEntry, err error) {
	if base := path.Base(dir); base == "node_modules" || base == ".venv" {
		return nil, nil
	}
	infos, err := t.files.List(t.ctx, dir)
	for _, info := range infos {
		if info.Name != ".git" {
			entries = append(entries, fs.FileInfoToDirEntry(describe(info)))
		}
	}
	return entries, err
}

// describe borrows the [fs.FileInfo] of an archive's header.
func describe(info wire.FileInfo) fs.FileInfo {
	header := &tar.Header{Name: info.Name, Typeflag: tar.TypeReg}
	if info.Mode.IsDir() {
		header.Typeflag = tar.TypeDir
	}
	return header.FileInfo()
}

package private

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
)

// mirrored is what the private directory was last told of the host's refs.
type mirrored struct {
	// Stamp is that of the files that it came from, or empty if they were young.
	Stamp  string `json:"files,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Behind, unless empty, is the HEAD and operation that were using a branch, which
	// therefore could not be updated. It is tried again once they have changed.
	Behind string `json:"behind,omitempty"`

	// folders hold the refs, and are cheaper to check: git renames each new value
	// into its folder. While they have foldersStamp, Stamp is still true.
	folders      []string
	foldersStamp string
}

// mirroredRefs leave out berth's own refs, and the stash that all of the user's
// worktrees share.
var mirroredRefs = []string{"refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace"}

// stampMirror says how the files that the mirror is made from are now. The
// workspace's own branch is not among them.
func (s *sandboxSide) stampMirror() (m mirrored) {
	common := s.Repo.CommonDir
	files := append(slices.Sorted(maps.Values(s.mirrorSources())), filepath.Join(common, "packed-refs"),
		filepath.Join(common, "reftable", "tables.list"))
	m.folders = slices.Clone(files)
	began := time.Now()
	for _, top := range mirroredRefs {
		top = filepath.Join(common, top)
		m.folders = append(m.folders, top)
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || path == top || path == filepath.Join(common, s.BranchRef()):
			case entry.IsDir():
				m.folders = append(m.folders, path)
			default:
				files = append(files, path)
			}
			return nil
		})
	}
	m.Stamp, m.foldersStamp = stampOf(files, began), stampOf(m.folders, began)
	return m
}

// stampOf is empty if one of the paths was young at a given time, or has changed since.
func stampOf(paths []string, since time.Time) string {
	sum := sha256.New()
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		if stamp.Young(info, since) {
			return ""
		}
		fmt.Fprintln(sum, path, stamp.Text(info))
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func (s *sandboxSide) hostRefs(ctx context.Context) (gitdir.Refs, error) {
	const format = "--format=%(if)%(symref)%(then)" + gitdir.Symbolic + "%(symref)%(else)%(objectname)%(end) %(refname)"
	out, err := s.git().Line(ctx, append([]string{"for-each-ref", format}, mirroredRefs...)...)
	refs := gitdir.ParseRefs([]byte(out))
	delete(refs, s.BranchRef())
	hidden := s.hides()
	maps.DeleteFunc(refs, func(name, _ string) bool { return hidden(name) })
	return refs, err
}

func tipsOf(refs gitdir.Refs) []string {
	symbolic := func(value string) bool { return strings.HasPrefix(value, gitdir.Symbolic) }
	return slices.DeleteFunc(slices.Collect(maps.Values(refs)), symbolic)
}

// mirrorSources gives the host's file for each mirrored one.
func (s *sandboxSide) mirrorSources() map[string]string {
	files := map[string]string{
		"shallow":              filepath.Join(s.Repo.CommonDir, "shallow"),
		"info/exclude":         filepath.Join(s.Repo.CommonDir, "info", "exclude"),
		"info/attributes":      filepath.Join(s.Repo.CommonDir, "info", "attributes"),
		"info/grafts":          filepath.Join(s.Repo.CommonDir, "info", "grafts"),
		"info/sparse-checkout": filepath.Join(s.Admin, "info", "sparse-checkout"),
		globalExcludes:         s.Sources.Excludes,
		globalAttributes:       s.Sources.Attributes,
	}
	maps.DeleteFunc(files, func(_, source string) bool { return !filepath.IsAbs(source) })
	return files
}

func (s *sandboxSide) mirrorFiles() map[string][]byte {
	files := map[string][]byte{}
	for name, source := range s.mirrorSources() {
		files[name], _ = os.ReadFile(source)
	}
	return files
}

func mirrorDigest(m gitdir.Mirror) string {
	sum := sha256.New()
	sum.Write(m.Refs.Encode())
	for _, name := range slices.Sorted(maps.Keys(m.Files)) {
		fmt.Fprintf(sum, "%s %d %s", name, len(m.Files[name]), m.Files[name])
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// refreshMirror keeps the host's other refs, its ignore rules and the like
// fresh inside.
func (s *sandboxSide) refreshMirror(ctx context.Context, look gitdir.Look) error {
	last, using := s.Mirror, look.Head+" "+look.Operation
	catchUp := last.Behind != "" && last.Behind != using
	unchanged := last.foldersStamp != "" && last.foldersStamp == stampOf(last.folders, time.Now())
	if look.Damage != 0 || unchanged && !catchUp {
		return nil
	}
	next := s.stampMirror()
	next.Digest, next.Behind = last.Digest, last.Behind
	if !catchUp && next.Stamp != "" && next.Stamp == last.Stamp {
		s.Mirror = next
		return nil
	}
	refs, err := s.hostRefs(ctx)
	if err != nil {
		return err
	}
	mirror := gitdir.Mirror{Refs: refs, Files: s.mirrorFiles()}
	next.Digest = mirrorDigest(mirror)
	if catchUp || next.Digest != last.Digest {
		tips := tipsOf(refs)
		if err := s.KeepShown(ctx, tips); err != nil {
			return err
		}
		if err := s.fillPool(ctx, refs); err != nil {
			return err
		}
		if err := s.transfer.send(ctx, tips...); err != nil {
			return err
		}
		behind, err := wire.GitMirror.Call(ctx, s.config.Guest, request(s.worktree, mirror))
		if err != nil {
			return err
		}
		next.Behind = ""
		if behind {
			next.Behind = using
		}
	}
	s.Mirror = next
	return nil
}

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

	"github.com/berth/berth/internal/git/private/gitdir"
	"github.com/berth/berth/internal/wire"
)

// mirrored is what the private directory was last told of the host's refs.
type mirrored struct {
	// Watched are the paths whose stamps change when a ref does.
	Watched []string `json:"watched,omitempty"`
	// Stamp is empty when it could not be trusted.
	Stamp  string `json:"stamp,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Behind, unless empty, is the HEAD and operation that held a branch back.
	Behind string `json:"behind,omitempty"`
}

// mirroredRefs leave out berth's own refs, and the stash that all of the user's
// worktrees share.
func mirroredRefs() []string {
	return []string{"refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace"}
}

// refPlaces lists the folders of refs rather than the refs: git renames each
// new value into place, which touches its folder.
func (u *unit) refPlaces() []string {
	common := u.Repo.CommonDir
	places := []string{filepath.Join(common, "packed-refs"), filepath.Join(common, "reftable", "tables.list")}
	for _, top := range mirroredRefs() {
		top = filepath.Join(common, top)
		places = append(places, top)
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && path != top {
				places = append(places, path)
			}
			return nil
		})
	}
	return places
}

// stampOf is empty if a path changed so recently that another change might get
// the same time.
func stampOf(paths []string) string {
	sum := sha256.New()
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		tick := 20 * time.Millisecond
		if info.ModTime().Nanosecond() == 0 {
			tick = 2 * time.Second
		}
		if time.Since(info.ModTime()).Abs() < tick {
			return ""
		}
		fmt.Fprintln(sum, path, gitdir.Stamp(info))
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func joinStamps(a, b string) string {
	if a == "" || b == "" {
		return ""
	}
	return a + b
}

func (u *unit) hostRefs(ctx context.Context) (gitdir.Refs, error) {
	const format = "--format=%(if)%(symref)%(then)" + gitdir.Symbolic + "%(symref)%(else)%(objectname)%(end) %(refname)"
	out, err := u.git().Line(ctx, append([]string{"for-each-ref", format}, mirroredRefs()...)...)
	refs := gitdir.ParseRefs([]byte(out))
	delete(refs, u.branch())
	return refs, err
}

// mirrorSources gives the host's file for each mirrored one.
func (u *unit) mirrorSources() map[string]string {
	files := map[string]string{
		"shallow":              filepath.Join(u.Repo.CommonDir, "shallow"),
		"info/exclude":         filepath.Join(u.Repo.CommonDir, "info", "exclude"),
		"info/attributes":      filepath.Join(u.Repo.CommonDir, "info", "attributes"),
		"info/grafts":          filepath.Join(u.Repo.CommonDir, "info", "grafts"),
		"info/sparse-checkout": filepath.Join(u.Admin, "info", "sparse-checkout"),
		globalExcludes:         u.Sources.Excludes,
		globalAttributes:       u.Sources.Attributes,
	}
	maps.DeleteFunc(files, func(_, source string) bool { return !filepath.IsAbs(source) })
	return files
}

func (u *unit) filesStamp() string { return stampOf(slices.Sorted(maps.Values(u.mirrorSources()))) }

func (u *unit) mirrorFiles() (mirror gitdir.Mirror, stamp string) {
	mirror.Files, stamp = map[string][]byte{}, u.filesStamp()
	for name, source := range u.mirrorSources() {
		mirror.Files[name], _ = os.ReadFile(source)
	}
	return mirror, stamp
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
func (u *unit) refreshMirror(ctx context.Context, look gitdir.Look) error {
	last, using := u.Mirror, look.Head+" "+look.Operation
	catchUp := last.Behind != "" && last.Behind != using
	if look.Damage != 0 || !catchUp && last.Stamp != "" && last.Stamp == joinStamps(stampOf(last.Watched), u.filesStamp()) {
		return nil
	}
	next := mirrored{Watched: u.refPlaces(), Behind: last.Behind}
	refsStamp := stampOf(next.Watched)
	mirror, filesStamp := u.mirrorFiles()
	var err error
	if mirror.Refs, err = u.hostRefs(ctx); err != nil {
		return err
	}
	next.Stamp, next.Digest = joinStamps(refsStamp, filesStamp), mirrorDigest(mirror)
	if catchUp || next.Digest != last.Digest {
		tips := slices.DeleteFunc(slices.Collect(maps.Values(mirror.Refs)), func(value string) bool { return strings.HasPrefix(value, gitdir.Symbolic) })
		if err := u.send(ctx, tips...); err != nil {
			return err
		}
		behind, err := wire.GitMirror.Call(ctx, u.config.Guest, request(u, mirror))
		if err != nil {
			return err
		}
		if next.Behind = ""; behind {
			next.Behind = using
		}
	}
	u.Mirror = next
	return nil
}

package checkpoint

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

// baseline is the raw tree as it was created.
//
// It is kept twice. The blob has no stamps, so workspaces of one commit share
// it. The copy beside the tree has them, and is only a cache.
type baseline struct {
	// records returns them, sorted.
	records func() []scan.Record
	// converted has the files whose bytes are not the ones that git holds.
	converted map[string]version
	cached
}

// cached is what the copy beside the tree says of itself.
type cached struct {
	// Bases has each worktree's Rel and Base.
	Bases []string `json:"bases"`
	// Blobs is the baseline's own blob, then those with converted files.
	Blobs []store.Digest `json:"blobs"`
}

func (b *baseline) at(path string) version {
	return version{scan.Find(b.records(), path).Entry, b.converted[path].origin}
}

func (b *baseline) encode(stamps bool) []byte {
	records := b.records()
	if !stamps {
		records = slices.Clone(records)
		for i := range records {
			records[i].Stamp = 0
		}
	}
	converted := encodeChanges(manifest{differs: b.converted}.changes())
	return append(scan.AppendString(nil, string(converted)), scan.Encode(records)...)
}

// decodeBaseline reads all but the records, which it leaves in d.
func decodeBaseline(d *scan.Decoder) (*baseline, error) {
	converted, err := decodeChanges(d.Text())
	b := &baseline{converted: map[string]version{}}
	for _, c := range converted {
		b.converted[c.path] = c.after
	}
	return b, err
}

func (a Archive) baseline(ctx context.Context, blobs []store.Digest) (*baseline, error) {
	if len(blobs) == 0 {
		return nil, fault.New(fault.Damaged, "the workspace's first checkpoint is missing")
	}
	data, err := a.read(ctx, blobs[0])
	if err != nil {
		return nil, err
	}
	d := scan.NewDecoder(data)
	b, err := decodeBaseline(d)
	if err != nil {
		return nil, err
	}
	records, err := d.Records()
	b.records = func() []scan.Record { return records }
	return b, err
}

// writeCache does not sync the file. A checksum lets readCache skip a torn piece.
func writeCache(path string, data []byte, mode int) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(binary.AppendUvarint(scan.AppendString(nil, string(data)), xxhash.Sum64(data)))
	return err
}

// readCache returns the pieces of a cache that are whole.
func readCache(path string) (pieces []string) {
	data, _ := os.ReadFile(path)
	for d := scan.NewDecoder(string(data)); d.More(); {
		if piece := d.Text(); xxhash.Sum64String(piece) == d.Uint() {
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// BaselineFile is where [Prepare] leaves its result. It may move with the tree.
func BaselineFile(dir record.Dir) string { return filepath.Join(dir.Host(), "baseline") }

// cachedBaseline returns nil when there is no whole copy.
func cachedBaseline(dir record.Dir) *baseline {
	pieces := readCache(BaselineFile(dir))
	if len(pieces) != 1 {
		return nil
	}
	d := scan.NewDecoder(pieces[0])
	about := d.Text()
	b, err := decodeBaseline(d)
	if err != nil || json.Unmarshal([]byte(about), &b.cached) != nil || len(b.Blobs) == 0 {
		return nil
	}
	// The checksum has shown the records to be whole, and a workspace may never need them.
	b.records = sync.OnceValue(func() []scan.Record {
		records, _ := d.Records()
		return records
	})
	return b
}

// serves reports whether the copy is for a tree's base commits, and its blobs still exist.
func (c cached) serves(ctx context.Context, blobs store.Blobs, tree Tree) bool {
	return slices.Equal(c.Bases, tree.bases()) && !slices.ContainsFunc(c.Blobs, func(d store.Digest) bool {
		_, err := blobs.Touch(ctx, tree.Tenant, d)
		return err != nil
	})
}

// Tree is a checkout that no sandbox has had yet.
type Tree struct {
	Tenant    string
	Dir       record.Dir
	Root      string
	Worktrees []git.Worktree
	// MaxFileSize bounds the converted files that are stored; zero for none.
	MaxFileSize int64
	// Used is true when the files may differ from what git checked out, as in
	// an adopted worktree. Nothing is then taken on trust.
	Used bool
}

func (t Tree) bases() (bases []string) {
	for _, worktree := range t.Worktrees {
		bases = append(bases, worktree.Rel, worktree.Base)
	}
	return bases
}

// Prepare works out a tree's baseline ahead of [Log.Baseline], as for a spare.
// Call it again after moving the tree to another commit: it then looks only at
// the files that differ.
func Prepare(ctx context.Context, blobs store.Blobs, tree Tree) error {
	_, err := prepare(ctx, Archive{Blobs: blobs, Key: store.Key{Tenant: tree.Tenant}}, tree)
	return err
}

func prepare(ctx context.Context, a Archive, tree Tree) (*baseline, error) {
	earlier := cachedBaseline(tree.Dir)
	if earlier != nil && earlier.serves(ctx, a.Blobs, tree) {
		return earlier, nil
	}
	b, err := buildBaseline(ctx, a, tree, earlier)
	if err != nil {
		return nil, err
	}
	info, err := a.Blobs.Put(ctx, tree.Tenant, bytes.NewReader(b.encode(false)))
	if err != nil {
		return nil, err
	}
	b.Bases, b.Blobs = tree.bases(), slices.Insert(b.Blobs, 0, info.Digest)
	about, err := json.Marshal(b.cached)
	if err != nil {
		return nil, err
	}
	stamped := append(scan.AppendString(nil, string(about)), b.encode(true)...)
	return b, writeCache(BaselineFile(tree.Dir), stamped, os.O_TRUNC)
}

package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

// Small files share a blob, because each blob has to wait for the disk. But a
// pack stays for as long as any file in it is needed, so the first few files of
// medium size, such as a log or a bundle that every step rewrites, stay out.
const (
	mediumSize = 16 << 10
	fewBlobs   = 4
	maxPacked  = 256 << 10
	packSize   = 2 << 20
)

// packer stores the bytes of files.
type packer struct {
	archive Archive
	// stored gets the size of each blob that is written.
	stored  map[store.Digest]int64
	pack    bytes.Buffer
	waiting []*version
	// alone counts the files that got a blob of their own.
	alone int
}

// add stores size bytes and makes v describe them. Its origin is complete only
// after flush. If content fails, v is as it was.
func (p *packer) add(ctx context.Context, v *version, format string, size int64, content io.Reader) error {
	hash := scan.NewHash(format, size)
	content = io.TeeReader(content, hash)
	if size > maxPacked || size > mediumSize && p.alone < fewBlobs {
		p.alone++
		info, err := p.archive.Blobs.Put(ctx, p.archive.Key.Tenant, content)
		if err != nil {
			return err
		}
		p.stored[info.Digest], v.origin = info.Stored, origin{storage: inBlob, name: string(info.Digest)}
	} else {
		start := p.pack.Len()
		if _, err := p.pack.ReadFrom(content); err != nil {
			p.pack.Truncate(start)
			return err
		}
		v.origin = origin{}
		if size > 0 {
			v.origin = origin{storage: inPack, offset: int64(start)}
			p.waiting = append(p.waiting, v)
		}
	}
	v.Size, v.Content = size, string(hash.Sum(nil))
	if p.pack.Len() >= packSize {
		return p.flush(ctx)
	}
	return nil
}

func (p *packer) flush(ctx context.Context) error {
	if len(p.waiting) == 0 {
		return nil
	}
	info, err := p.archive.Blobs.Put(ctx, p.archive.Key.Tenant, &p.pack)
	for _, v := range p.waiting {
		v.name = string(info.Digest)
	}
	p.stored[info.Digest], p.waiting = info.Stored, nil
	p.pack.Reset()
	return err
}

// reader reads files from blobs. It keeps the last few packs, as neighbouring
// files tend to share them.
type reader struct {
	archive Archive
	mu      sync.Mutex
	packs   map[string]string
}

func (r *reader) open(ctx context.Context, v version) (io.ReadCloser, error) {
	switch {
	case v.Size == 0:
		return io.NopCloser(strings.NewReader("")), nil
	case v.storage == inBlob:
		return r.archive.open(ctx, store.Digest(v.name))
	case v.storage == inChunks:
		return r.archive.openChunks(ctx, store.Digest(v.name))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	pack, ok := r.packs[v.name]
	if !ok {
		var err error
		pack, err = r.archive.read(ctx, store.Digest(v.name))
		if err != nil {
			return nil, err
		}
		if r.packs == nil || len(r.packs) == 16 {
			r.packs = map[string]string{}
		}
		r.packs[v.name] = pack
	}
	return io.NopCloser(io.NewSectionReader(strings.NewReader(pack), v.offset, v.Size)), nil
}

// piped yields what write writes, and then its error. Closing it makes the writing fail.
func piped(write func(io.Writer) error) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(write(w)) }()
	return r
}

// wanted is a file whose bytes are to be fetched.
type wanted struct {
	index int
	path  string
	version
}

// consumer reads the bytes of a file.
type consumer func(wanted, io.Reader) error

// fetch hands the bytes of each file to use, in the order that reads each blob
// once. It fails with damaged when they are not what the checkpoint says, but
// only after use has had them.
func (wr *writer) fetch(ctx context.Context, files []wanted, use consumer) error {
	check := func(f wanted, content io.Reader) error {
		hash := scan.NewHash(wr.worktreeOf(f.path).Repo.Format, f.Size)
		if err := use(f, io.TeeReader(io.LimitReader(content, f.Size), hash)); err != nil {
			return fmt.Errorf("%s: %w", git.Quote(f.path), err)
		}
		if string(hash.Sum(nil)) != f.Content {
			return fault.New(fault.Damaged, "the saved content of %s fails its checksum", git.Quote(f.path))
		}
		return nil
	}
	slices.SortFunc(files, func(a, b wanted) int { return cmp.Compare(a.name, b.name) })
	blobs, inGit := &reader{archive: wr.archive}, map[string][]wanted{}
	for _, f := range files {
		worktree := wr.worktreeOf(f.path)
		if f.storage == nowhere {
			if err := fetchConverted(ctx, worktree, f, check); err != nil {
				return err
			}
			continue
		}
		if _, ok := f.blob(); !ok && f.Size > 0 {
			inGit[worktree.Rel] = append(inGit[worktree.Rel], f)
			continue
		}
		content, err := blobs.open(ctx, f.version)
		if err != nil {
			return fmt.Errorf("%s: %w", git.Quote(f.path), err)
		}
		err = check(f, content)
		_ = content.Close()
		if err != nil {
			return err
		}
	}
	for _, worktree := range wr.config.Worktrees {
		if files := inGit[worktree.Rel]; len(files) > 0 {
			if err := fetchFromGit(ctx, worktree, files, check); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetchConverted has git check a file of the baseline out again.
func fetchConverted(ctx context.Context, worktree git.Worktree, f wanted, use consumer) error {
	content, size, err := worktree.OpenConverted(ctx, nameIn(worktree, f.path))
	if err != nil {
		return fmt.Errorf("%s: %w", git.Quote(f.path), err)
	}
	defer content.Close()
	if size != f.Size {
		return fault.New(fault.NotFound, "git no longer checks %s out as it did, so nothing was restored",
			git.Quote(f.path)).
			WithHint("for Git LFS, run git lfs fetch in your checkout; then repeat the command")
	}
	return use(f, content)
}

func fetchFromGit(ctx context.Context, worktree git.Worktree, files []wanted, use consumer) error {
	objects := make([]string, len(files))
	for i, f := range files {
		objects[i] = f.objectID()
	}
	err := worktree.Repo.ReadObjects(ctx, objects, func(i int, size int64, content io.Reader) error {
		if size != files[i].Size {
			return &git.ObjectError{Index: i}
		}
		return use(files[i], content)
	})
	if lacking, ok := errors.AsType[*git.ObjectError](err); ok {
		return fault.New(fault.Damaged, "%s no longer has the content of %s: %w",
			worktree.Repo.CommonDir, git.Quote(files[lacking.Index].path), err)
	}
	return err
}

// worktreeOf returns the innermost worktree that holds a path.
func worktreeOf(worktrees []git.Worktree, path string) git.Worktree {
	for _, worktree := range slices.Backward(worktrees) {
		if within(path, worktree.Rel) {
			return worktree
		}
	}
	return git.Worktree{}
}

// within reports whether a path is dir, or lies beneath it.
func within(path, dir string) bool { return dir == "." || subpath.Within(dir, path) }

// inWorktree turns a path in a worktree into one in the workspace.
func inWorktree(worktree git.Worktree, path string) string {
	if worktree.Rel == "." {
		return path
	}
	return worktree.Rel + "/" + path
}

// nameIn reverses inWorktree.
func nameIn(worktree git.Worktree, path string) string {
	return strings.TrimPrefix(path, inWorktree(worktree, ""))
}

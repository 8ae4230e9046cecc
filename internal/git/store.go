package git

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
)

// Store is a directory of berth's own for a worktree's objects. It outlives the tree:
//
//	objects/   git objects that were made in the sandbox or by berth
//	anchors/   a file for each object that is to be kept, with all that it reaches
//	lfs/       Git LFS objects that were added in the sandbox
//
// Git sees it on top of the repository's objects, and the repository never sees
// it. Whatever a pin reaches is in the store, or in the history of a commit
// that has a keep ref in the repository, so the user's git gc cannot take it.
type Store struct {
	worktree Worktree
	repo     Repo
}

// Store returns the worktree's store, which is in the directory w.Repo.Store.
func (w Worktree) Store() Store { return Store{w, w.Repo} }

// StoreIn names the store of the worktree at rel in a workspace's directory of stores.
func StoreIn(dir, rel string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, digest(rel))
}

// Plain returns the repository as the user's own git sees it, without a store.
func (r Repo) Plain() Repo {
	r.Store = ""
	return r
}

// Objects is the store's directory of git objects.
func (s Store) Objects() string { return s.repo.storeObjects() }

func (r Repo) storeObjects() string { return filepath.Join(r.Store, "objects") }

// Make makes the store's directories, unless they exist.
func (s Store) Make() error {
	if s.repo.Store == "" {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Join(s.Objects(), "pack"), 0o777), os.MkdirAll(s.pinDir(), 0o777))
}

// withStore has git write new objects to the store, and read from there too.
func (r Repo) withStore(git Runner) Runner {
	if r.Store == "" {
		return git
	}
	return writingTo(git, r.storeObjects(), filepath.Join(r.CommonDir, "objects"))
}

// Quarantined returns a runner that sees all that [Repo.Shared] does, and writes
// new objects to dir.
func (r Repo) Quarantined(dir string) Runner {
	borrowed := []string{filepath.Join(r.CommonDir, "objects")}
	if r.Store != "" {
		borrowed = append(borrowed, r.storeObjects())
	}
	return writingTo(r.Shared(), dir, borrowed...)
}

func writingTo(git Runner, dir string, borrowed ...string) Runner {
	list := slices.Clone(borrowed)
	for i, path := range list {
		if strings.ContainsRune(path, filepath.ListSeparator) {
			list[i] = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path) + `"`
		}
	}
	return git.WithEnv("GIT_OBJECT_DIRECTORY="+dir,
		"GIT_ALTERNATE_OBJECT_DIRECTORIES="+strings.Join(list, string(filepath.ListSeparator)))
}

// Inherit gives the store the objects of another, for a fork. They are hard
// links, so they take no room and outlive the other.
func (s Store) Inherit(ctx context.Context, other string) error {
	lock, err := lockDir(ctx, other)
	if err != nil {
		return ignoreMissing(err) // without a store, its objects are still in the repository
	}
	defer lock.release()
	return LinkAll(other, s.repo.Store,
		"objects/??/*", "objects/pack/pack-*.pack", "objects/pack/pack-*.idx", "lfs/objects/*/*/*")
}

// LinkAll gives a directory the objects of another that match the patterns, in their order.
func LinkAll(from, to string, patterns ...string) error {
	for _, pattern := range patterns {
		for _, name := range glob(from, pattern) {
			if strings.HasPrefix(filepath.Base(name), "tmp_") {
				continue
			}
			if err := linkOrCopy(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// glob lists the paths in dir that match a constant pattern. Only a malformed one makes [fs.Glob] fail.
func glob(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	return names
}

// linkOrCopy gives a file that never changes a second name, unless that exists.
func linkOrCopy(from, to string) error {
	if exists(to) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	if os.Link(from, to) == nil {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	file, err := os.CreateTemp(filepath.Dir(to), "tmp_berth_")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, source)
	if err := errors.Join(err, file.Chmod(0o444), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), to)
}

// pack is one of the store's packs, with the sorted ids from its index.
type pack struct {
	// path lacks the suffix.
	path string
	info fs.FileInfo
	ids  []byte
	size int
}

func (p pack) count() int { return len(p.ids) / p.size }

func (p pack) id(i int) string { return hex.EncodeToString(p.ids[i*p.size : (i+1)*p.size]) }

func (p pack) all(yield func(id string) bool) {
	for i := range p.count() {
		if !yield(p.id(i)) {
			return
		}
	}
}

func (p pack) has(id string) bool {
	_, found := sort.Find(p.count(), func(i int) int { return strings.Compare(id, p.id(i)) })
	return found
}

var errNoIndex = errors.New("not the index of a pack")

// readPack reads an index of version 2, as gitformat-pack(5) gives it.
func (s Store) readPack(path string) (p pack, err error) {
	const magic, idsAt = "\xfftOc\x00\x00\x00\x02", 8 + 256*4
	p = pack{path: path, size: len(s.repo.nullID()) / 2}
	p.info, err = os.Stat(path + ".pack")
	if err != nil {
		return p, err
	}
	data, err := os.ReadFile(path + ".idx")
	if err != nil {
		return p, err
	}
	if len(data) >= idsAt && string(data[:len(magic)]) == magic {
		if end := idsAt + p.size*int(binary.BigEndian.Uint32(data[idsAt-4:])); end <= len(data) {
			p.ids = data[idsAt:end]
			return p, nil
		}
	}
	return p, errNoIndex
}

// contents is what a store itself holds. It stays true while the store is locked.
type contents struct {
	dir   string
	packs []pack
}

// contents passes over a pack that git could not use either.
func (s Store) contents() (contents, error) {
	c := contents{dir: s.Objects()}
	for _, name := range glob(c.dir, "pack/pack-*.idx") {
		p, err := s.readPack(filepath.Join(c.dir, strings.TrimSuffix(name, ".idx")))
		if err == nil {
			c.packs = append(c.packs, p)
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNoIndex) {
			return c, err
		}
	}
	return c, nil
}

func (c contents) loosePath(id string) string { return filepath.Join(c.dir, id[:2], id[2:]) }

func (c contents) has(id string) bool {
	return slices.ContainsFunc(c.packs, func(p pack) bool { return p.has(id) }) || exists(c.loosePath(id))
}

// loose lists the objects that are in no pack.
func (c contents) loose() (ids []string) {
	for _, name := range glob(c.dir, "??/*") {
		if id := strings.Replace(name, "/", "", 1); isHex(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func isHex(text string) bool { return text != "" && strings.Trim(text, "0123456789abcdef") == "" }

// writePack adds a pack of objects to the store, and returns the names of its files.
func (s Store) writePack(ctx context.Context, ids []string) (string, error) {
	if len(ids) == 0 {
		return "", nil
	}
	git, prefix := s.repo.Shared().Offline().WithLines(ids...), filepath.Join(s.Objects(), "pack", "pack")
	return git.Line(ctx, "pack-objects", "-q", "--delta-base-offset", "--index-version=2", prefix)
}

// maxLoose is how many objects enter the repository as loose ones, which git's
// own maintenance then treats like the user's. More come as a pack.
const maxLoose = 2000

// Publish copies objects from the store into the repository, with all that they
// reach. It comes before a ref or an index of the repository's names them. Have
// are objects that the repository is known to hold in full; they save time.
func (s Store) Publish(ctx context.Context, objects []string, have ...string) error {
	if s.repo.Store == "" {
		return nil
	}
	lock, err := lockDir(ctx, s.repo.Store)
	if err != nil {
		return err
	}
	defer lock.release()
	stored, err := s.contents()
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(slices.Clone(objects), func(id string) bool { return id == "" || !stored.has(id) })
	if len(objects) == 0 {
		return nil
	}
	ids, err := s.reachable(ctx, slices.Concat(objects, s.withoutBase(), Without(have...)))
	if err != nil {
		return err
	}
	return s.copyToRepo(ctx, slices.DeleteFunc(ids, func(id string) bool { return !stored.has(id) }))
}

// copyToRepo gives the repository those of the objects that only the store has.
func (s Store) copyToRepo(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	pack := []string{"pack-objects", "-q", "--local", "--delta-base-offset", "--stdout"}
	return s.repo.Shared().Offline().WithLines(ids...).pipe(ctx, pack, func(stream io.Reader) error {
		in := bufio.NewReader(stream)
		header, err := in.Peek(12)
		if err != nil {
			return errors.Join(io.ErrUnexpectedEOF, err)
		}
		git := s.repo.Plain().Shared().Offline().WithStdin(in)
		switch count := binary.BigEndian.Uint32(header[8:]); {
		case count == 0:
			return nil
		case count <= maxLoose:
			return git.Run(ctx, "unpack-objects", "-q")
		}
		return git.Run(ctx, "index-pack", "--stdin")
	})
}

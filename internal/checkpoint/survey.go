package checkpoint

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

// baselineBuilder makes a baseline on the host, from what git says it checked out.
type baselineBuilder struct {
	Tree
	earlier   []scan.Record
	records   []scan.Record
	dirs      map[string]bool
	packer    packer
	converted map[string]*version
}

func buildBaseline(ctx context.Context, a Archive, tree Tree, earlier *baseline) (*baseline, error) {
	s := baselineBuilder{
		Tree: tree, dirs: map[string]bool{"": true, ".": true}, converted: map[string]*version{},
		packer: packer{archive: a, stored: map[store.Digest]int64{}},
	}
	if earlier != nil {
		s.earlier = earlier.records()
	}
	for _, worktree := range tree.Worktrees {
		s.addDir(worktree.Rel)
		add := s.addCheckout
		if tree.Used {
			add = s.addCommit
		}
		if err := add(ctx, worktree); err != nil {
			return nil, err
		}
	}
	if err := s.packer.flush(ctx); err != nil {
		return nil, err
	}
	b := &baseline{records: func() []scan.Record { return s.records }, converted: map[string]version{}}
	b.Blobs = slices.Sorted(maps.Keys(s.packer.stored))
	for path, v := range s.converted {
		b.converted[path] = *v
	}
	scan.Sort(s.records)
	if !tree.Used {
		scan.StampListings(tree.Root, s.records)
	}
	return b, nil
}

func (s *baselineBuilder) addDir(path string) {
	for ; !s.dirs[path]; path = scan.Parent(path) {
		s.dirs[path] = true
		r, _ := scan.Stat(filepath.Join(s.Root, path))
		if r.Kind != scan.Dir {
			r.Mode = 0o755
		}
		s.records = append(s.records, scan.Record{Path: path, Entry: scan.Entry{Kind: scan.Dir, Mode: r.Mode}})
	}
}

// rawID returns a file's object id as [scan.Entry.Content] has it.
func rawID(f git.File) string {
	raw, _ := hex.DecodeString(f.Object) // it is git's own output
	return string(raw)
}

func listCommit(ctx context.Context, worktree git.Worktree, commit string) ([]git.File, error) {
	if commit == "" {
		return nil, nil
	}
	return worktree.Repo.Shared().Files(ctx, "ls-tree", "-r", "-z", "--full-tree", commit)
}

// addCheckout adds a fresh tree's files without reading them, except for those
// that git may have converted.
func (s *baselineBuilder) addCheckout(ctx context.Context, worktree git.Worktree) error {
	files, err := worktree.Git().Files(ctx, "ls-files", "--stage", "-z")
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f git.File) bool {
		r := scan.Find(s.earlier, inWorktree(worktree, f.Name))
		same := r.Content == rawID(f) && r.Kind == scan.File && f.Mode != git.ModeSymlink &&
			(r.Mode&0o100 != 0) == (f.Mode == git.ModeExecutable)
		if same {
			s.records = append(s.records, r)
			s.addDir(scan.Parent(r.Path))
		}
		return same
	})
	var group errgroup.Group
	var suspect func(name string) bool
	group.Go(func() (err error) {
		suspect, err = conversions(ctx, worktree, files)
		return err
	})
	found := make([]scan.Record, len(files))
	for i, f := range files {
		found[i], err = scan.Stat(worktree.Tree + "/" + f.Name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return errors.Join(err, group.Wait())
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, r := range found {
		switch r.Path = inWorktree(worktree, files[i].Name); r.Kind {
		case scan.Absent: // outside a sparse checkout
			continue
		case scan.Dir:
			s.addDir(r.Path)
			continue
		case scan.File:
			r.Content = rawID(files[i])
			if suspect(files[i].Name) {
				if err := s.keepConverted(ctx, worktree, &r); err != nil {
					return err
				}
			}
		}
		s.records = append(s.records, r)
		s.addDir(scan.Parent(r.Path))
	}
	return nil
}

// conversions returns a test for the files whose checkout may differ from their
// blob; see "Checking-out and checking-in" in gitattributes(5).
func conversions(ctx context.Context, worktree git.Worktree, files []git.File) (func(name string) bool, error) {
	config, err := worktree.Git().Config(ctx)
	if err != nil || config.Bool("core.autocrlf") || strings.EqualFold(config["core.eol"], "crlf") {
		return func(string) bool { return true }, err
	}
	var names strings.Builder
	for _, f := range files {
		names.WriteString(f.Name + "\x00")
	}
	// Without GIT_FLUSH=0 git makes a write for each line.
	fields, err := worktree.Git().WithEnv("GIT_FLUSH=0").
		WithStdin(strings.NewReader(names.String())).Fields(ctx, "check-attr", "--all", "--stdin", "-z")
	suspects := map[string]bool{}
	for ; len(fields) >= 3; fields = fields[3:] {
		switch name, attribute, value := fields[0], fields[1], fields[2]; attribute {
		case "filter", "ident", "working-tree-encoding", "eol":
			suspects[name] = suspects[name] || value != "unset" && (attribute != "eol" || value != "lf")
		}
	}
	return func(name string) bool { return suspects[name] }, err
}

// keepConverted stores a file unless it is exactly git's blob.
func (s *baselineBuilder) keepConverted(ctx context.Context, worktree git.Worktree, r *scan.Record) error {
	file, err := os.Open(filepath.Join(s.Root, r.Path))
	if err != nil {
		return err
	}
	defer file.Close()
	hash := scan.NewHash(worktree.Repo.Format, r.Size)
	if _, err := io.Copy(hash, file); err != nil || string(hash.Sum(nil)) == r.Content {
		return err
	}
	r.Content = string(hash.Sum(nil))
	v := &version{r.Entry, origin{storage: nowhere}}
	s.converted[r.Path] = v
	if s.MaxFileSize > 0 && r.Size > s.MaxFileSize {
		return nil
	}
	return s.packer.add(ctx, v, worktree.Repo.Format, r.Size, io.NewSectionReader(file, 0, r.Size))
}

// addCommit adds the base's files as git has them, with no stamps. The first
// scan then reads the tree, and finds whatever differs.
func (s *baselineBuilder) addCommit(ctx context.Context, worktree git.Worktree) error {
	files, err := listCommit(ctx, worktree, worktree.Base)
	if err != nil {
		return err
	}
	tagged, err := worktree.Git().Fields(ctx, "ls-files", "-t", "-z")
	if err != nil {
		return err
	}
	slices.Sort(tagged)
	var objects []string
	files = slices.DeleteFunc(files, func(f git.File) bool {
		if f.Mode == git.ModeGitlink {
			s.addDir(inWorktree(worktree, f.Name))
			return true
		}
		if _, sparse := slices.BinarySearch(tagged, "S "+f.Name); sparse {
			if _, err := os.Lstat(worktree.Tree + "/" + f.Name); err != nil {
				return true
			}
		}
		objects = append(objects, f.Object)
		return false
	})
	out, err := worktree.Repo.Shared().
		WithLines(objects...).Line(ctx, "cat-file", "--batch-check=%(objectsize)", "--buffer")
	if err != nil {
		return err
	}
	for i, size := range strings.SplitN(out, "\n", len(files)) {
		f := files[i]
		r := scan.Record{Path: inWorktree(worktree, f.Name)}
		r.Entry = scan.Entry{Kind: scan.File, Mode: 0o644, Content: rawID(f)}
		r.Size, err = strconv.ParseInt(size, 10, 64)
		if err != nil {
			return fault.New(fault.Damaged, "%s lacks the content of %s", worktree.Repo.CommonDir, git.Quote(f.Name)).
				WithHint("run git fsck there")
		}
		if f.Mode == git.ModeExecutable {
			r.Mode = 0o755
		}
		// Git knows only the executable bit. The rest is the user's umask.
		if now, _ := scan.Stat(worktree.Tree + "/" + f.Name); now.Kind == scan.File && now.Mode&0o100 == r.Mode&0o100 {
			r.Mode = now.Mode
		}
		if f.Mode == git.ModeSymlink {
			var target strings.Builder
			if err := worktree.Repo.Shared().Stream(ctx, &target, "cat-file", "blob", f.Object); err != nil {
				return err
			}
			r.Entry = scan.Entry{Kind: scan.Link, Content: target.String()}
		}
		s.records = append(s.records, r)
		s.addDir(scan.Parent(r.Path))
	}
	return nil
}

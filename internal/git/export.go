package git

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/base/tarball"
)

// Bundle writes the history up to head as gitformat-bundle(5) gives it, under
// the name of the worktree's branch. git bundle create could name only a real ref.
// The bundle can be cloned, unless the repository is shallow or partial: then
// it starts at since, which its reader must have.
func (w Worktree) Bundle(ctx context.Context, out io.Writer, head, since string) error {
	r := w.Repo
	config, err := r.Shared().Config(ctx)
	if err != nil {
		return err
	}
	header, revisions := "# v2 git bundle\n", []string{head}
	if r.Format != "sha1" {
		header = "# v3 git bundle\n@object-format=" + r.Format + "\n"
	}
	incomplete := exists(filepath.Join(r.CommonDir, "shallow")) || len(config.subsections("remote", "promisor")) > 0
	if since != "" && incomplete {
		header += "-" + since + " \n"
		revisions = append(revisions, "^"+since)
	}
	if _, err := fmt.Fprintf(out, "%s%s %s\n%s HEAD\n\n", header, head, branchPrefix+w.Branch, head); err != nil {
		return err
	}
	git := r.Shared().WithLines(revisions...)
	return git.Stream(ctx, out, "pack-objects", "--quiet", "--stdout", "--revs", "--delta-base-offset")
}

// Tar writes the works' files as a checkout would have them, with the
// permissions that the snapshot recorded.
func (s Snapshot) Tar(ctx context.Context, out io.Writer, works []Work) error {
	modes := map[string]fs.FileMode{}
	for _, change := range s.Changes {
		if !change.Deleted && change.Mode.IsRegular() {
			modes[change.Path] = change.Mode.Perm()
		}
	}
	archive := tar.NewWriter(out)
	for _, w := range works {
		err := w.archive(ctx, func(header *tar.Header, content io.Reader) error {
			name := path.Join(w.Worktree.Rel, header.Name)
			own := tar.Header{
				Typeflag: header.Typeflag, Name: name, Linkname: header.Linkname, Size: header.Size, Mode: header.Mode,
				ModTime: header.ModTime,
			}
			if mode, ok := modes[name]; ok {
				own.Mode = int64(mode)
			}
			if header.Typeflag == tar.TypeDir {
				own.Name += "/"
			}
			if err := archive.WriteHeader(&own); err != nil {
				return err
			}
			_, err := io.Copy(archive, content)
			return err
		})
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func (w Work) archive(ctx context.Context, each func(*tar.Header, io.Reader) error) error {
	r := w.Worktree.Repo
	side, err := r.scratchFor(w.Worktree.configDir())
	if err != nil {
		return err
	}
	defer side.remove()
	if err := w.writeAttributes(ctx, side.tree); err != nil {
		return err
	}
	git, err := r.confineFilters(ctx, side.git.withConfig("tar.umask", "022").keepingLFSPointers())
	if err != nil {
		return err
	}
	args := []string{"archive", "--format=tar", "--worktree-attributes", w.Tree}
	return git.pipe(ctx, args, func(stream io.Reader) error { return tarball.Each(stream, each) })
}

// writeAttributes copies the tree's attribute files to dir, less the rules that
// make git archive drop or rewrite files for a release.
func (w Work) writeAttributes(ctx context.Context, dir string) error {
	entries, err := w.Worktree.Repo.listTree(ctx, w.Tree)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir) // a path in a tree may hold ".."
	if err != nil {
		return err
	}
	defer root.Close()
	for name, e := range entries {
		if path.Base(name) != ".gitattributes" || !e.regular() {
			continue
		}
		rules, err := w.Worktree.Repo.Shared().Line(ctx, "cat-file", "blob", e.object)
		if err != nil {
			return err
		}
		if err := create(root, name, 0, strings.NewReader(rules+"\n* -export-ignore -export-subst\n")); err != nil {
			return err
		}
	}
	return nil
}

package e2b

import (
	"context"
	"io"
	"path"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
)

const (
	maxPath = 4096

	kindFile = "file"
	kindDir  = "directory"
	kindLink = "symlink"
)

// place is a path in a sandbox.
type place struct {
	// absolute is as commands see it.
	absolute string
	// relative is to the workspace's root, and empty for a path outside it.
	relative string
}

// locate takes /home/user for the workspace's root, also where commands find that elsewhere.
func (b *sandbox) locate(given string) place {
	home := b.home()
	if given == "~" || strings.HasPrefix(given, "~/") {
		given = "." + given[1:]
	}
	if !path.IsAbs(given) {
		given = path.Join(home, given)
	}
	given = path.Clean(given)
	for _, root := range []string{home, api.EmptyHome} {
		if subpath.Within(root, given) {
			relative := path.Join(".", given[len(root):])
			return place{absolute: path.Join(home, relative), relative: relative}
		}
	}
	return place{absolute: given}
}

func (p place) join(name string) place {
	if p.relative == "" {
		return place{absolute: path.Join(p.absolute, name)}
	}
	return place{absolute: path.Join(p.absolute, name), relative: path.Join(p.relative, name)}
}

// fileSystem is a way to a sandbox's files. Only stat, move and remove leave a last link unfollowed.
type fileSystem interface {
	stat(ctx context.Context, at place) (api.File, error)
	list(ctx context.Context, dir place) ([]api.File, error)
	read(ctx context.Context, at place, out io.Writer) error
	// write and move make the missing parents.
	write(ctx context.Context, at place, content io.Reader) error
	move(ctx context.Context, from, to place) error
	makeDir(ctx context.Context, at place) error
	// remove takes all that is beneath it.
	remove(ctx context.Context, at place) error
	close()
}

// filesFor returns the way to some places, which the caller must close. The library's file
// operations are the quick one, and each is a step that can be undone. They keep to the
// workspace and out of git's folders, so the rest is reached as a command would.
func (b *sandbox) filesFor(ctx context.Context, places ...place) (fileSystem, error) {
	inTree := treeFiles{b.ws}
	for _, at := range places {
		if len(at.absolute) > maxPath || strings.Contains(at.absolute, "\x00") {
			return nil, fault.New(fault.Invalid, "%.80q cannot be a path", at.absolute)
		}
	}
	for _, at := range places {
		if at.relative == "" || strings.Contains("/"+strings.ToLower(at.relative)+"/", "/.git/") {
			return openCommandFiles(ctx, b.ws)
		}
		file, err := inTree.stat(ctx, at)
		if fault.Is(err, fault.PathEscape) || file.Kind == kindLink {
			return openCommandFiles(ctx, b.ws)
		}
	}
	return inTree, nil
}

// treeFiles are the library's file operations.
type treeFiles struct{ ws *berth.Workspace }

func (t treeFiles) stat(ctx context.Context, at place) (api.File, error) {
	return t.ws.StatFile(ctx, api.FileRequest{Path: at.relative})
}

func (t treeFiles) list(ctx context.Context, dir place) ([]api.File, error) {
	list, err := t.ws.ListFiles(ctx, api.FileRequest{Path: dir.relative})
	return list.Files, err
}

func (t treeFiles) read(ctx context.Context, at place, out io.Writer) error {
	_, err := t.ws.ReadFile(ctx, api.FileRequest{Path: at.relative}, out)
	return err
}

func (t treeFiles) write(ctx context.Context, at place, content io.Reader) error {
	_, err := t.ws.WriteFile(ctx, api.Upload{Path: at.relative}, content)
	return err
}

func (t treeFiles) move(ctx context.Context, from, to place) error {
	_, err := t.ws.MoveFile(ctx, api.MoveFileRequest{From: from.relative, To: to.relative, Replace: true})
	return err
}

func (t treeFiles) makeDir(ctx context.Context, at place) error {
	_, err := t.ws.MakeDir(ctx, api.DirRequest{Path: at.relative})
	return err
}

func (t treeFiles) remove(ctx context.Context, at place) error {
	return t.ws.RemoveFile(ctx, api.RemoveFileRequest{Path: at.relative, Recursive: true})
}

func (treeFiles) close() {}

// Package workfile is the guest's half of the file tools.
//
// A name is first resolved to a canonical path, which the gate then judges.
// Everything after that opens the path one element at a time and follows no
// link at all, so a link that is swapped in meanwhile leads nowhere: neither
// out of the workspace nor to a file inside it that the gate never saw.
package workfile

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/protocol/wire"
)

// Tree is an open directory. Paths given to its methods are canonical, and
// relative to it.
type Tree struct{ dir *os.File }

// NewTree takes over an open directory.
func NewTree(dir *os.File) Tree { return Tree{dir} }

// Close closes the directory.
func (t Tree) Close() error { return t.dir.Close() }

// FD is valid until Close.
func (t Tree) FD() int { return int(t.dir.Fd()) }

// Entries lists the directory, in no order. It can be called once.
func (t Tree) Entries() ([]fs.DirEntry, error) { return t.dir.ReadDir(-1) }

// Sub opens a directory.
func (t Tree) Sub(rel string) (Tree, error) { return t.descend(rel, nil) }

// descend makes what is missing if it is given a list to note that in.
func (t Tree) descend(rel string, made *[]string) (Tree, error) {
	at, walked := t.FD(), ""
	for name := range strings.SplitSeq(rel, "/") {
		if name == ".." {
			name = "" // fails below; a canonical path has none
		}
		next, err := confined.OpenDirAt(at, name)
		if errors.Is(err, unix.ENOENT) && made != nil {
			err = unix.Mkdirat(at, name, 0o777)
			if err == nil {
				*made = append(*made, path.Join(walked, name))
			}
			if err == nil || errors.Is(err, unix.EEXIST) {
				next, err = confined.OpenDirAt(at, name)
			}
		}
		if walked != "" {
			_ = unix.Close(at)
		}
		if err != nil {
			return Tree{}, err
		}
		at, walked = next, path.Join(walked, name)
	}
	return Tree{os.NewFile(uintptr(at), path.Join(t.dir.Name(), rel))}, nil
}

// Open opens a regular file for reading.
func (t Tree) Open(rel string) (*os.File, fs.FileInfo, error) {
	parent, err := t.Sub(path.Dir(rel))
	if err != nil {
		return nil, nil, err
	}
	defer parent.Close()
	fd, err := confined.OpenAt(parent.FD(), path.Base(rel), unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ELOOP) {
		return nil, nil, fault.New(fault.PathEscape, "%s was replaced by a link during the call", rel).
			WithHint("repeat the call")
	} else if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(fd), rel)
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = fault.New(fault.Invalid, "%s is a directory", rel).WithHint("list it with Glob")
	case !info.Mode().IsRegular():
		err = fault.New(fault.Invalid, "%s is not a regular file", rel)
	default:
		return file, info, nil
	}
	_ = file.Close()
	return nil, nil, err
}

// Resolve follows a name's links, without looking at anything outside the
// tree, whose absolute path is root. With keepLink it leaves a last link be.
func (t Tree) Resolve(root, name string, keepLink bool) (wire.Resolved, error) {
	const maxLinks = 40
	at, rest := root, strings.Split(name, "/")
	if path.IsAbs(name) {
		at = "/"
	}
	out := wire.Resolved{Exists: true, Dir: true}
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		rel, inside := strings.CutPrefix(next, root+"/")
		if !inside {
			if !subpath.Within(next, root) {
				return wire.Resolved{Path: path.Join(next, path.Join(rest...)), Outside: true}, nil
			}
			at, out = next, wire.Resolved{Exists: true, Dir: true}
			continue
		}
		mode, target, err := t.lstat(rel)
		switch {
		case err != nil && !errors.Is(err, unix.ENOENT):
			return out, err
		case mode != unix.S_IFLNK || keepLink && len(rest) == 0:
			at, out = next, wire.Resolved{Exists: err == nil, Dir: mode == unix.S_IFDIR}
			continue
		}
		links++
		if links > maxLinks {
			return out, unix.ELOOP
		}
		rest = append(strings.Split(target, "/"), rest...)
		if path.IsAbs(target) {
			at = "/"
		}
	}
	rel, inside := strings.CutPrefix(at+"/", root+"/")
	if !inside {
		return wire.Resolved{Path: at, Outside: true}, nil
	}
	out.Path = path.Clean(rel)
	return out, nil
}

// lstat returns a path's S_IFMT bits and, for a link, its target.
func (t Tree) lstat(rel string) (kind uint32, target string, err error) {
	parent, err := t.Sub(path.Dir(rel))
	if err != nil {
		return 0, "", err
	}
	defer parent.Close()
	var stat unix.Stat_t
	if err := unix.Fstatat(parent.FD(), path.Base(rel), &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return 0, "", err
	}
	kind = uint32(stat.Mode) & unix.S_IFMT //nolint:unconvert // its type differs between platforms
	if kind != unix.S_IFLNK {
		return kind, "", nil
	}
	target, err = confined.ReadlinkAt(parent.FD(), path.Base(rel))
	return kind, target, err
}

package builtin

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pkg/sftp"
	"golang.org/x/sys/unix"
)

func serveSFTP(_ []string, stream io.ReadWriteCloser) error {
	f, err := filesHere()
	if err != nil {
		return err
	}
	handlers := sftp.Handlers{FileGet: f, FilePut: f, FileCmd: f, FileList: f}
	err = sftp.NewRequestServer(newLockstep(stream), handlers, sftp.WithStartDirectory(f.start)).Serve()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// files answers SFTP's requests from the file system. A relative path is from start.
type files struct{ start, home string }

func filesHere() (files, error) {
	start, err := os.Getwd()
	return files{start: start, home: os.Getenv("HOME")}, err
}

// editorFolders are where editors keep their servers. They upload there by a relative
// path, which they take to start in the home.
var editorFolders = []string{
	".zed_server", ".vscode-server", ".vscode-server-insiders", ".vscodium-server", ".cursor-server",
	".windsurf-server",
}

// locate sends what is meant for an editor's folder in the home there, and not into the work.
func (f files) locate(path string) string {
	rel := filepath.Clean(strings.TrimPrefix(path, f.start+"/"))
	top, _, _ := strings.Cut(rel, "/")
	if !slices.Contains(editorFolders, top) {
		return path
	}
	if _, err := os.Lstat(filepath.Join(f.start, top)); err == nil {
		return path
	}
	return filepath.Join(f.home, rel)
}

func (f files) Fileread(r *sftp.Request) (io.ReaderAt, error) { return f.OpenFile(r) }

func (f files) Filewrite(r *sftp.Request) (io.WriterAt, error) { return f.OpenFile(r) }

func (f files) OpenFile(r *sftp.Request) (sftp.WriterAtReaderAt, error) {
	asked, flags := r.Pflags(), os.O_RDONLY
	if asked.Write && asked.Read {
		flags = os.O_RDWR
	} else if asked.Write || asked.Append {
		flags = os.O_WRONLY
	}
	for flag, set := range map[int]bool{
		os.O_CREATE: asked.Creat, os.O_TRUNC: asked.Trunc, os.O_EXCL: asked.Excl, os.O_APPEND: asked.Append,
	} {
		if set {
			flags |= flag
		}
	}
	mode := fs.FileMode(0o666)
	if attrs := r.Attributes(); attrs != nil && r.AttrFlags().Permissions {
		mode = attrs.FileMode().Perm()
	}
	file, err := os.OpenFile(f.locate(r.Filepath), flags, mode)
	if err != nil {
		return nil, err
	}
	if asked.Append {
		return appender{file}, nil
	}
	return file, nil
}

// appender writes at the end, whatever offset the client gives.
type appender struct{ *os.File }

func (a appender) WriteAt(data []byte, _ int64) (int, error) { return a.Write(data) }

func (f files) Filecmd(r *sftp.Request) error {
	path, target := f.locate(r.Filepath), f.locate(r.Target)
	switch r.Method {
	case "Setstat":
		return setAttributes(path, r)
	case "Rename":
		if _, err := os.Lstat(target); err == nil {
			return &fs.PathError{Op: "rename", Path: target, Err: fs.ErrExist}
		}
		return os.Rename(path, target)
	case "Mkdir":
		return os.Mkdir(path, 0o777)
	case "Rmdir":
		return syscall.Rmdir(path)
	case "Remove":
		return syscall.Unlink(path)
	case "Link":
		return os.Link(path, target)
	case "Symlink":
		return os.Symlink(r.Filepath, target)
	}
	return sftp.ErrSSHFxOpUnsupported
}

func (f files) PosixRename(r *sftp.Request) error {
	return syscall.Rename(f.locate(r.Filepath), f.locate(r.Target))
}

func setAttributes(path string, r *sftp.Request) (err error) {
	given, attrs := r.AttrFlags(), r.Attributes()
	if attrs == nil {
		return sftp.ErrSSHFxBadMessage
	}
	if given.Size {
		err = os.Truncate(path, int64(attrs.Size))
	}
	if given.UidGid && err == nil {
		err = os.Chown(path, int(attrs.UID), int(attrs.GID))
	}
	if given.Permissions && err == nil {
		err = os.Chmod(path, attrs.FileMode())
	}
	if given.Acmodtime && err == nil {
		err = os.Chtimes(path, attrs.AccessTime(), attrs.ModTime())
	}
	return err
}

func (f files) StatVFS(r *sftp.Request) (*sftp.StatVFS, error) {
	var s unix.Statfs_t
	err := unix.Statfs(f.locate(r.Filepath), &s)
	return &sftp.StatVFS{
		Bsize: uint64(s.Bsize), Frsize: uint64(s.Bsize), Blocks: s.Blocks, Bfree: s.Bfree, Bavail: s.Bavail,
		Files: s.Files, Ffree: s.Ffree, Favail: s.Ffree, Namemax: 255,
	}, err
}

func (f files) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	path := f.locate(r.Filepath)
	if r.Method != "List" {
		info, err := os.Stat(path)
		return listing{info}, err
	}
	entries, err := os.ReadDir(path)
	var all listing
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			all = append(all, info)
		}
	}
	return all, err
}

func (f files) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	info, err := os.Lstat(f.locate(r.Filepath))
	return listing{info}, err
}

func (f files) Readlink(path string) (string, error) { return os.Readlink(f.locate(path)) }

type listing []fs.FileInfo

func (l listing) ListAt(to []fs.FileInfo, offset int64) (int, error) {
	if offset >= int64(len(l)) {
		return 0, io.EOF
	}
	return copy(to, l[offset:]), nil
}

package guest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/protocol/wire"
)

// maxWatchedDirs keeps one watch from using up the user's share of inotify.
const maxWatchedDirs = 16384

// A watch turns inotify's events into those of package api.
type watch struct {
	root *os.Root
	// top is the watched directory, relative to root.
	top       string
	recursive bool
	fd        int
	queue     *os.File
	dirs      map[int32]*watchedDir
	pending   []api.FileEvent
	// finishing is the cookie of the rename by which berth is completing a write.
	finishing uint32
}

type watchedDir struct {
	// path is relative to the watch's top.
	path string
	// names tell a replaced entry from a new one, and one that was found from one that was heard of.
	names map[string]bool
}

func registerWatch(s *wire.Server, o Options) {
	wire.FileWatch.HandleStream(s, func(_ context.Context, r wire.WatchRequest) (wire.None, func(net.Conn), error) {
		w, err := openWatch(o, r)
		return wire.None{}, func(stream net.Conn) {
			defer w.close()
			go func() {
				wire.AwaitClose(stream)
				_ = w.queue.Close()
				_ = stream.Close()
			}()
			out := wire.NewWriter(stream)
			_ = out.End(w.run(out))
		}, err
	})
}

func openWatch(o Options, r wire.WatchRequest) (*watch, error) {
	top, err := relativeName(r.Location)
	if err != nil {
		return nil, err
	}
	root, err := o.openRoot(r.Root)
	if err != nil {
		return nil, fileFault(r.Root, err)
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		_ = root.Close()
		return nil, fault.New(fault.Limit, "no more directories can be watched: %w", err).
			WithHint("end another watch, or raise fs.inotify.max_user_instances")
	}
	w := &watch{
		root: root, top: top, recursive: r.Recursive,
		fd: fd, queue: os.NewFile(uintptr(fd), "inotify"), dirs: map[int32]*watchedDir{},
	}
	if err := w.add(".", false); err != nil {
		w.close()
		return nil, fileFault(r.Path, err)
	}
	return w, nil
}

func (w *watch) close() {
	_ = w.queue.Close()
	_ = w.root.Close()
}

// control runs f unless the queue has been closed, after which its number may be another file's.
func (w *watch) control(f func() error) (err error) {
	raw, err := w.queue.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(uintptr) { err = f() })
	return errors.Join(closed, err)
}

// add watches a directory. The entries of a new one are announced, since they may have
// been made before it was watched.
func (w *watch) add(name string, announce bool) error {
	const events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_ATTRIB |
		unix.IN_MOVE_SELF | unix.IN_EXCL_UNLINK
	sub, err := confined.Sub(w.root, path.Join(w.top, name))
	if err != nil {
		return err
	}
	defer sub.Close()
	opened, err := sub.Open(".")
	if err != nil {
		return err
	}
	defer opened.Close()
	var id int
	err = w.control(func() (err error) {
		// By its descriptor, so that no link can lead out of the root.
		id, err = unix.InotifyAddWatch(w.fd, "/proc/self/fd/"+strconv.Itoa(int(opened.Fd())), events)
		return err
	})
	if errors.Is(err, unix.ENOSPC) || len(w.dirs) >= maxWatchedDirs {
		return fault.New(fault.Limit, "there are too many directories to watch (over %d)", len(w.dirs)).
			WithHint("watch a smaller part of the tree")
	} else if err != nil {
		return err
	}
	dir := &watchedDir{path: name, names: map[string]bool{}}
	w.dirs[int32(id)] = dir
	names, err := opened.Readdirnames(-1)
	for _, entry := range names {
		if err == nil && !atomicfile.IsTempName(entry) {
			err = w.found(dir, entry, announce, announce)
		}
	}
	return err
}

// found notes an entry, and watches it if it is a directory.
func (w *watch) found(dir *watchedDir, entry string, announce, announceInside bool) error {
	dir.names[entry] = true
	name := path.Join(dir.path, entry)
	if announce {
		w.note(api.FileCreated, name)
	}
	if !w.recursive {
		return nil
	}
	info, err := w.root.Lstat(path.Join(w.top, name))
	if err == nil && info.IsDir() {
		err = w.add(name, announceInside)
	}
	if fault.Is(err, fault.Limit) {
		return err
	}
	return nil // it has gone again, or cannot be read
}

// lost forgets an entry, with the directories that are watched beneath it.
func (w *watch) lost(dir *watchedDir, entry string, kind api.FileEventKind, isDir bool) {
	delete(dir.names, entry)
	name := path.Join(dir.path, entry)
	w.pending = append(w.pending, api.FileEvent{Kind: kind, Path: name})
	if !isDir || kind != api.FileMoved {
		return
	}
	for id, inside := range w.dirs {
		if strings.HasPrefix(inside.path+"/", name+"/") {
			delete(w.dirs, id)
			_ = w.control(func() error {
				_, err := unix.InotifyRmWatch(w.fd, uint32(id))
				return err
			})
		}
	}
}

func (w *watch) note(kind api.FileEventKind, name string) {
	event, full := api.FileEvent{Kind: kind, Path: name}, path.Join(w.top, name)
	if info, err := w.root.Lstat(full); err == nil {
		file := describeFile(w.root, full, path.Base(name), info).Describe()
		event.File = &file
	}
	w.pending = append(w.pending, event)
}

// run sends events until the watch fails or is closed.
func (w *watch) run(out io.Writer) error {
	buffer := make([]byte, 64<<10)
	for {
		n, err := w.queue.Read(buffer)
		for raw := buffer[:n]; len(raw) > 0 && err == nil; {
			word := func(i int) uint32 { return binary.NativeEndian.Uint32(raw[4*i:]) }
			end := unix.SizeofInotifyEvent + word(3)
			name := bytes.TrimRight(raw[unix.SizeofInotifyEvent:end], "\x00")
			err = w.hear(int32(word(0)), word(1), word(2), string(name))
			raw = raw[end:]
		}
		for _, event := range w.pending {
			if err := wire.Send(out, event); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		w.pending = w.pending[:0]
	}
}

func (w *watch) hear(id int32, mask, cookie uint32, entry string) error {
	dir, has := w.dirs[id], func(bits uint32) bool { return mask&bits != 0 }
	switch {
	case has(unix.IN_Q_OVERFLOW):
		return fault.New(fault.Limit, "files changed faster than their events were read, and some were lost").
			WithHint("watch again, and then list the directory")
	case dir == nil:
	case dir.path == "." && has(unix.IN_IGNORED|unix.IN_MOVE_SELF):
		return fault.New(fault.NotFound, "the watched directory has been removed or moved")
	case has(unix.IN_IGNORED):
		delete(w.dirs, id)
	case entry == "":
	case atomicfile.IsTempName(entry):
		if has(unix.IN_MOVED_FROM) {
			w.finishing = cookie
		}
	case has(unix.IN_MOVED_TO) && cookie == w.finishing:
		err := w.found(dir, entry, !dir.names[entry], false)
		w.note(api.FileWritten, path.Join(dir.path, entry))
		return err
	case has(unix.IN_MOVED_TO):
		return w.found(dir, entry, true, false)
	case has(unix.IN_CREATE) && !dir.names[entry]:
		return w.found(dir, entry, true, true)
	case has(unix.IN_MOVED_FROM):
		w.lost(dir, entry, api.FileMoved, has(unix.IN_ISDIR))
	case has(unix.IN_DELETE):
		w.lost(dir, entry, api.FileRemoved, has(unix.IN_ISDIR))
	case has(unix.IN_MODIFY):
		w.note(api.FileWritten, path.Join(dir.path, entry))
	case has(unix.IN_ATTRIB):
		w.note(api.FileTouched, path.Join(dir.path, entry))
	}
	return nil
}

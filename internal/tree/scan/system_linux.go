package scan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// quotaShare is the part of the user's inotify watches that one tree may take.
const quotaShare = 8

// notifier collects inotify events. Nothing reads them between scans, so an
// idle tree costs no CPU; if the kernel's queue overflows, the scan walks all.
type notifier struct {
	fd     int
	limit  int
	paths  map[int]string
	buffer []byte
}

// KeepsTimes reports whether the file system of a directory moves a change time
// at every change of a file or directory. tmpfs misses some writes through a
// mapping, and a remote one answers from a cache.
func KeepsTimes(dir string) bool {
	const zfs = 0x2fc12fc1
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && slices.Contains([]uint32{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC, zfs,
	}, uint32(fs.Type))
}

// newNotifier returns nil when the user has no inotify instance left, or when
// the files can change without this kernel's knowledge.
func newNotifier(root string, limit int) *notifier {
	var fs unix.Statfs_t
	if unix.Statfs(root, &fs) != nil {
		return nil
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC,
		unix.CEPH_SUPER_MAGIC:
		return nil
	}
	if limit == 0 {
		text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
		quota, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		limit = max(quota, 8192) / quotaShare // the kernel's smallest default
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	return &notifier{fd: fd, limit: limit, paths: map[int]string{}, buffer: make([]byte, 16<<10)}
}

// close returns at once, although the kernel takes a while to drop watches.
func (w *notifier) close() { go unix.Close(w.fd) }

// add watches the directory that is now at a path, in place of the watch that
// the path had. It returns zero when it cannot.
func (w *notifier) add(absolute, path string, had int) int {
	// A write through a mapping raises only IN_CLOSE_WRITE, when it is unmapped.
	const events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_ATTRIB |
		unix.IN_CLOSE_WRITE
	watch, err := 0, error(unix.ENOSPC)
	if known, ok := w.paths[had]; ok && known == path || len(w.paths) < w.limit {
		watch, err = unix.InotifyAddWatch(w.fd, absolute,
			events|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW|unix.IN_EXCL_UNLINK)
	}
	if watch != had {
		w.remove(had, path)
	}
	if err != nil {
		return 0
	}
	w.paths[watch] = path
	return watch
}

// remove drops a watch, unless its directory has been found at another path.
func (w *notifier) remove(watch int, path string) {
	if known, ok := w.paths[watch]; ok && known == path {
		delete(w.paths, watch)
		_, _ = unix.InotifyRmWatch(w.fd, uint32(watch))
	}
}

// drain turns the queued events into hints. It stops short of a busy writer.
func (w *notifier) drain(hints *hint) {
	queued, err := unix.IoctlGetInt(w.fd, unix.TIOCINQ) // FIONREAD
	for queued > 0 && (err == nil || errors.Is(err, unix.EINTR)) {
		var n int
		n, err = unix.Read(w.fd, w.buffer)
		if err != nil {
			continue
		}
		queued -= n
		for events := w.buffer[:n]; len(events) > 0; {
			watch, mask := int(int32(binary.NativeEndian.Uint32(events))), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			w.note(hints, watch, mask, string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")))
			events = events[end:]
		}
	}
	hints.deep = hints.deep || err != nil
}

func (w *notifier) note(hints *hint, watch int, mask uint32, name string) {
	dir, known := w.paths[watch]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		hints.deep = true
	case !known:
	case mask&unix.IN_IGNORED != 0:
		delete(w.paths, watch)
		hints.add(dir).deep = true
	case name != "":
		h := hints.add(join(dir, name))
		h.written = h.written || mask&(unix.IN_MODIFY|unix.IN_CLOSE_WRITE) != 0
		h.deep = h.deep || mask&(unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE) != 0
	}
}

// mappedFiles lists the files beneath root that this process's descendants have
// mapped shared and writable. Writes to them raise no event, and only the first
// to each page moves the file's times.
func mappedFiles(root string) []string {
	var info unix.Siginfo
	if errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD) {
		return nil
	}
	var files []string
	// A process that ends meanwhile has unmapped its files, so errors are moot.
	for queue := children("self"); len(queue) > 0; queue = queue[1:] {
		queue = append(queue, children(queue[0])...)
		maps, _ := os.ReadFile("/proc/" + queue[0] + "/maps")
		for line := range strings.Lines(string(maps)) {
			_, line, _ = strings.Cut(line, " ")
			if len(line) < 4 || line[1] != 'w' || line[3] != 's' {
				continue
			}
			if _, path, inside := strings.Cut(line, " "+root+"/"); inside {
				files = append(files, strings.ReplaceAll(strings.TrimSuffix(path, "\n"), `\012`, "\n"))
			}
		}
	}
	return files
}

func children(pid string) []string {
	var pids []string
	threads, _ := os.ReadDir("/proc/" + pid + "/task")
	for _, thread := range threads {
		list, _ := os.ReadFile("/proc/" + pid + "/task/" + thread.Name() + "/children")
		pids = append(pids, strings.Fields(string(list))...)
	}
	return pids
}

// fileClock is the earliest time that a write can get now. It lags the true time
// by up to a tick.
func fileClock() time.Time {
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil {
		return time.Now()
	}
	return time.Unix(now.Unix())
}

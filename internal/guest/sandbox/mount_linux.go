package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// assembly is a [RootFS] under construction. It lives in a process that is about
// to execute another program, which closes any descriptors that are left. Few
// should be: past 64, the kernel takes some 10 ms to grow their table.
type assembly struct {
	// idmap is the user namespace that presents root's files as the
	// stand-in's, or -1.
	idmap int
	root  int
	// readOnly are the file systems that turn read-only once they have all
	// their mount points.
	readOnly []int
	names    int
}

// enter builds the file system and makes it this process's root.
func (r RootFS) enter(idmap int) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	defer unix.Umask(unix.Umask(0o022))
	mounts := slices.Clone(r.Mounts)
	slices.SortStableFunc(mounts, func(a, b Mount) int {
		return cmp.Or(cmp.Compare(len(a.Target), len(b.Target)), cmp.Compare(a.Kind, b.Kind))
	})
	a := &assembly{idmap: idmap}
	if err := a.stage(r.Stage); err != nil {
		return fmt.Errorf("mounting the root: %w", err)
	}
	if err := a.kernelMounts(); err != nil {
		return err
	}
	for _, m := range mounts {
		if err := a.add(m); err != nil {
			return fmt.Errorf("mounting %s: %w", m.Target, err)
		}
	}
	for _, fd := range a.readOnly {
		err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if err != nil {
			return fmt.Errorf("making the root read-only: %w", err)
		}
	}
	if err := errors.Join(unix.Fchdir(a.root), unix.PivotRoot(".", ".")); err != nil {
		return fmt.Errorf("changing the root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

// stage leaves the process in a scratch file system, with the future root
// beneath it. Being unbindable keeps both out of copies of the host's mounts.
func (a *assembly) stage(dir string) (err error) {
	if err := mountTmpfs(dir, "0755"); err != nil {
		return err
	}
	if err := errors.Join(unix.Chdir(dir), unix.Mkdir("root", 0o755)); err != nil {
		return err
	}
	if err := mountTmpfs("root", "0755"); err != nil {
		return err
	}
	a.root, err = unix.Open("root", unix.O_PATH|unix.O_CLOEXEC, 0)
	a.readOnly = append(a.readOnly, a.root)
	return errors.Join(err, unix.Mount("", dir, "", unix.MS_UNBINDABLE, ""))
}

func mountTmpfs(dir, mode string) error {
	return unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode="+mode)
}

// kernelMounts makes /dev and /proc.
func (a *assembly) kernelMounts() error {
	for _, dir := range []string{"proc", "dev", "dev/pts", "dev/shm"} {
		if err := unix.Mkdirat(a.root, dir, 0o755); err != nil {
			return err
		}
	}
	if err := unix.Mount("proc", "root/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	// With this, a bridged port below 1024 can be bound. It is a convenience,
	// and concerns this network namespace alone.
	_ = os.WriteFile("root/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)

	errs := []error{
		unix.Mount("devpts", "root/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC,
			"newinstance,ptmxmode=0666,mode=0620"),
		mountTmpfs("root/dev/shm", "1777"),
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		errs = append(errs, os.WriteFile("root/dev/"+name, nil, 0o644), a.bindInPlace("/dev/"+name, "root/dev/"+name))
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		errs = append(errs, unix.Symlinkat(target, a.root, "dev/"+name))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("mounting /dev: %w", err)
	}
	if a.idmap >= 0 || os.Getuid() != StandIn {
		return nil
	}
	// Without an id map this is still root, who needs no capability to write these.
	// The price is that no nested sandbox can mount a /proc of its own.
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi"} {
		if err := a.bindInPlace("root/proc/"+name, "root/proc/"+name); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("protecting /proc/%s: %w", name, err)
		}
	}
	return nil
}

// bindInPlace mounts one trusted path on another, read-only. That still lets
// a device be written to, but not its mode be changed.
func (a *assembly) bindInPlace(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return unix.MountSetattr(unix.AT_FDCWD, target, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

func (a *assembly) add(m Mount) error {
	if m.Kind == Link {
		dir, err := a.mountPoint(filepath.Dir(m.Target), true)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		return unix.Symlinkat(m.Source, dir, filepath.Base(m.Target))
	}
	target := -1
	if m.Cover {
		var err error
		target, err = openExact(a.root, "."+m.Target)
		if err != nil {
			return skipAbsent(err)
		}
	}
	tree, err := a.detached(m, !m.Cover || isDirAt(target))
	if err != nil {
		return err
	}
	if !slices.Contains(a.readOnly, tree) {
		defer unix.Close(tree)
	}
	if !m.Cover {
		target, err = a.mountPoint(m.Target, isDirAt(tree))
		if err != nil {
			return err
		}
	}
	defer unix.Close(target)
	return attach(tree, target)
}

// attach puts a detached mount on an open file or directory.
func attach(tree, target int) error {
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// detached returns what m mounts, not yet attached anywhere.
func (a *assembly) detached(m Mount, dir bool) (int, error) {
	switch m.Kind {
	case Overlay:
		return a.overlay(m)
	case Mask, Text:
		return a.generate(m.Source, m.Kind == Mask && dir)
	case Writable:
		return a.clone(m.Source, 0, true)
	}
	tree, err := a.clone(m.Source, unix.MOUNT_ATTR_RDONLY, !m.Shared)
	if err != nil && a.idmap >= 0 {
		// Not every file system can be mapped, and most toolchains are
		// readable by anyone.
		if info, statErr := os.Stat(m.Source); statErr == nil && info.Mode()&0o004 != 0 {
			return a.clone(m.Source, unix.MOUNT_ATTR_RDONLY, false)
		}
	}
	return tree, err
}

// generate returns a mount of a file that holds text, or of an empty directory.
func (a *assembly) generate(text string, dir bool) (int, error) {
	// The stage itself cannot be bound from.
	name, err := a.scratchDir()
	err = errors.Join(err, mountTmpfs(name, "0755"))
	if err != nil {
		return -1, err
	}
	if dir {
		tree, err := a.clone(name, 0, false)
		a.readOnly = append(a.readOnly, tree)
		return tree, err
	}
	err = os.WriteFile(name+"/file", []byte(text), 0o644)
	if uid, gid := Identity(); err == nil && a.idmap >= 0 {
		err = os.Chown(name+"/file", uid, gid) // git refuses a .git file that is another user's
	}
	if err != nil {
		return -1, err
	}
	return a.clone(name+"/file", unix.MOUNT_ATTR_RDONLY, false)
}

// clone copies the mounts at and beneath path.
func (a *assembly) clone(path string, attr uint64, owned bool) (int, error) {
	source, err := openExact(unix.AT_FDCWD, path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	tree, err := unix.OpenTree(source, "",
		unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	set := unix.MountAttr{Attr_set: attr | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}
	if owned && a.idmap >= 0 {
		set.Attr_set |= unix.MOUNT_ATTR_IDMAP
		set.Userns_fd = uint64(a.idmap)
	}
	return tree, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &set)
}

// overlay gives a writable view of a cache. Where the file systems do not
// allow one, the cache is still writable and private, but starts empty.
func (a *assembly) overlay(m Mount) (int, error) {
	upper, work := filepath.Join(m.Layer, "upper"), filepath.Join(m.Layer, "work")
	// A volatile overlay leaves a mark in its work directory that would
	// refuse the next mount.
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(upper, 0o755), os.Mkdir(work, 0o700)); err != nil {
		return -1, err
	}
	layer, layerErr := a.staged(m.Layer, 0)
	lower, lowerErr := a.staged(m.Source, unix.MOUNT_ATTR_RDONLY)
	if m.Beneath != "" {
		if between, err := a.staged(filepath.Join(m.Beneath, "upper"), unix.MOUNT_ATTR_RDONLY); err == nil {
			lower = between + ":" + lower
		}
	}
	merged, err := a.scratchDir()
	err = errors.Join(err, layerErr, lowerErr)
	if err == nil {
		// Unless it is volatile, unmounting it syncs the whole disk.
		options := fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work,userxattr,index=off,volatile",
			lower, layer)
		err = unix.Mount("overlay", merged, "overlay", 0, options)
	}
	if err != nil {
		return a.clone(upper, 0, true)
	}
	return a.clone(merged, 0, false)
}

// staged mounts a host directory under a name that needs no quoting.
func (a *assembly) staged(path string, attr uint64) (string, error) {
	tree, err := a.clone(path, attr, true)
	if err != nil {
		return "", err
	}
	defer unix.Close(tree)
	name, err := a.scratchDir()
	return name, errors.Join(err, unix.MoveMount(tree, "", unix.AT_FDCWD, name, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func (a *assembly) scratchDir() (string, error) {
	a.names++
	name := strconv.Itoa(a.names)
	return name, unix.Mkdir(name, 0o755)
}

// mountPoint opens path in the new root, and makes what is missing of it.
func (a *assembly) mountPoint(path string, dir bool) (int, error) {
	if fd, err := openExact(a.root, "."+path); err == nil {
		return fd, nil
	}
	at := a.root
	names := strings.Split(path[1:], "/")
	for i, name := range names {
		next, err := openExact(at, name)
		if errors.Is(err, unix.ENOENT) {
			if dir || i < len(names)-1 {
				err = unix.Mkdirat(at, name, 0o755)
			} else {
				err = unix.Mknodat(at, name, unix.S_IFREG|0o644, 0)
			}
			if err == nil {
				next, err = openExact(at, name)
			}
		}
		if at != a.root {
			_ = unix.Close(at)
		}
		if err != nil {
			return -1, err
		}
		at = next
	}
	return at, nil
}

// openExact opens a path that has no symbolic link in it.
func openExact(dir int, path string) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(dir, path, &how)
}

func isDirAt(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR
}

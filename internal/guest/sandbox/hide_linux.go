package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// hideRequest is what [RunHide] needs to know.
type hideRequest struct {
	Program, Dir string
	UID, GID     int
	Paths        []string
	// The rest is the policy's narrowing, which forbids mounting and so has to
	// come after it.
	Narrowed    bool
	Root        string
	Scope, Work []string
}

// startHiding starts a command in mount and user namespaces of its own, by way
// of a copy of this program that covers the paths. It keeps the workspace's
// localhost and processes, and nothing is made in the tree.
func startHiding(cmd *exec.Cmd, p Policy) error {
	if p.narrowed {
		// A failure in the copy would look like the command's own.
		if err := onThrowawayThread(p.rehearseNarrowing); err != nil {
			return err
		}
	}
	fd, err := unix.MemfdCreate("hide", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "hide")
	defer file.Close()
	r := hideRequest{cmd.Path, cmd.Dir, os.Geteuid(), os.Getegid(), p.hidden, p.narrowed, p.root, p.scope, p.Work}
	if err := gob.NewEncoder(file).Encode(r); err != nil {
		return err
	}
	cmd.Path, cmd.ExtraFiles = "/proc/self/exe", []*os.File{file}
	cmd.Args = append([]string{HideProgram}, cmd.Args...)
	// A guest is not dumpable, so it cannot write its child's id maps.
	cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER | unix.CLONE_NEWNS
	cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP}
	return cmd.Start()
}

func (p Policy) rehearseNarrowing() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	return p.restrictFiles()
}

// RunHide covers the paths and executes the command. It returns only if that
// fails. The caller is the locked main thread.
func RunHide() error {
	var r hideRequest
	file := os.NewFile(3, "hide")
	err := gob.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)).Decode(&r)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	err = errors.Join(
		unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0),
		os.WriteFile("/proc/self/setgroups", []byte("deny"), 0),
		os.WriteFile("/proc/self/uid_map", fmt.Appendf(nil, "%d %[1]d 1", r.UID), 0),
		os.WriteFile("/proc/self/gid_map", fmt.Appendf(nil, "%d %[1]d 1", r.GID), 0),
	)
	if err != nil {
		return err
	}
	for _, path := range r.Paths {
		if err := errors.Join(cover(path), cover(ReadOnlyView+path)); err != nil {
			return fmt.Errorf("hiding %s: %w", path, err)
		}
	}
	narrow := Policy{Ambient: true, Work: r.Work}.Narrow(r.Root, r.Scope)
	if r.Narrowed {
		if err := narrow.freeze(); err != nil {
			return err
		}
	}
	emptyBoundingSet()
	if err := setCapabilities(0); err != nil {
		return err
	}
	// The directory that it started in may be one that is now covered.
	if err := os.Chdir(r.Dir); err != nil {
		return err
	}
	if r.Narrowed {
		if err := narrow.restrictFiles(); err != nil {
			return err
		}
	}
	return unix.Exec(r.Program, os.Args[1:], os.Environ())
}

// cover makes a path fail to open, rather than look empty: git would commit the
// emptiness.
func cover(path string) error {
	target, err := openExact(unix.AT_FDCWD, path)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(target)
	if isDirAt(target) {
		const flags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
		return unix.Mount("tmpfs", descriptorPath(target), "tmpfs", flags, "mode=0")
	}
	null, err := unix.OpenTree(unix.AT_FDCWD, os.DevNull, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(null)
	attr := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV}
	if err := unix.MountSetattr(null, "", unix.AT_EMPTY_PATH, attr); err != nil {
		return err
	}
	return attach(null, target)
}

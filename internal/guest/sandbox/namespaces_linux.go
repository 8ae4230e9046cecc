package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET

// Unshare makes cmd the first process of new namespaces, with the capabilities
// that [RootFS.Exec] needs. With mapped, which only root can use, it stays the
// real root until then, in order to make mounts with an [IDMap].
func Unshare(cmd *exec.Cmd, mapped bool) {
	attr := cmd.SysProcAttr
	attr.Cloneflags = namespaces
	if mapped {
		return
	}
	uid, gid := Identity()
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: os.Getegid(), Size: 1}}
	// An overlay copies files up with the rights of whoever mounted it.
	attr.AmbientCaps = []uintptr{
		unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP,
		unix.CAP_DAC_OVERRIDE, unix.CAP_CHOWN, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_MKNOD,
	}
}

// Identity is the user and group that commands have in new namespaces.
func Identity() (uid, gid int) {
	if os.Geteuid() == 0 {
		return StandIn, StandIn
	}
	return os.Geteuid(), os.Getegid()
}

// IDMap returns a user namespace that swaps root with [StandIn]. Through
// mounts made with it the stand-in owns root's workspace, while to the kernel
// and to every other file it is nobody in particular. A namespace needs a
// first process: idle is one that waits for its input to end.
func IDMap(idle *exec.Cmd) (*os.File, error) {
	swap := []syscall.SysProcIDMap{
		{ContainerID: 0, HostID: StandIn, Size: 1},
		{ContainerID: 1, HostID: 1, Size: StandIn - 1},
		{ContainerID: StandIn, HostID: 0, Size: 1},
		{ContainerID: StandIn + 1, HostID: StandIn + 1, Size: 1<<31 - 2 - StandIn},
	}
	idle.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: swap, GidMappings: swap}
	if _, err := idle.StdinPipe(); err != nil {
		return nil, err
	}
	if err := idle.Start(); err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", idle.Process.Pid))
	_ = idle.Process.Kill()
	_ = idle.Wait()
	return namespace, err
}

// Exec enters the new root, gives up every privilege, and executes this program
// again with argv. The caller is the locked main thread of a process that was
// started with [Unshare]; idmap is the descriptor of an [IDMap], or -1.
func (r RootFS) Exec(argv []string, idmap int) error {
	if err := r.enter(idmap); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	emptyBoundingSet()
	var keep uint32
	if idmap >= 0 {
		if err := becomeStandIn(); err != nil {
			return fmt.Errorf("changing user: %w", err)
		}
		keep = 1 << unix.CAP_DAC_OVERRIDE // the program may be root's alone; executing it drops this
	}
	if err := setCapabilities(keep); err != nil {
		return err
	}
	if _, err := installFilter(baseRules(), 0); err != nil {
		return err
	}
	return unix.Exec("/proc/self/exe", argv, os.Environ())
}

// becomeStandIn changes this thread alone, which is the one that survives the exec.
func becomeStandIn() error {
	if err := errors.Join(unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0), unix.Setgroups(nil)); err != nil {
		return err
	}
	for _, call := range []uintptr{unix.SYS_SETRESGID, unix.SYS_SETRESUID} {
		if _, _, errno := unix.RawSyscall(call, StandIn, StandIn, StandIn); errno != 0 {
			return errno
		}
	}
	return nil
}

// RaiseLoopback gives a process that was started with [Unshare] its localhost.
func RaiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// emptyBoundingSet does what it may: without CAP_SETPCAP the set stays, and
// no_new_privs is what keeps an exec from drawing on it.
func emptyBoundingSet() {
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
		capability++
	}
}

// setCapabilities leaves this thread with the given ones, none inheritable.
func setCapabilities(keep uint32) error {
	data := [2]unix.CapUserData{{Effective: keep, Permitted: keep}}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0]); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return nil
}

// Unprivileged fails unless this thread has no capability and cannot gain one.
func Unprivileged() error {
	var data [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0]); err != nil {
		return err
	}
	if data[0].Permitted|data[1].Permitted != 0 {
		return errors.New("it kept capabilities")
	}
	if set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); set != 1 {
		return errors.New("it can gain privileges")
	}
	return nil
}

// Filtered fails unless this thread is under a seccomp filter.
func Filtered() error {
	if mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); mode != unix.SECCOMP_MODE_FILTER {
		return errors.New("it has no seccomp filter")
	}
	return nil
}

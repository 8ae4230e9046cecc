package proc

import (
	"encoding/binary"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// AllStopped reports whether none of the process's threads can run.
func (e Entry) AllStopped() bool {
	now, exists := Read(e.PID)
	return !exists || now.Stopped || now.Zombie
}

// Writing returns the paths of what the process has open for writing. It is empty
// for one that may not be inspected. The numbers are those of sys/proc_info.h.
func (e Entry) Writing() (paths []string) {
	const (
		ofProcess, listDescriptors = 2, 1 // PROC_INFO_CALL_PIDINFO, PROC_PIDLISTFDS
		ofDescriptor, vnodePath    = 3, 2 // PROC_INFO_CALL_PIDFDINFO, PROC_PIDFDVNODEPATHINFO
		entrySize, vnode           = 8, 1 // struct proc_fdinfo, PROX_FDTYPE_VNODE
		infoSize, pathAt           = 1200, 176
		forWriting                 = 2 // FWRITE
		mostDescriptors            = 1 << 15
	)
	order := binary.NativeEndian
	list := procInfo(ofProcess, e.PID, listDescriptors, 0, entrySize*mostDescriptors)
	for entry := range slices.Chunk(list, entrySize) {
		if len(entry) < entrySize || order.Uint32(entry[4:]) != vnode {
			continue
		}
		info := procInfo(ofDescriptor, e.PID, vnodePath, int(order.Uint32(entry)), infoSize)
		if len(info) == infoSize && order.Uint32(info)&forWriting != 0 {
			paths = append(paths, unix.ByteSliceToString(info[pathAt:]))
		}
	}
	return paths
}

// procInfo is the system call beneath libproc, which only cgo could reach.
func procInfo(call, pid, flavor, arg, size int) []byte {
	buffer := make([]byte, size)
	n, _, errno := syscall.Syscall6(syscall.SYS_PROC_INFO, uintptr(call), uintptr(pid), uintptr(flavor),
		uintptr(arg), uintptr(unsafe.Pointer(&buffer[0])), uintptr(size))
	if errno != 0 {
		return nil
	}
	return buffer[:min(int(n), size)]
}

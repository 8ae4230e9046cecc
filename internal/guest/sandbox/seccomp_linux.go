package sandbox

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// syscallRule answers a system call when all its conditions hold. The first
// rule that matches decides, and a call that none matches is allowed.
type syscallRule struct {
	number uint32
	// andAbove takes in every call with a higher number.
	andAbove bool
	when     []condition
	action   uint32
}

// condition holds when an argument's low 32 bits, masked, equal value. The
// kernel ignores the high bits of every argument that is tested here.
type condition struct{ argument, mask, value uint32 }

func equals(argument, value uint32) condition { return condition{argument, ^uint32(0), value} }

func refuse(errno unix.Errno, number uint32, when ...condition) syscallRule {
	return syscallRule{number: number, when: when, action: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

func permit(number uint32, when ...condition) syscallRule {
	return syscallRule{number: number, when: when, action: unix.SECCOMP_RET_ALLOW}
}

// baseRules refuse what no namespace contains, and parts of the kernel that
// builds do not need and exploits favour. Namespaces, mounts and ptrace stay,
// for nested sandboxes and debuggers.
func baseRules() []syscallRule {
	rules := []syscallRule{
		refuse(unix.EPERM, unix.SYS_IOCTL, equals(1, unix.TIOCSTI)),
		refuse(unix.EPERM, unix.SYS_IOCTL, equals(1, unix.TIOCLINUX)),
		refuse(unix.EAFNOSUPPORT, unix.SYS_SOCKET, equals(0, unix.AF_VSOCK)),
	}
	// ENOSYS is the answer that programs have a fall-back for. A ring would
	// also make system calls that this filter never sees.
	for _, number := range []uint32{
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
		unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL, unix.SYS_USERFAULTFD,
	} {
		rules = append(rules, refuse(unix.ENOSYS, number))
	}
	for _, number := range []uint32{
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_SYSLOG, unix.SYS_OPEN_BY_HANDLE_AT,
		unix.SYS_KEXEC_LOAD, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE,
	} {
		rules = append(rules, refuse(unix.EPERM, number))
	}
	return rules
}

// installFilter adds a filter to this thread. It returns the listener, if the
// flags ask for one.
func installFilter(rules []syscallRule, flags uintptr) (int, error) {
	arch, ok := map[string]uint32{
		"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64,
	}[runtime.GOARCH]
	if !ok {
		return -1, fmt.Errorf("there is no seccomp filter for %s", runtime.GOARCH)
	}
	program := compile(arch, rules)
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	// Without SPEC_ALLOW, kernels before 5.16 slow every filtered process down.
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		flags|unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return -1, fmt.Errorf("installing the seccomp filter: %w", errno)
	}
	return int(fd), nil
}

// compile turns rules into classic BPF over struct seccomp_data, for a
// little-endian machine. The calls of any other ABI (i386, x32) have other
// numbers and would slip past, so they are all refused.
func compile(arch uint32, rules []syscallRule) []unix.SockFilter {
	const (
		numberAt, archAt, argumentsAt = 0, 4, 16
		x32Bit                        = 0x40000000

		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		and    = unix.BPF_ALU | unix.BPF_AND | unix.BPF_K
		equal  = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		least  = unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K
		result = unix.BPF_RET | unix.BPF_K
	)
	program := []unix.SockFilter{
		{Code: load, K: archAt},
		{Code: equal, K: arch, Jf: 2},
		{Code: load, K: numberAt},
		{Code: least, K: x32Bit, Jf: 1},
		{Code: result, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	}
	for _, rule := range rules {
		rest, matches := uint8(3*len(rule.when)+1), uint16(equal)
		if rule.andAbove {
			matches = least
		}
		program = append(program, unix.SockFilter{Code: load, K: numberAt},
			unix.SockFilter{Code: matches, K: rule.number, Jf: rest})
		for _, c := range rule.when {
			rest -= 3
			program = append(program,
				unix.SockFilter{Code: load, K: argumentsAt + 8*c.argument},
				unix.SockFilter{Code: and, K: c.mask},
				unix.SockFilter{Code: equal, K: c.value, Jf: rest})
		}
		program = append(program, unix.SockFilter{Code: result, K: rule.action})
	}
	return append(program, unix.SockFilter{Code: result, K: unix.SECCOMP_RET_ALLOW})
}

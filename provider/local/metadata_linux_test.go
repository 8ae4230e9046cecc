package local_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

// metadataCalls are the ways to change a file without writing to it. Each checks
// its own effect.
func metadataCalls(path string, fd int) map[string]func() error {
	stat := func(holds func(unix.Stat_t) bool, call func() error) func() error {
		return func() error {
			var st unix.Stat_t
			if err := call(); err != nil {
				return err
			}
			if err := unix.Fstat(fd, &st); err != nil || !holds(st) {
				return fmt.Errorf("it succeeded, and left %+v", st)
			}
			return nil
		}
	}
	mode := func(want uint32, call func(uint32) error) func() error {
		return stat(func(st unix.Stat_t) bool { return st.Mode&0o777 == want }, func() error { return call(want) })
	}
	modified := func(nanoseconds int64, call func() error) func() error {
		return stat(func(st unix.Stat_t) bool { return st.Mtim.Nano() == nanoseconds }, call)
	}
	attribute := func(set, remove func() error) func() error {
		return func() error {
			value := make([]byte, 8)
			if err := set(); err != nil {
				return err
			}
			if n, err := unix.Fgetxattr(fd, "user.a", value); err != nil || string(value[:n]) != "v" {
				return errors.New("it succeeded, and set nothing")
			}
			return remove()
		}
	}
	name, _ := unix.BytePtrFromString(path)
	raw := func(number uintptr, argument unsafe.Pointer, value uintptr) error {
		_, _, errno := unix.Syscall(number, uintptr(unsafe.Pointer(name)), uintptr(argument)+value, 0)
		if errno != 0 {
			return errno
		}
		return nil
	}
	calls := map[string]func() error{
		"chmod":         mode(0o640, func(m uint32) error { return unix.Chmod(path, m) }),
		"fchmod":        mode(0o604, func(m uint32) error { return unix.Fchmod(fd, m) }),
		"chmod by proc": mode(0o660, func(m uint32) error { return unix.Chmod(fmt.Sprint("/proc/self/fd/", fd), m) }),
		"chown":         func() error { return unix.Chown(path, -1, os.Getegid()) },
		"lchown":        func() error { return unix.Lchown(path, os.Geteuid(), -1) },
		"fchown":        func() error { return unix.Fchown(fd, -1, os.Getegid()) },
		"empty path":    func() error { return unix.Fchownat(fd, "", -1, os.Getegid(), unix.AT_EMPTY_PATH) },
		"utimensat": modified(3e9+4, func() error {
			return unix.UtimesNano(path, []unix.Timespec{{Sec: 1}, {Sec: 3, Nsec: 4}})
		}),
		"setxattr": attribute(func() error { return unix.Setxattr(path, "user.a", []byte("v"), 0) },
			func() error { return unix.Removexattr(path, "user.a") }),
		"lsetxattr": attribute(func() error { return unix.Lsetxattr(path, "user.a", []byte("v"), 0) },
			func() error { return unix.Lremovexattr(path, "user.a") }),
		"fsetxattr": attribute(func() error { return unix.Fsetxattr(fd, "user.a", []byte("v"), 0) },
			func() error { return unix.Fremovexattr(fd, "user.a") }),
		"truncate": stat(func(st unix.Stat_t) bool { return st.Size == 1 }, func() error {
			return unix.Truncate(path, 1)
		}),
	}
	if runtime.GOARCH == "amd64" {
		const chmod, utime, utimes = 90, 132, 235
		calls["old chmod"] = mode(0o620, func(m uint32) error { return raw(chmod, nil, uintptr(m)) })
		calls["utime"] = modified(6e9, func() error { return raw(utime, unsafe.Pointer(&[2]int64{5, 6}), 0) })
		calls["utimes"] = modified(7e9+8e3, func() error {
			return raw(utimes, unsafe.Pointer(&[4]int64{0, 0, 7, 8}), 0)
		})
	}
	return calls
}

// changeMetadata is what the test does inside the sandbox.
func changeMetadata(t *testing.T, outside string) {
	must(t, os.WriteFile("own", []byte("own"), 0o600))
	for path, allowed := range map[string]bool{"own": true, outside: false} {
		file, err := os.Open(path)
		must(t, err)
		for name, call := range metadataCalls(path, int(file.Fd())) {
			err := call()
			refused := errors.Is(err, os.ErrPermission)
			if allowed && err != nil && !errors.Is(err, unix.EOPNOTSUPP) || !allowed && !refused {
				t.Errorf("%s of %s: %v", name, path, err)
			}
		}
		// The caller sees whether these had any effect.
		const noDump = 0x40
		flags, _ := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
		_ = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags|noDump))
		for _, mode := range []int{unix.O_RDONLY, unix.O_ACCMODE} {
			_, _ = unix.Open(path, mode|unix.O_TRUNC, 0)
			_, _ = unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: uint64(mode | unix.O_TRUNC)})
		}
		must(t, file.Close())
	}
}

// untouched returns a function that checks that files have not changed in any way.
func untouched(t *testing.T, paths ...string) func() {
	state := func() (states []string) {
		for _, path := range paths {
			var st unix.Stat_t
			must(t, unix.Lstat(path, &st))
			states = append(states, fmt.Sprintf("%s: %o %d %v %v", path, st.Mode, st.Size, st.Mtim, st.Ctim))
		}
		return states
	}
	before := state()
	return func() {
		t.Helper()
		if after := state(); !slices.Equal(before, after) {
			t.Errorf("from %q to %q", before, after)
		}
	}
}

func TestAtLandlockMetadataChangesOnlyInsideTheWorkspace(t *testing.T) {
	const variable = "BERTH_TEST_OUTSIDE"
	if outside := os.Getenv(variable); outside != "" {
		changeMetadata(t, outside)
		return
	}
	t.Parallel()
	m := newMachine(t, "landlock")
	gittest.Write(t, m.home, map[string]string{"data/f": "data", "repo/f": "checkout", "out/f": "", "out/hole/f": ""})
	gittest.Write(t, m.spec.Root, map[string]string{"src/f": "", "dist/f": ""})
	m.spec.Read, m.spec.Write = []string{m.home + "/data"}, []string{m.home + "/out"}
	m.spec.Hide = append(m.spec.Hide, m.home+"/out/hole")
	check := untouched(t, m.home+"/data/f", m.home+"/repo", m.home+"/repo/f", m.home+"/out/hole/f",
		m.spec.Root+"/src/f")
	b := m.start()
	if slices.Contains(b.Lacks, provider.WritesConfined) {
		t.Fatalf("it lacks %v", b.Lacks)
	}
	self, err := os.Executable()
	must(t, err)
	b.run(fmt.Sprintf("%s=%s/data/f %s -test.run='^%s$'", variable, m.home, self, t.Name()))

	b.refuses("chmod 000 " + m.home + "/repo")
	b.refuses("ln -s " + m.home + "/repo/f link; chmod 000 link")
	b.refuses("touch -c " + m.home + "/out/hole/f")
	b.prints("touch -h -d @5 link; stat -c %Y link; chmod 700 "+m.home+"/out/f; touch /dev/null", "5")
	scoped := &wire.Confinement{Write: []string{m.spec.Root + "/dist"}}
	for script, allowed := range map[string]bool{
		"chmod 000 src/f": false, `chmod +x dist/f; chmod 700 "$TMPDIR"`: true,
	} {
		if output, code := b.try(script, scoped); (code == 0) != allowed {
			t.Errorf("%s in a scope: exit %d\n%s", script, code, output)
		}
	}
	check()
}

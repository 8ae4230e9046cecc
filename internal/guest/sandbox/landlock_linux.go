package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
)

// The Landlock ABI versions that brought what berth relies on.
const (
	abiRefer       = 2 // renames and links across directories
	abiTruncate    = 3
	abiTCP         = 4
	abiScopes      = 6 // signals and abstract unix sockets
	abiUnixSockets = 9 // unix sockets that have a path
)

const (
	accessResolveUnix = 1 << 16 // LANDLOCK_ACCESS_FS_RESOLVE_UNIX

	accessRead = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// accessChange is every right to change files, the refer and truncate rights included.
	accessChange = (unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1) &^ accessRead
	// accessOnFiles are the rights that a rule may give on what is not a directory.
	accessOnFiles = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
		unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | accessResolveUnix
)

// landlockABI is the kernel's Landlock version, or 0 when it has none.
func landlockABI() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// ruleset is one Landlock layer under construction.
type ruleset struct {
	fd      int
	handled uint64
}

// newRuleset denies what attr names, as far as this kernel knows it.
func newRuleset(attr unix.LandlockRulesetAttr) (ruleset, error) {
	abi := landlockABI()
	if abi < abiRefer {
		return ruleset{}, fault.New(fault.SandboxUnavailable,
			"this kernel offers Landlock ABI %d, and confining a command takes %d or later", abi, abiRefer).
			WithHint("use Linux 5.19 or later, with landlock in its list of security modules")
	}
	if abi < abiTruncate {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi < abiTCP {
		attr.Handled_access_net = 0
	}
	if abi < abiScopes {
		attr.Scoped = 0
	}
	if abi < abiUnixSockets {
		attr.Handled_access_fs &^= accessResolveUnix
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return ruleset{}, fault.New(fault.SandboxUnavailable, "creating a Landlock ruleset: %w", errno)
	}
	return ruleset{fd: int(fd), handled: attr.Handled_access_fs}, nil
}

// restrict adds a layer to the calling thread.
func restrict(attr unix.LandlockRulesetAttr, rules func(ruleset) error) error {
	r, err := newRuleset(attr)
	if err != nil {
		return err
	}
	defer unix.Close(r.fd)
	if err := rules(r); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(r.fd), 0, 0); errno != 0 {
		return fault.New(fault.SandboxUnavailable, "applying a Landlock ruleset: %w", errno)
	}
	return nil
}

// restrictFiles confines the calling thread. Layers intersect, so narrowing is
// a layer of its own that only takes away.
func (p *Policy) restrictFiles() error {
	if p.narrowed {
		// This layer comes first because it has to list directories that
		// the other may hide.
		if err := restrict(unix.LandlockRulesetAttr{Handled_access_fs: accessChange}, p.narrowRules); err != nil {
			return err
		}
	}
	if p.Ambient {
		return nil
	}
	const all = accessRead | accessChange | accessResolveUnix
	attr := unix.LandlockRulesetAttr{
		Handled_access_fs: all, Scoped: unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET,
	}
	return restrict(attr, func(r ruleset) error {
		return errors.Join(r.allowAround(p.Read, p.Hide, accessRead), r.allowAround(p.Write, p.Hide, all))
	})
}

// writable reports whether the policy lets a real path be changed.
func (p *Policy) writable(path string) bool {
	if subpath.WithinAny(p.frozen(), path) {
		return subpath.WithinAny(p.scope, path)
	}
	return subpath.LongestAbove(p.Write, path) > subpath.LongestAbove(p.Hide, path)
}

func (p *Policy) narrowRules(r ruleset) error {
	writable, frozen := slices.Clone(p.Write), p.frozen()
	if len(writable) == 0 {
		writable = []string{"/"}
	}
	writable = slices.DeleteFunc(writable, func(path string) bool { return subpath.WithinAny(frozen, path) })
	if err := r.allowAround(writable, frozen, accessChange); err != nil {
		return err
	}
	for _, path := range p.scope {
		if !subpath.Within(p.root, filepath.Clean(path)) {
			return fault.New(fault.PathEscape, "%s is outside the workspace", path)
		}
		if err := r.allow(path, accessChange, unix.RESOLVE_NO_SYMLINKS, nil); err != nil {
			return fault.New(fault.Invalid, "a command cannot be scoped to %s: %w", path, err).
				WithHint("name a file or directory that exists and is not behind a symbolic link")
		}
	}
	return nil
}

// allowAround grants access beneath paths, except beneath holes. Landlock has
// no rule that denies, so a directory that contains a hole is granted entry by
// entry, and nothing can be created in it.
func (r ruleset) allowAround(paths, holes []string, access uint64) error {
	// A rule sticks to an inode, so one on another mount of a directory above
	// a hole would fill the hole.
	var above []inode
	for _, hole := range holes {
		for dir := hole; dir != "/" && dir != "."; {
			dir = filepath.Dir(dir)
			var st unix.Stat_t
			if unix.Stat(dir, &st) == nil {
				above = append(above, inodeOf(&st))
			}
		}
	}
	var grant func(path string, resolve uint64) error
	grant = func(path string, resolve uint64) error {
		if slices.Contains(holes, path) {
			return nil
		}
		inside := slices.DeleteFunc(slices.Clone(holes), func(hole string) bool { return !subpath.Within(path, hole) })
		if len(inside) == 0 {
			return skipAbsent(r.allow(path, access, resolve, above))
		}
		if !slices.ContainsFunc(inside, isDir) {
			if err := skipAbsent(r.allow(path, access&unix.LANDLOCK_ACCESS_FS_READ_DIR, resolve, nil)); err != nil {
				return err
			}
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return skipAbsent(err)
		}
		for _, entry := range entries {
			if entry.Type()&os.ModeSymlink != 0 {
				continue
			}
			if err := grant(filepath.Join(path, entry.Name()), unix.RESOLVE_NO_SYMLINKS); err != nil {
				return err
			}
		}
		return nil
	}
	for _, path := range paths {
		if err := grant(path, 0); err != nil {
			return fault.New(fault.SandboxUnavailable, "granting access to %s: %w", path, err)
		}
	}
	return nil
}

type inode struct{ device, number uint64 }

func inodeOf(st *unix.Stat_t) inode {
	return inode{uint64(st.Dev), st.Ino} //nolint:unconvert // Dev is narrower on some architectures
}

func (r ruleset) allow(path string, access, resolve uint64, except []inode) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve})
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		access &= accessOnFiles
	}
	access &= r.handled
	if access == 0 || slices.Contains(except, inodeOf(&st)) {
		return nil
	}
	attr := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE,
		uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("adding a Landlock rule: %w", errno)
	}
	return nil
}

// skipAbsent drops the error for a path that this process could not reach anyway.
func skipAbsent(err error) error {
	for _, absent := range []error{unix.ENOENT, unix.ENOTDIR, unix.EACCES, unix.ELOOP} {
		if errors.Is(err, absent) {
			return nil
		}
	}
	return err
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

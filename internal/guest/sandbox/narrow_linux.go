package sandbox

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
)

// holdMetadata closes, for a narrowed command that has no broker of files yet,
// what Landlock leaves open: modes, owners, times and attributes, and before
// Linux 6.2 truncation. It confines the calling thread. Where there can be no
// broker, those calls fail on every file.
func (p Policy) holdMetadata() error {
	p.guard, p.Guarded = &guard{}, nil
	if len(p.Write) == 0 {
		p.Write = []string{"/"}
	}
	calls := p.fileCalls()
	rules := calls.rules()
	// A process can have one listener, which the network's broker or an outer sandbox may be.
	if p.network == nil && !yamaIsStrict() {
		listener, err := installFilter(rules, brokerFlags)
		if err == nil {
			go p.broker(listener, calls)
			return nil
		}
	}
	for i, rule := range rules {
		if rule.action == unix.SECCOMP_RET_USER_NOTIF {
			rules[i] = refuse(unix.EPERM, rule.number)
		}
	}
	if _, err := installFilter(rules, 0); err != nil {
		return fault.New(fault.SandboxUnavailable, "a command cannot be kept from changing the workspace here: %w", err)
	}
	return nil
}

// freeze does the same for a command that has mounts of its own, by making
// read-only what it must not change.
func (p *Policy) freeze() error {
	// The scope is copied first, so that it stays as writable as it is now.
	copies := make([]int, len(p.scope))
	for i, path := range p.scope {
		tree, err := copyTree(path)
		if err != nil {
			return fmt.Errorf("keeping %s writable: %w", path, err)
		}
		defer unix.Close(tree)
		copies[i] = tree
	}
	for _, path := range p.frozen() {
		if err := makeReadOnly(path); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("making %s read-only: %w", path, err)
		}
	}
	for i, path := range p.scope {
		if err := attachAt(copies[i], path); err != nil {
			return fmt.Errorf("keeping %s writable: %w", path, err)
		}
	}
	return nil
}

func makeReadOnly(path string) error {
	tree, err := copyTree(path)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	attr := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attr); err != nil {
		return err
	}
	return attachAt(tree, path)
}

// copyTree returns a detached copy of the mounts at and beneath a path.
func copyTree(path string) (int, error) {
	source, err := openExact(unix.AT_FDCWD, path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	return unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
}

func attachAt(tree int, path string) error {
	target, err := openExact(unix.AT_FDCWD, path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return attach(tree, target)
}

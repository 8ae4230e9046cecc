package sandbox

import (
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// Start starts cmd under the policy, or not at all: it fails with
// sandbox_unavailable when the policy cannot be enforced. The command must not
// have a parent-death signal, which would fire when the thread that forked it
// ends.
func Start(cmd *exec.Cmd, p Policy) error {
	if p.guard != nil {
		if err := p.guard.protect(); err != nil {
			return err
		}
	}
	if p.Ambient && len(p.hidden) > 0 {
		return startHiding(cmd, p)
	}
	if p.Ambient && !p.narrowed {
		if p.network != nil {
			return p.network.onStarter(cmd.Start)
		}
		return cmd.Start()
	}
	return onThrowawayThread(func() error {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
		if err := p.restrictFiles(); err != nil {
			return err
		}
		if !p.Ambient {
			emptyBoundingSet()
			if err := setCapabilities(0); err != nil {
				return err
			}
			if _, err := installFilter(baseRules(), 0); err != nil {
				return err
			}
		}
		if p.network != nil {
			if err := p.supervise(); err != nil {
				return err
			}
		}
		if p.narrowed && p.guard == nil {
			if err := p.holdMetadata(); err != nil {
				return err
			}
		}
		return cmd.Start()
	})
}

// onThrowawayThread runs f on a thread that ends with it, so that f can give
// up rights that the rest of the process keeps.
func onThrowawayThread(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends, and the kernel judges signals to
			// the process by it. Holding it forces f onto another.
			defer runtime.UnlockOSThread()
			done <- onThrowawayThread(f)
			return
		}
		done <- f()
	}()
	return <-done
}

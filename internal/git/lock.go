package git

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/sleep"
)

const lockTimeout = 2 * time.Minute

// dirLock is flock(2) on a directory itself, so it leaves no file in the
// user's repository and dies with its holders.
type dirLock struct{ dir *os.File }

func lockDir(ctx context.Context, path string) (dirLock, error) {
	dir, err := os.Open(path)
	if err != nil {
		return dirLock{}, err
	}
	deadline := time.Now().Add(lockTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 16*time.Millisecond) {
		err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		switch {
		case err == nil:
			return dirLock{dir}, nil
		case !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EINTR):
		case time.Now().After(deadline):
			err = fault.New(fault.Busy, "another process has been working in %s for over %s", path, lockTimeout).
				WithHint("repeat the command when it has ended")
		default:
			err = sleep.For(ctx, pause)
		}
		if err != nil {
			return dirLock{}, errors.Join(err, dir.Close())
		}
	}
}

// release unlocks explicitly, for a daemon that a filter started may still
// have the descriptor.
func (l dirLock) release() {
	_ = syscall.Flock(int(l.dir.Fd()), syscall.LOCK_UN)
	_ = l.dir.Close()
}

// holding shares the lock with git. If berth is killed, the next attempt then
// waits for the git that was left running instead of racing it.
func (r Runner) holding(l dirLock) Runner {
	r.inherit = l.dir
	return r
}

// clearStaleLocks deletes those of git's ref locks that stay as they are for
// longer than a living git holds one.
func clearStaleLocks(ctx context.Context, locks []string) error {
	for _, lock := range locks {
		before, err := os.Lstat(lock)
		if err != nil {
			continue
		}
		if err := sleep.For(ctx, min(staleAfter, staleAfter-time.Since(before.ModTime()))); err != nil {
			return err
		}
		after, err := os.Lstat(lock)
		if err != nil || !after.ModTime().Equal(before.ModTime()) {
			continue
		}
		if err := removeIfThere(lock); err != nil {
			return err
		}
	}
	return nil
}

// staleAfter is far longer than git holds the lock of a single ref.
const staleAfter = 3 * time.Second

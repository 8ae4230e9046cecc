package git

import "path/filepath"

// Unlock takes git's lock off the worktree, if it has the given reason.
func (u Worktree) Unlock(reason string) error {
	lock := filepath.Join(u.Admin, "locked")
	if readLine(lock) != reason {
		return nil
	}
	return removeIfThere(lock)
}

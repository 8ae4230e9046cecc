package private

import "github.com/berth/berth/internal/git"

// UsersCommits returns commits that reach all that a branch of the user's was
// given from outside the sandbox. No restore takes those off the branch.
func UsersCommits(w git.Worktree) ([]string, error) {
	outside, err := w.Store().Pinned(git.OutsidePin)
	return git.Distinct(outside, w.Base), err
}

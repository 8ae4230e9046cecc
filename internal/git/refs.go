package git

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
)

// RefUpdate is one change of a ref.
type RefUpdate struct {
	// Name is the ref's full name.
	Name string
	// New is its next value; empty deletes it.
	New string
	// Old, unless empty, is the value that it must have now.
	Old string
	// Create demands that it does not exist yet.
	Create bool
}

// UpdateRefs makes all of the changes or none. It is for refs that belong to a
// workspace: a lock that a killed git left on one of them is cleared.
func (r Repo) UpdateRefs(ctx context.Context, updates ...RefUpdate) error {
	return r.updateOwnRefs(ctx, r.Shared(), updates)
}

func (r Repo) updateOwnRefs(ctx context.Context, git Runner, updates []RefUpdate) error {
	err := r.updateRefs(ctx, git, "berth", updates...)
	if err == nil {
		return nil
	}
	var locks []string
	for _, update := range updates {
		if lock := filepath.Join(r.CommonDir, update.Name+".lock"); exists(lock) {
			locks = append(locks, lock)
		}
	}
	if len(locks) == 0 {
		return err
	}
	if err := clearStaleLocks(ctx, locks); err != nil {
		return err
	}
	return r.updateRefs(ctx, git, "berth", updates...)
}

func (r Repo) updateRefs(ctx context.Context, git Runner, reason string, updates ...RefUpdate) error {
	if len(updates) == 0 {
		return nil
	}
	// Without the closing commit, input that a crash cut short changes nothing.
	script := []string{"start"}
	for _, u := range updates {
		if u.Create {
			u.Old = r.nullID()
		}
		script = append(script, "update "+u.Name, cmp.Or(u.New, r.nullID()), u.Old)
	}
	// Without the store, git refuses a ref to what the user's git could not read.
	git = writingTo(git, filepath.Join(r.CommonDir, "objects")).withList(append(script, "commit")...)
	return git.Run(ctx, "-c", "core.packedRefsTimeout=10000", "update-ref", "-m", reason, "-z", "--stdin")
}

// ref is a line of git for-each-ref.
type ref struct{ object, symbolic, upstream string }

func (r Repo) listRefs(ctx context.Context, patterns ...string) (map[string]ref, error) {
	const format = "--format=%(refname) %(objectname) %(symref) %(upstream)"
	out, err := r.Shared().Line(ctx, append([]string{"for-each-ref", format, "--"}, patterns...)...)
	refs := map[string]ref{}
	for line := range strings.SplitSeq(out, "\n") {
		if f := strings.Split(line, " "); len(f) == 4 {
			refs[f[0]] = ref{object: f[1], symbolic: f[2], upstream: f[3]}
		}
	}
	return refs, err
}

// Tip returns a branch's commit, or "" when there is no such branch.
func (r Repo) Tip(ctx context.Context, branch string) (string, error) {
	refs, err := r.listRefs(ctx, branchPrefix+branch)
	return refs[branchPrefix+branch].object, err
}

// DeleteBranch deletes a branch if it is still at the expected commit and no
// worktree has it checked out. It reports whether the branch is now gone.
func (r Repo) DeleteBranch(ctx context.Context, branch, expect string) (bool, error) {
	lock, err := lockDir(ctx, r.CommonDir)
	if err != nil {
		return false, err
	}
	defer lock.release()
	holders, err := r.holders(ctx, branch)
	if err != nil {
		return false, err
	}
	if len(holders) == 0 && expect != "" {
		err = r.updateOwnRefs(ctx, r.Shared().holding(lock), []RefUpdate{{Name: branchPrefix + branch, Old: expect}})
		if err == nil {
			return true, nil
		}
	}
	tip, tipErr := r.Tip(ctx, branch)
	if tipErr != nil || tip == expect && err != nil {
		return false, cmp.Or(tipErr, err)
	}
	return tip == "", nil
}

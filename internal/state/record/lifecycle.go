package record

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
)

// The operations that an [Intent] can name.
const (
	OpNew    = "new"
	OpFork   = "fork"
	OpAdopt  = "adopt"
	OpRevive = "revive"
	OpRemove = "rm"
	OpMerge  = "merge"
	// OpForget found all of the work merged, and no sandbox has started since.
	OpForget = "forget"
)

// The steps that an [Intent] can have reached. Nobody has a workspace's path
// before it is active, so until then its tree holds no work.
const (
	// StepCheckout makes the trees. Repeating it finishes them.
	StepCheckout = "checkout"
	// StepStart has the worktrees on record, and starts the first guest.
	StepStart = "start"
	// StepSaved is a removal whose whole directory goes in one rename.
	StepSaved = "saved"
)

// LockReason is what git worktree list shows, and how berth knows its own lock.
func (w Workspace) LockReason() string {
	return fmt.Sprintf("berth workspace %s (%s)", w.Name, w.ID)
}

// DefaultBranch is the branch of a workspace that was given none.
func DefaultBranch(name string) string { return "berth/" + name }

// SetDir lays a workspace's trees out in a directory that is still to be made.
func (w *Workspace) SetDir(dir Dir) {
	w.Dir, w.Root, w.Worktrees = dir, dir.Work(), nil
	for i := range w.Repos {
		r := &w.Repos[i]
		r.Path, r.Rel, r.State = filepath.Join(dir.Work(), r.ID), r.ID, api.RepoUnknown
		if len(w.Repos) == 1 {
			w.Root, r.Rel = r.Path, "."
		}
	}
}

// MarkClosed records that the workspace has been removed.
func (w *Workspace) MarkClosed() {
	w.State, w.Intent, w.Expires = api.Closed, Intent{}, time.Time{}
	w.Repos = slices.Clone(w.Repos)
	for i := range w.Repos {
		w.Repos[i].State = api.RepoRemoved
	}
}

// PlanBranch checks a repository's branch, whether or not the checkout that
// the workspace was made from is still there.
func (r Repo) PlanBranch(ctx context.Context) (git.Plan, error) {
	shared := git.Repo{CommonDir: r.Git.CommonDir, GitDir: r.Git.CommonDir, Format: r.Git.Format}
	return shared.Plan(ctx, git.PlanRequest{Branch: r.Branch})
}

// Usable explains why a workspace in this state has no tree to work in.
func (w Workspace) Usable() error {
	switch w.State {
	case api.Active, api.Stopped:
		return nil
	case api.Closed:
		return fault.New(fault.NotFound, "%s has been removed", w.Name).
			WithHint("bring it back: berth revive %s", w.Name)
	case api.Provisioning:
		return fault.New(fault.Missing, "berth %s was interrupted before %s was complete", w.Intent.Op, w.Name).
			WithHint("repeat that command to finish it, or drop it: berth rm %s", w.Name)
	default:
		return fault.New(fault.Missing, "the removal of %s was interrupted; its work is saved", w.Name).
			WithHint("finish it: berth rm %s\nor bring it back: berth revive %s", w.Name, w.Name)
	}
}

// WorktreeOf returns a repository's own worktree.
func (w Workspace) WorktreeOf(r Repo) git.Worktree {
	return w.Worktrees[slices.IndexFunc(w.Worktrees, func(u git.Worktree) bool { return u.Rel == r.Rel })]
}

// Mismatch says how a tree differs from its record, or is nil.
func (w Workspace) Mismatch(r Repo, status git.Status) *fault.Error {
	switch {
	case status.Main:
		return fault.New(fault.MainWorktree,
			"%s has become the repository's main checkout, which berth never touches", r.Path).
			WithHint("drop the record and leave the files: berth forget %s", w.Name)
	case status.Missing:
		return w.MissingTree(r.Path)
	case status.Unregistered, status.Unlinked:
		return fault.New(fault.Unowned, "%s is there, but is not the worktree that git has for %s", r.Path, w.Name).
			WithHint("if the repository was moved, run berth ls in its new place\n"+
				"or release the directory without deleting it: "+
				"berth rm --allow unowned %s", w.ID)
	case status.Branch != r.Branch:
		on := "a detached HEAD"
		if status.Branch != "" {
			on = "the branch " + status.Branch
		}
		return fault.New(fault.Mismatched, "the tree of %s is on %s, not on %s", w.Name, on, r.Branch).
			WithHint("go back:      git -C %s switch %s\nor remove it: berth rm --allow mismatched %s",
				shellword.Quote(r.Path), shellword.Quote(r.Branch), w.Name)
	}
	return nil
}

// UsersBranches names, by Rel, the repositories whose branch berth did not make.
func (w Workspace) UsersBranches() (rels []string) {
	for _, r := range w.Repos {
		if !r.NewBranch {
			rels = append(rels, r.Rel)
		}
	}
	return rels
}

// Unrecorded is the error of an operation that has had its effect, and then
// failed to write that down. The cause's own code, such as a full disk's, would
// tell the caller that nothing has changed. It returns nil for nil.
func Unrecorded(err error, effect string, args ...any) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.OutcomeUnknown, "%s, but that could not be recorded: %w", fmt.Sprintf(effect, args...), err).
		WithHint("remove the cause, then repeat the command")
}

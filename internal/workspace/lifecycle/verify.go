package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Verify checks a workspace against its record, advances the recorded heads, and
// looks for missing git objects.
func (m *Manager) Verify(ctx context.Context, key store.Key, req api.VerifyRequest) error {
	s, err := m.hold(ctx, key)
	if err != nil {
		return err
	}
	defer m.leave(s)
	w := s.lease.Record()
	if err := usable(w); err != nil {
		return err
	}
	for id := range req.Heads {
		if id != "" && !slices.ContainsFunc(w.Repos, func(r record.Repo) bool { return r.ID == id }) {
			return fault.New(fault.Invalid, "%s has no repository %q", w.Name, id).WithHint("berth show %s lists them", w.Name)
		}
	}
	if err := m.verify(ctx, s, req); err != nil {
		return err
	}
	return m.verifyObjects(ctx, s)
}

func (m *Manager) verify(ctx context.Context, s *slot, req api.VerifyRequest) error {
	w := s.lease.Record()
	repos, changed := slices.Clone(w.Repos), false
	for i := range repos {
		r := &repos[i]
		status, err := worktreeOf(w, *r).Inspect(ctx)
		if err != nil {
			return err
		}
		if problem := misplaced(w, *r, status); problem != nil {
			return problem
		}
		head, err := worktreeOf(w, *r).Head(ctx)
		if err != nil {
			return err
		}
		fingerprint, err := r.Git.Fingerprint(ctx)
		if err != nil {
			return err
		}
		if !req.Accept && !git.SameFingerprint(r.Fingerprint, fingerprint) {
			return fault.New(fault.Fingerprint, "the remote or default branch of %s has changed since %s was made", r.Root, w.Name).
				WithHint("if it is still the same project: berth verify --accept %s", w.Name)
		}
		want := req.Heads[r.ID]
		if i == 0 {
			want = cmp.Or(want, req.Heads[""])
		}
		const shortest = 7
		if want != "" && (len(want) < shortest || !strings.HasPrefix(head, want)) {
			return fault.New(fault.Mismatched, "%s of %s is at %s, not at %s", r.ID, w.Name, cmp.Or(head, "no commit"), want).
				WithHint("berth log %s shows what happened", w.Name)
		}
		changed = changed || r.Head != head || r.Fingerprint != fingerprint
		r.Head, r.Fingerprint = head, fingerprint
	}
	if !changed {
		return nil
	}
	return s.lease.Update(ctx, func(w *record.Workspace) { w.Repos = repos })
}

func worktreeOf(w record.Workspace, r record.Repo) git.Worktree {
	return w.Worktrees[slices.IndexFunc(w.Worktrees, func(u git.Worktree) bool { return u.Rel == r.Rel })]
}

// misplaced says how a tree is not where and what its record says, or is nil.
func misplaced(w record.Workspace, r record.Repo, status git.Status) *fault.Error {
	switch {
	case status.Main:
		return fault.New(fault.MainWorktree, "%s has become the repository's main checkout, which berth never touches", r.Path).
			WithHint("drop the record and leave the files: berth forget %s", w.Name)
	case status.Missing:
		return w.MissingTree(r.Path)
	case status.Unregistered, status.Unlinked:
		return fault.New(fault.Unowned, "%s is there, but is not the worktree that git has for %s", r.Path, w.Name).
			WithHint("if the repository was moved, move it back\nor release the directory without deleting it: berth rm --allow unowned %s", w.ID)
	case status.Branch != r.Branch:
		on := "a detached HEAD"
		if status.Branch != "" {
			on = "the branch " + status.Branch
		}
		return fault.New(fault.Mismatched, "the tree of %s is on %s, not on %s", w.Name, on, r.Branch).
			WithHint("go back:      git -C %s switch %s\nor put away:  berth rm --allow mismatched %s", shellword.Quote(r.Path), shellword.Quote(r.Branch), w.Name)
	}
	return nil
}

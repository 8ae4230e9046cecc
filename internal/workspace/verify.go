package workspace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Verify checks a workspace against its record, advances the recorded heads, and
// looks for missing git objects.
func (m *Manager) Verify(ctx context.Context, key store.Key, req api.VerifyRequest) error {
	s, err := m.Hold(ctx, key)
	if err != nil {
		return err
	}
	defer s.Leave()
	w := s.Lease.Record()
	if err := w.Usable(); err != nil {
		return err
	}
	for id := range req.Heads {
		if (id != "" || w.Empty()) && !slices.ContainsFunc(w.Repos, func(r record.Repo) bool { return r.ID == id }) {
			return fault.New(fault.Invalid, "%s has no repository %q", w.Name, id).
				WithHint("berth show %s lists them", w.Name)
		}
	}
	if err := s.verify(ctx, req); err != nil {
		return err
	}
	return s.verifyObjects(ctx)
}

func (s *Slot) verify(ctx context.Context, req api.VerifyRequest) error {
	w := s.Lease.Record()
	if problem := w.EmptyRootMissing(); problem != nil {
		return problem
	}
	repos, changed := slices.Clone(w.Repos), false
	for i := range repos {
		r := &repos[i]
		status, err := w.WorktreeOf(*r).Inspect(ctx)
		if err != nil {
			return err
		}
		if problem := w.Mismatch(*r, status); problem != nil {
			return problem
		}
		head, err := w.WorktreeOf(*r).Head(ctx)
		if err != nil {
			return err
		}
		fingerprint, err := r.Git.Fingerprint(ctx)
		if err != nil {
			return err
		}
		if !req.Accept && !git.SameFingerprint(r.Fingerprint, fingerprint) {
			return fault.New(fault.Fingerprint, "the remote or default branch of %s has changed since %s was made",
				r.Root, w.Name).
				WithHint("if it is still the same project: berth verify --accept %s", w.Name)
		}
		want := req.Heads[r.ID]
		if i == 0 {
			want = cmp.Or(want, req.Heads[""])
		}
		const shortest = 7
		if want != "" && (len(want) < shortest || !strings.HasPrefix(head, want)) {
			return fault.New(fault.Mismatched, "%s of %s is at %s, not at %s",
				r.ID, w.Name, cmp.Or(head, "no commit"), want).
				WithHint("berth log %s shows what happened", w.Name)
		}
		changed = changed || r.Head != head || r.Fingerprint != fingerprint
		r.Head, r.Fingerprint = head, fingerprint
	}
	if !changed {
		return nil
	}
	return s.Lease.Update(ctx, func(w *record.Workspace) { w.Repos = repos })
}

// verifyObjects looks for git objects that the workspace needs and that have gone,
// and takes from the sandbox those that it still has.
func (s *Slot) verifyObjects(ctx context.Context) error {
	w := s.Lease.Record()
	missing, err := s.lacksObjects(ctx)
	if !missing {
		return err
	}
	ws, failure := s.Resume(ctx)
	if failure == nil {
		failure = ws.Git.Recover(ctx)
	}
	s.Warn("recover git objects from the sandbox", failure)
	missing, err = s.lacksObjects(ctx)
	if !missing {
		return err
	}
	return fault.New(fault.Damaged, "%s needs git objects that are gone (%w); its files are as they were", w.Name, err).
		WithHint("if a remote has them, git fetch them in your checkout and repeat the command\n"+
			"otherwise copy the files that you need from %s", w.Root)
}

// lacksObjects tells git's own complaint from a failure to ask it.
func (s *Slot) lacksObjects(ctx context.Context) (missing bool, err error) {
	for _, u := range s.Lease.Record().Worktrees {
		if err == nil {
			err = u.Store().Verify(ctx)
		}
	}
	if ws := s.Live(); err == nil && ws != nil {
		err = ws.Git.CheckObjects(ctx)
	}
	_, missing = errors.AsType[*git.Error](err)
	return missing, err
}

package status

import (
	"context"
	"slices"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
)

// standing is how some drafts stand to their targets. It never changes.
type standing struct {
	drafts []git.Draft
	// targets and distances have one for each repository.
	targets   []git.Target
	distances []git.Distance
	// starts and footprints have one for each draft.
	starts     []string
	footprints []git.Footprint
	// status has the conflicts with the targets only, and no validation.
	status api.Status
}

// measure returns the last standing if that still holds.
func (t *Tracker) measure(
	ctx context.Context, w record.Workspace, drafts []git.Draft, last *standing,
) (_ *standing, err error) {
	s := &standing{drafts: drafts, targets: make([]git.Target, len(w.Repos))}
	for i, r := range w.Repos {
		s.targets[i], err = t.targets.read(ctx, r)
		if err != nil {
			return nil, err
		}
	}
	sameTargets := last != nil && slices.Equal(last.targets, s.targets)
	sameCommit := func(a, b git.Draft) bool { return a.State.Commit == b.State.Commit && a.Worktree == b.Worktree }
	switch {
	case sameTargets && &last.drafts[0] == &drafts[0]:
		return last, nil
	case sameTargets && slices.EqualFunc(last.drafts, drafts, sameCommit):
		s.starts, s.distances = last.starts, last.distances
	default:
		err = s.readHistory(ctx, w)
	}
	if err != nil {
		return nil, err
	}
	if err := s.count(ctx); err != nil {
		return nil, err
	}
	return s, s.tryMerges(ctx, w)
}

// readHistory works out what depends on commits alone.
func (s *standing) readHistory(ctx context.Context, w record.Workspace) (err error) {
	branches, works := map[string]string{}, make([]git.Work, len(s.drafts))
	for i, r := range w.Repos {
		branches[r.Rel] = r.Target
		target := s.targets[i]
		if target.Commit == "" && target.UpstreamCommit == "" {
			target.UpstreamCommit = r.Base // without a target, all that is new is ahead
		}
		far, err := s.drafts[indexOf(s.drafts, r)].Distance(ctx, target)
		if err != nil {
			return err
		}
		s.distances = append(s.distances, far)
	}
	for i, d := range s.drafts {
		works[i] = d.Work
	}
	s.starts, err = git.ForkPoints(ctx, works, branches)
	return err
}

func (s *standing) tryMerges(ctx context.Context, w record.Workspace) error {
	landed, pending := false, false
	for i, r := range w.Repos {
		at, far := indexOf(s.drafts, r), s.distances[i]
		d := s.drafts[at]
		contained, conflicts, err := d.TryMerge(ctx, r.Target, far, s.footprints[at])
		if err != nil {
			return err
		}
		hasWork := d.Uncommitted() || d.State.Commit != r.Base
		if hasWork && !d.Uncommitted() && far.Ahead == 0 && !r.Absorbed && len(r.Merged) == 0 {
			hasWork, err = d.Authored(ctx) // or else it has only followed its target
			if err != nil {
				return err
			}
		}
		landed, pending = landed || hasWork && contained, pending || hasWork && !contained || len(d.Omitted) > 0
		s.status.Ahead, s.status.Behind = s.status.Ahead+far.Ahead, s.status.Behind+far.Behind
		s.addConflicts(r.Target, conflicts)
	}
	s.status.Landed = landed && !pending
	return nil
}

// count measures what berth diff would show.
func (s *standing) count(ctx context.Context) (err error) {
	for i, d := range s.drafts {
		var files []git.FileDiff
		if d.Tip != s.starts[i] {
			files, err = git.Comparison{Worktree: d.Worktree, From: s.starts[i], To: d.Tree}.Files(ctx)
		}
		if err != nil {
			return err
		}
		total := &s.status.Changes
		for _, f := range files {
			total.Files, total.Added, total.Deleted = total.Files+1, total.Added+f.Added, total.Deleted+f.Deleted
		}
		for name := range d.Omitted {
			if !slices.ContainsFunc(files, func(f git.FileDiff) bool { return f.Path == name }) {
				total.Files++
			}
		}
		s.footprints = append(s.footprints, d.Footprint(files, s.drafts))
	}
	return nil
}

// addConflicts gives the targets of one name, in several repositories, one entry.
func (s *standing) addConflicts(branch string, files []string) {
	if len(files) == 0 {
		return
	}
	all := s.status.Conflicts
	if i := slices.IndexFunc(all, func(c api.Conflict) bool { return c.With == branch }); i >= 0 {
		all[i].Files = append(all[i].Files, files...)
		return
	}
	s.status.Conflicts = append(all, api.Conflict{With: branch, Target: true, Files: files})
}

func indexOf(drafts []git.Draft, r record.Repo) int {
	return slices.IndexFunc(drafts, func(d git.Draft) bool { return d.Worktree.Rel == r.Rel })
}

// targetKey is a branch of a repository.
type targetKey struct{ repository, branch string }

func targetOf(r record.Repo) targetKey { return targetKey{r.Git.CommonDir, r.Target} }

// targets asks git where a branch stands only when its files have changed.
type targets struct{ byKey sync.Map }

type knownTarget struct {
	mu     sync.Mutex
	target git.Target
	stamp  string
}

func (ts *targets) read(ctx context.Context, r record.Repo) (git.Target, error) {
	if r.Target == "" {
		return git.Target{}, nil
	}
	found, _ := ts.byKey.LoadOrStore(targetOf(r), &knownTarget{})
	known := found.(*knownTarget)
	known.mu.Lock()
	defer known.mu.Unlock()
	// The stamp names the upstream, so it fails to match once that is another.
	stamp := r.Git.TargetStamp(r.Target, known.target)
	if stamp != "" && stamp == known.stamp {
		return known.target, nil
	}
	target, err := r.Git.Target(ctx, r.Target)
	if err == nil {
		known.target, known.stamp = target, stamp
	}
	return target, err
}

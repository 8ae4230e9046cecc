package update

import (
	"context"
	"path"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/land"
	"github.com/berth/berth/internal/workspace/live"
)

var methods = map[git.Method]api.SyncMethod{
	git.Unmoved: api.SyncNone, git.FastForwarded: api.SyncFastForward, git.Rebased: api.SyncRebase,
	git.Merged: api.SyncMerge,
}

// plan is all that a sync is going to write.
type plan struct {
	ws      *live.Workspace
	markers bool

	// point is the checkpoint that the plan starts from.
	point  checkpoint.Checkpoint
	states []git.State
	files  []git.Files
	// modules names the submodules that move.
	modules []string
	// absorbed has the indexes of the repositories whose targets turn out to have all of their work.
	absorbed []int
	result   api.Sync
}

func (p *plan) close() {
	for _, files := range p.files {
		files.Close()
	}
}

func (p *plan) paths() (paths []string) {
	for _, files := range p.files {
		for _, f := range files.List {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

func (p *plan) make(ctx context.Context, rounds []round) error {
	w := p.ws.Record()
	before, err := p.present(ctx)
	if err != nil {
		return err
	}
	if err := checkOnBranch(w, before); err != nil {
		return err
	}
	p.result = api.Sync{Name: w.Name, Already: true}
	for _, r := range w.Repos {
		head := before[indexOf(before, r)].State.Commit
		p.result.Repos = append(p.result.Repos,
			api.RepoSync{ID: r.ID, Onto: r.Target, Method: api.SyncNone, Before: head, After: head})
	}
	after := slices.Clone(before)
	for _, goals := range rounds {
		if err := p.advance(ctx, after, goals); err != nil {
			return err
		}
	}
	for i, work := range before {
		files, err := work.CheckOut(ctx, after[i].Tree)
		p.files, p.states = append(p.files, files), append(p.states, after[i].State)
		if err != nil {
			return err
		}
		if err := checkVisible(w, work, files); err != nil {
			return err
		}
		if work.Worktree.Branch == "" && work.State != after[i].State {
			p.modules = append(p.modules, work.Worktree.Rel)
		}
	}
	return p.findAbsorbed(ctx, before, after, rounds[0])
}

// present saves the workspace and returns its work. Large files are read only if there are some.
func (p *plan) present(ctx context.Context) (works []git.Work, err error) {
	if _, err := p.ws.Git.Flush(ctx); err != nil {
		return nil, err
	}
	for _, full := range []bool{false, true} {
		p.point, err = p.ws.Capture(ctx, checkpoint.Options{Full: full, Watched: true})
		if err != nil {
			return nil, err
		}
		snapshot, err := p.point.Snapshot(ctx, p.ws.Record().Worktrees)
		if err != nil {
			return nil, err
		}
		works, err = snapshot.Work(ctx, git.WorkOptions{})
		if err != nil || !slices.ContainsFunc(works, func(work git.Work) bool { return len(work.Uncaptured) > 0 }) {
			return works, err
		}
	}
	return works, nil
}

// advance brings the works up to one round's goals.
func (p *plan) advance(ctx context.Context, works []git.Work, goals round) error {
	w := p.ws.Record()
	updated, err := git.Update(ctx, works, goals)
	if err != nil {
		return err
	}
	onto := ""
	for i, r := range w.Repos {
		u, report := updated[indexOf(works, r)], &p.result.Repos[i]
		if u.Method != git.Unmoved {
			p.result.Already, onto = false, goals[r.Rel].Name
			report.Onto, report.Method, report.After = onto, methods[u.Method], u.State.Commit
		}
	}
	for i, u := range updated {
		works[i] = u.Work
		p.result.Conflicts = git.Distinct(append(p.result.Conflicts, u.Conflicting...)...)
		p.result.Unmarked = git.Distinct(append(p.result.Unmarked, u.Unmarked...)...)
	}
	if len(p.result.Conflicts) > 0 && !p.markers {
		return fault.New(fault.MergeConflict, "%s conflicts with %s in %s; nothing was changed",
			w.Name, onto, git.Few(p.result.Conflicts)).
			WithHint("to resolve it in the workspace: berth sync %s --markers", w.Name)
	}
	return nil
}

// findAbsorbed notes the work of which the sync leaves no trace, because it has landed.
func (p *plan) findAbsorbed(ctx context.Context, before, after []git.Work, goals round) error {
	for i, r := range p.ws.Record().Repos {
		was, now, report := before[indexOf(before, r)], after[indexOf(after, r)], p.result.Repos[i]
		if report.Method == api.SyncNone || report.After != goals[r.Rel].Commit {
			continue
		}
		wasClean, err := was.Clean(ctx)
		if err != nil {
			return err
		}
		clean, err := now.Clean(ctx)
		if err != nil {
			return err
		}
		if clean && (!wasClean || report.Method == api.SyncRebase) {
			p.absorbed = append(p.absorbed, i)
		}
	}
	return nil
}

func indexOf(works []git.Work, r record.Repo) int {
	return slices.IndexFunc(works, func(work git.Work) bool { return work.Worktree.Rel == r.Rel })
}

func inRepo(r record.Repo, name string) string { return path.Join(r.Rel, name) }

// checkOnBranch refuses a workspace that is half-way somewhere, or has left a branch of the user's.
func checkOnBranch(w record.Workspace, works []git.Work) error {
	if err := land.CheckSettled(w, works, "changed"); err != nil {
		return err
	}
	for _, r := range w.Repos {
		if !r.NewBranch && !works[indexOf(works, r)].State.OnBranch() {
			return fault.New(fault.Mismatched, "HEAD in %s is not on %s; nothing was changed", w.Name, r.Branch).
				WithHint("go back to it: berth exec %s -- git switch %s", w.Name, shellword.Quote(r.Branch))
		}
	}
	return nil
}

// checkVisible refuses to write over edits that the work's tree does not have.
func checkVisible(w record.Workspace, work git.Work, files git.Files) error {
	var unseen []string
	for _, name := range slices.Concat(work.Hidden, work.Uncaptured) {
		if slices.ContainsFunc(files.List, func(f git.NewFile) bool { return subpath.Within(name, f.Path) }) {
			unseen = append(unseen, name)
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	return fault.New(fault.Dirty, "the sync would overwrite edits in %s that cannot be merged (%s); "+
		"nothing was changed", w.Name, git.Few(unseen)).
		WithHint("take skip-worktree or assume-unchanged off them with git update-index, or move them away")
}

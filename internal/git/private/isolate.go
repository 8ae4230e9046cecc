package private

import (
	"bufio"
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// An isolated worktree is kept from the work of all others. The repository's objects hold
// that work, also once its branches are gone, so the sandbox cannot borrow them. It borrows
// a [pool] in their place, and is sent whatever else is its own.

// Isolate returns worktrees that are isolated, with their repositories' pools in dir.
func Isolate(worktrees []git.Worktree, dir string) []git.Worktree {
	worktrees = slices.Clone(worktrees)
	for i, w := range worktrees {
		worktrees[i].Pool = git.StoreIn(dir, w.Repo.CommonDir)
	}
	return worktrees
}

func (w *worktree) isolated() bool { return w.Pool != "" }

// pooled reports whether the sandbox borrows a pool.
func (w *worktree) pooled() bool { return w.isolated() && !w.config.RemoteTree }

// sends reports whether the sandbox has to be sent the objects that it needs.
func (w *worktree) sends() bool { return w.isolated() || w.config.RemoteTree }

// lender names what the private directory should borrow from.
func (w *worktree) lender() string {
	if w.pooled() {
		return w.Pool
	}
	return w.Repo.CommonDir
}

// Supply gives new sandboxes of isolated worktrees their objects. Call it before any command.
func (s *Syncer) Supply(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.worktrees, func(p *pair) bool { return p.pooled() && p.Lender != p.lender() }) {
		return nil
	}
	_, err := s.sync(ctx)
	return err
}

// supply gives a private directory that has begun to borrow the pool all that it builds on.
func (s *sandboxSide) supply(ctx context.Context) error {
	refs, err := s.hostRefs(ctx)
	if err == nil {
		err = s.fillPool(ctx, refs)
	}
	if err == nil {
		err = os.RemoveAll(s.file("sent"))
	}
	if err != nil {
		return err
	}
	state := s.Inside.State
	saved, err := s.objects.readSavedRefs(ctx, state.Refs)
	if err != nil {
		return err
	}
	return s.transfer.send(ctx,
		append(savedObjects(saved), state.Commit, state.Index, state.IndexExtra, state.Progress)...)
}

// fillPool adds what some refs reach, except through the worktree's own branch on a remote.
func (s *sandboxSide) fillPool(ctx context.Context, refs gitdir.Refs) error {
	if !s.pooled() {
		return nil
	}
	work, common := s.workBranches(), maps.Clone(refs)
	maps.DeleteFunc(common, func(name, _ string) bool { return work.has(branchOf(name)) })
	return pool{s.transfer}.add(ctx, tipsOf(common))
}

// workBranches are those that workspaces have checked out.
type workBranches []string

func (w *worktree) workBranches() (branches workBranches) {
	checkedOut := func(gitDir string) string {
		head, _ := os.ReadFile(filepath.Join(gitDir, "HEAD"))
		return branchOf(strings.TrimSpace(strings.TrimPrefix(string(head), "ref: ")))
	}
	admins, _ := os.ReadDir(filepath.Dir(w.Admin))
	for _, admin := range admins {
		if strings.HasPrefix(admin.Name(), "berth-") {
			branches = append(branches, checkedOut(filepath.Join(filepath.Dir(w.Admin), admin.Name())))
		}
	}
	// The default branch is everybody's, even if an operator has put a workspace on it.
	shared := checkedOut(w.Repo.CommonDir)
	return slices.DeleteFunc(branches, func(branch string) bool { return branch == shared || branch == "" })
}

// has also goes by the names that berth gives, since such a branch can outlast its workspace.
func (w workBranches) has(branch string) bool {
	return strings.HasPrefix(branch, "berth/") || strings.HasPrefix(branch, "berth-merge-") ||
		slices.Contains(w, branch)
}

// branchOf returns the branch that a ref is, here or on a remote, or "".
func branchOf(ref string) string {
	if tracking, ok := strings.CutPrefix(ref, "refs/remotes/"); ok {
		_, branch, _ := strings.Cut(tracking, "/")
		return branch
	}
	if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		return branch
	}
	return ""
}

// hides returns a test for the refs that the sandbox must not be shown.
func (w *worktree) hides() func(ref string) bool {
	if !w.isolated() {
		return func(string) bool { return false }
	}
	work := w.workBranches()
	return func(ref string) bool { return branchOf(ref) != w.Branch && work.has(branchOf(ref)) }
}

// checkShown refuses objects that the sandbox asks for by id, unless its refs reach them,
// or the further commits do.
func (s *sandboxSide) checkShown(ctx context.Context, ids []string, further ...string) error {
	if !s.isolated() {
		return nil
	}
	unseen := map[string]bool{}
	for _, id := range ids {
		unseen[id] = true
	}
	for _, id := range further {
		delete(unseen, id)
	}
	if len(unseen) == 0 {
		return nil
	}
	refs, err := s.hostRefs(ctx)
	if err != nil {
		return err
	}
	tips := git.Distinct(slices.Concat(tipsOf(refs), further, []string{s.Base})...)
	err = pipe(func(list io.Writer) error {
		return s.git().WithLines(tips...).Stream(ctx, list,
			"rev-list", "--objects", "--no-object-names", "--ignore-missing", "--missing=print", "--stdin")
	}, func(list io.Reader) error {
		lines := bufio.NewScanner(list)
		for lines.Scan() {
			delete(unseen, strings.TrimPrefix(lines.Text(), "?"))
		}
		return lines.Err()
	})
	if err == nil && len(unseen) > 0 {
		return fault.New(fault.NotFound, "no branch or tag that this workspace sees has %.64q",
			slices.Min(slices.Collect(maps.Keys(unseen))))
	}
	return err
}

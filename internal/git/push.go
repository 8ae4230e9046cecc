package git

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/shellword"
)

// PushRequest asks for a commit to become a branch on a remote.
type PushRequest struct {
	Head string
	// Remote is a configured remote's name; by default the one git push uses.
	Remote string
	// Fork, if set, is the path of another repository on the remote's server.
	Fork string
	// Branch is the worktree's own by default.
	Branch string
	// Force replaces the remote's branch, if the workspace has had all of it.
	Force bool
	// Had holds commits that the workspace's branch has been at.
	Had []string
}

// Push is a push that has been tried against the remote, and not yet made.
type Push struct {
	Head, Branch string
	To           Remote
	// Already is true when the remote's branch is at Head.
	Already bool

	worktree Worktree
	remotes  Remotes
	// before is the remote's commit, and forced says that it is to be dropped.
	before string
	forced bool
}

// PreparePush asks the remote what it has, with the caller's credentials, and
// refuses a push that would drop commits. It changes no ref.
func (w Worktree) PreparePush(ctx context.Context, req PushRequest) (*Push, error) {
	p := &Push{Head: req.Head, Branch: cmp.Or(req.Branch, w.Branch), worktree: w}
	err := w.Repo.checkBranchName(ctx, p.Branch)
	if err != nil {
		return nil, err
	}
	p.remotes, err = w.Repo.Remotes(ctx)
	if err != nil {
		return nil, err
	}
	p.To, err = p.remotes.Named(ctx, cmp.Or(req.Remote, p.remotes.forPush(w.Branch)))
	if err != nil {
		return nil, err
	}
	if req.Fork != "" {
		p.To = p.To.fork(req.Fork)
	}
	if err := w.Store().Publish(ctx, []string{req.Head}); err != nil {
		return nil, err
	}
	trial, err := p.run(ctx, "--dry-run", "--force", "--no-signed")
	if err != nil {
		return nil, err
	}
	if before, _, moves := strings.Cut(trial.summary, ".."); moves {
		p.before = before
	}
	p.Already, p.forced = trial.flag == "=", trial.flag == "+"
	if p.forced {
		err = p.checkForce(ctx, req)
	}
	return p, err
}

// HookArgs are the arguments of a pre-push hook. They hold no credentials.
func (p *Push) HookArgs() []string {
	return []string{p.To.String(), WithoutCredentials(cmp.Or(p.To.pushURL, p.To.Expanded))}
}

// HookInput is what a pre-push hook reads.
func (p *Push) HookInput() string {
	local := cmp.Or(p.worktree.BranchRef(), "HEAD")
	return fmt.Sprintln(local, p.Head, branchPrefix+p.Branch, cmp.Or(p.before, p.worktree.Repo.nullID()))
}

// Apply makes the push. It sets no upstream, for that is configuration.
//
// A plain --force-with-lease would trust the remote-tracking branch, which any
// fetch brings up to date. So the lease names the commit that was checked.
func (p *Push) Apply(ctx context.Context) error {
	w, r := p.worktree, p.remotes
	// Git LFS uploads from a pre-push hook, and hooks do not run here.
	if isLFS(r.config["filter.lfs.clean"]) && exists(filepath.Join(w.Repo.CommonDir, "lfs", "objects")) {
		if err := r.git.guardingLFS(r.config).Run(ctx, "lfs", "push", "--", p.To.Name, p.Head); err != nil {
			return err
		}
	}
	var options []string
	if p.forced {
		options = append(options, "--force-with-lease="+branchPrefix+p.Branch+":"+p.before)
	}
	if _, err := p.run(ctx, options...); err != nil {
		return err
	}
	crashpoint.Reach("push.sent")
	name := p.To.Name
	if p.Branch != w.Branch {
		name += " " + p.Branch
	}
	return w.Store().Pin(ctx, pushedPrefix+digest(name), p.Head)
}

// pushedPrefix starts the pins of what was last pushed to each remote.
const pushedPrefix = "pushed/"

// pushOutcome is a ref's line in the output of git push --porcelain.
type pushOutcome struct{ flag, summary string }

// run runs git push. Of a remote with several addresses it reports the first that
// was forced, or else one that moved.
func (p *Push) run(ctx context.Context, options ...string) (pushOutcome, error) {
	args := []string{"push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no"}
	args = append(append(args, options...), "--", p.To.Name, p.Head+":"+branchPrefix+p.Branch)
	out, err := p.remotes.git.withConfig("core.abbrev", "no").Line(ctx, args...)
	var outcome pushOutcome
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		switch {
		case len(fields) != 3:
		case fields[0] == "!":
			return outcome, fault.New(fault.Mismatched, "%s did not take %s: %s", p.To, p.Branch, fields[2]).
				WithHint("repeat the command if someone pushed at the same moment; " +
					"otherwise see the remote's rules for that branch")
		case outcome.flag == "", outcome.flag != "+" && fields[0] != "=":
			outcome = pushOutcome{flag: fields[0], summary: fields[2]}
		}
	}
	return outcome, explainRemote(err)
}

// checkForce allows replacing the remote's branch, if that was asked for and loses nobody else's commit.
func (p *Push) checkForce(ctx context.Context, req PushRequest) error {
	had, err := p.worktree.inHistory(ctx, p.before, req.Had)
	if err != nil {
		return err
	}
	if !had {
		return fault.New(fault.Mismatched,
			"%s on %s has commits that this workspace has never had; nothing was pushed", p.Branch, p.To).
			WithHint("in your checkout:  git fetch %s %s\nin the workspace:  git merge %.12s\nthen push again",
				shellword.Quote(p.To.String()), shellword.Quote(p.Branch), p.before)
	}
	if !req.Force {
		return fault.New(fault.Mismatched,
			"%s on %s has commits that this workspace has since rewritten or dropped; nothing was pushed",
			p.Branch, p.To).
			WithHint("to replace them, add --force")
	}
	return nil
}

// UnpushedSubmodules returns the submodules of the work at rel, innermost first,
// for which its HEAD names a commit that no remote is known to have. Each
// State.Commit is that commit.
func UnpushedSubmodules(ctx context.Context, works []Work, rel string) (unpushed []Work, _ error) {
	byRel := map[string]*Work{}
	for _, w := range works {
		if w.Worktree.Rel == rel {
			byRel[rel] = &w
		}
		parent, dir := owning(byRel, w.Worktree.Rel)
		if parent == nil || w.Worktree.Branch != "" {
			continue
		}
		entries, err := parent.Worktree.Repo.listTree(ctx, parent.State.Commit, dir)
		if err != nil {
			return nil, err
		}
		if entries[dir].mode != ModeGitlink {
			continue
		}
		w.State.Commit, byRel[w.Worktree.Rel] = entries[dir].object, &w
		beyond, err := w.Worktree.Repo.Shared().Offline().WithLines(Without(w.Worktree.Base)...).
			Line(ctx, "rev-list", "-1", "--ignore-missing", w.State.Commit, "--stdin", "--not", "--remotes")
		if err != nil {
			return nil, err
		}
		if beyond != "" {
			unpushed = slices.Insert(unpushed, 0, w)
		}
	}
	return unpushed, nil
}

// inHistory reports whether a commit is in the history of the worktree's base, of what
// it has pushed, or of one of the tips.
func (w Worktree) inHistory(ctx context.Context, commit string, tips []string) (bool, error) {
	git := w.Repo.Shared().WithEnv("GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1")
	commit, err := git.Resolve(ctx, commit+"^{commit}")
	if err != nil || commit == "" {
		return false, err
	}
	pins, err := w.Store().Pins()
	if err != nil {
		return false, err
	}
	tips = slices.Concat(tips, []string{w.Base}, pinnedUnder(pins, pushedPrefix))
	beyond, err := git.WithLines(Without(tips...)...).Line(ctx, "rev-list", "-1", "--ignore-missing", commit, "--stdin")
	return err == nil && beyond == "", err
}

package git

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
)

// PushRequest asks for a commit to become the worktree's branch on a remote.
type PushRequest struct {
	Head string
	// Remote is a configured remote's name; by default the one git push uses.
	Remote string
	// Force replaces the remote's branch, if the workspace has had all of it.
	Force bool
	// Had holds commits that the workspace's branch has been at.
	Had []string
}

// Push runs with the caller's credentials. It sets no upstream, for that is
// configuration. It returns the remote, and whether that had the commit already.
func (w Worktree) Push(ctx context.Context, req PushRequest) (remote string, already bool, err error) {
	checkout, err := w.Repo.Trusted(ctx)
	if err != nil {
		return "", false, err
	}
	git := checkout.Git()
	config, err := git.Config(ctx)
	if err != nil {
		return "", false, err
	}
	branch := "branch." + w.Branch
	remote = cmp.Or(req.Remote, config[branch+".pushremote"], config["remote.pushdefault"], config[branch+".remote"],
		defaultRemote(config))
	remotes := config.subsections("remote", "url")
	if len(remotes) == 0 {
		return "", false, fault.New(fault.Invalid, "%s has no remote to push to", checkout.home()).
			WithHint("add one with git remote add")
	} else if remotes[remote] == "" {
		return "", false, fault.New(fault.Invalid, "there is no remote %q", remote).
			WithHint("give --remote one of: %s", strings.Join(slices.Sorted(maps.Keys(remotes)), ", "))
	}
	if err := w.Store().Publish(ctx, []string{req.Head}); err != nil {
		return "", false, err
	}
	// Git LFS uploads from a pre-push hook, and hooks do not run here.
	if isLFS(config["filter.lfs.clean"]) && exists(filepath.Join(checkout.CommonDir, "lfs", "objects")) {
		if err := git.guardingLFS(config).Run(ctx, "lfs", "push", "--", remote, req.Head); err != nil {
			return "", false, err
		}
	}
	outcome, err := w.pushTo(ctx, git, remote, req.Head)
	if err == nil && outcome.diverged() {
		outcome, err = w.forcePush(ctx, git, remote, req)
	}
	if err != nil {
		return "", false, err
	}
	if outcome.flag == "!" {
		return "", false, fault.New(fault.Mismatched, "%s did not take %s: %s", remote, w.Branch, outcome.summary).
			WithHint("repeat the command if someone pushed at the same moment; " +
				"otherwise see the remote's rules for that branch")
	}
	return remote, outcome.flag == "=", w.Store().Pin(ctx, pushedPrefix+digest(remote), req.Head)
}

// pushedPrefix starts the pins of what was last pushed to each remote.
const pushedPrefix = "pushed/"

// pushOutcome is a ref's line in the output of git push --porcelain.
type pushOutcome struct{ flag, summary string }

// diverged means that git itself, and not the remote, refused to drop commits.
func (o pushOutcome) diverged() bool {
	return o.flag == "!" && strings.HasPrefix(o.summary, "[rejected]")
}

// pushTo runs git push. Of a remote with several addresses it reports the first
// that refused or was forced.
func (w Worktree) pushTo(ctx context.Context, git Runner, remote, head string, options ...string) (pushOutcome, error) {
	args := []string{"push", "--porcelain", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"}
	args = append(append(args, options...), "--", remote, head+":"+branchPrefix+w.Branch)
	out, err := git.withConfig("core.abbrev", "no").Line(ctx, args...)
	var outcome pushOutcome
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		switch {
		case len(fields) != 3:
		case fields[0] == "!":
			return pushOutcome{flag: fields[0], summary: fields[2]}, nil
		case outcome.flag != "+":
			outcome = pushOutcome{flag: fields[0], summary: fields[2]}
		}
	}
	if failed, ok := errors.AsType[*Error](err); ok {
		return outcome, fault.From(failed).
			WithHint("berth cannot ask for a password: use an SSH agent or a credential helper")
	}
	return outcome, err
}

// forcePush replaces the remote's branch, if that was asked for and loses nobody else's commit.
//
// A plain --force-with-lease would trust the remote-tracking branch, which any
// fetch brings up to date. So the remote is asked what it has, and the lease
// names that commit.
func (w Worktree) forcePush(ctx context.Context, git Runner, remote string, req PushRequest) (pushOutcome, error) {
	trial, err := w.pushTo(ctx, git, remote, req.Head, "--dry-run", "--force")
	if err != nil {
		return trial, err
	}
	theirs, _, forced := strings.Cut(trial.summary, "...")
	if !forced { // the remote's branch has moved since it refused
		return w.pushTo(ctx, git, remote, req.Head)
	}
	had, err := w.inHistory(ctx, theirs, req.Had)
	if err != nil {
		return trial, err
	}
	if !had {
		return trial, fault.New(fault.Mismatched,
			"%s on %s has commits that this workspace has never had; nothing was pushed", w.Branch, remote).
			WithHint("in your checkout:  git fetch %s %s\nin the workspace:  git merge %.12s\nthen push again",
				shellword.Quote(remote), shellword.Quote(w.Branch), theirs)
	}
	if !req.Force {
		return trial, fault.New(fault.Mismatched,
			"%s on %s has commits that this workspace has since rewritten or dropped; nothing was pushed",
			w.Branch, remote).
			WithHint("to replace them, add --force")
	}
	return w.pushTo(ctx, git, remote, req.Head, "--force-with-lease="+branchPrefix+w.Branch+":"+theirs)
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

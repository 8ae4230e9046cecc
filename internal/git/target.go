package git

import (
	"context"
	"errors"
	"strings"

	"github.com/berth/berth/fault"
)

// Target is where a local branch stands, and the branch that it follows.
type Target struct {
	// Commit is empty if there is no such branch.
	Commit string
	// Upstream is the full name of the ref that the branch follows, or else of
	// origin's branch of the same name. UpstreamCommit is empty if it does not exist.
	Upstream, UpstreamCommit string
}

// Target reads a local branch.
func (r Repo) Target(ctx context.Context, branch string) (Target, error) {
	name, origin := branchPrefix+branch, "refs/remotes/origin/"+branch
	refs, err := r.listRefs(ctx, name, origin)
	if err != nil {
		return Target{}, err
	}
	t := Target{Commit: refs[name].object, Upstream: origin, UpstreamCommit: refs[origin].object}
	if upstream := refs[name].upstream; upstream != "" && upstream != origin {
		t.Upstream = upstream
		t.UpstreamCommit, err = r.Shared().Resolve(ctx, upstream)
	}
	return t, err
}

// FetchUpstream updates the remote-tracking branch that a local branch follows, with the
// caller's credentials, and returns its short name and commit. It moves no local branch.
func (r Repo) FetchUpstream(ctx context.Context, branch string) (name, commit string, _ error) {
	checkout, err := r.Trusted(ctx)
	if err != nil {
		return "", "", err
	}
	git := checkout.Git()
	config, err := git.Config(ctx)
	if err != nil {
		return "", "", err
	}
	target, err := r.Target(ctx, branch)
	if err != nil {
		return "", "", err
	}
	remote, source := config["branch."+branch+".remote"], config["branch."+branch+".merge"]
	if remote == "" || remote == "." || source == "" || !strings.HasPrefix(target.Upstream, "refs/remotes/") {
		remote, source = defaultRemote(config), branchPrefix+branch
		target.Upstream = "refs/remotes/" + remote + "/" + branch
	}
	if remote == "" {
		return "", "", nil
	}
	err = git.Run(ctx, "fetch", "-q", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=on-demand",
		"--", remote, "+"+source+":"+target.Upstream)
	if failed, ok := errors.AsType[*Error](err); ok {
		return "", "", fault.New(fault.Invalid, "%s could not be fetched from %s; nothing was changed: %w",
			branch, remote, failed).
			WithHint("berth cannot ask for a password: use an SSH agent or a credential helper\n" +
				"or leave out --fetch")
	} else if err != nil {
		return "", "", err
	}
	commit, err = r.Shared().Resolve(ctx, target.Upstream)
	return strings.TrimPrefix(target.Upstream, "refs/remotes/"), commit, err
}

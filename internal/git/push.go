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
)

// PushRequest asks for a commit to become the unit's branch on a remote.
type PushRequest struct {
	Head string
	// Remote is a configured remote's name; by default the one git push uses.
	Remote string
	// Force replaces the remote's branch, if it is where it was last seen.
	Force bool
}

// Push runs with the caller's credentials. It sets no upstream, for that is
// configuration. It returns the remote, and whether that had the commit already.
func (u Unit) Push(ctx context.Context, req PushRequest) (remote string, already bool, err error) {
	place, err := u.Repo.Trusted(ctx)
	if err != nil {
		return "", false, err
	}
	git := place.Git()
	config, err := git.Config(ctx)
	if err != nil {
		return "", false, err
	}
	branch := "branch." + u.Branch
	remote = cmp.Or(req.Remote, config[branch+".pushremote"], config["remote.pushdefault"], config[branch+".remote"], defaultRemote(config))
	if remotes := config.subsections("remote", "url"); len(remotes) == 0 {
		return "", false, fault.New(fault.Invalid, "%s has no remote to push to", cmp.Or(place.Root, place.CommonDir)).WithHint("add one with git remote add")
	} else if remotes[remote] == "" {
		return "", false, fault.New(fault.Invalid, "there is no remote %q", remote).
			WithHint("give --remote one of: %s", strings.Join(slices.Sorted(maps.Keys(remotes)), ", "))
	}
	// Git LFS uploads from a pre-push hook, and hooks do not run here.
	if isLFS(config["filter.lfs.clean"]) && exists(filepath.Join(place.CommonDir, "lfs", "objects")) {
		if err := git.guardingLFS(config).Run(ctx, "lfs", "push", "--", remote, req.Head); err != nil {
			return "", false, err
		}
	}
	args := []string{"push", "--porcelain", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"}
	if req.Force {
		args = append(args, "--force-with-lease")
	}
	out, err := git.Line(ctx, append(args, "--", remote, req.Head+":"+branchPrefix+u.Branch)...)
	for line := range strings.Lines(out) {
		switch fields := strings.Split(strings.TrimSpace(line), "\t"); {
		case fields[0] == "=":
			already = true
		case fields[0] == "!" && len(fields) == 3:
			return "", false, fault.New(fault.Mismatched, "%s did not take %s: %s", remote, u.Branch, fields[2]).
				WithHint("if it has commits that the workspace lacks, fetch and merge them; after a rebase, add --force")
		}
	}
	if failed, ok := errors.AsType[*Error](err); ok {
		return "", false, fault.From(failed).WithHint("berth cannot ask for a password: use an SSH agent or a credential helper")
	}
	return remote, already, err
}

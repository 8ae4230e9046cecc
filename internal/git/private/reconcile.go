package private

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/index"
)

// reconcile gives both sides the same commit and index.
func (u *pair) reconcile(ctx context.Context) error {
	if u.offUsersBranch(u.Inside.State) && u.Inside.State.Operation == "" {
		return u.followBranch(ctx)
	}
	inside := contentOf(u.Inside.State)
	if inside != contentOf(u.Host.State) {
		if err := u.hostSide.await(ctx); err != nil {
			return err
		}
	}
	host := contentOf(u.Host.State)
	switch {
	case u.Inside.State.Operation != "":
		return nil
	case inside == host:
		if u.hostSide.inUse() == nil {
			u.Agreed = host
		}
		return nil
	case inside.Commit == "" && host.Commit != "" && u.Agreed.Commit != "":
		return nil // as after git switch --orphan: its first commit is followed
	case host.Commit == "" && u.Agreed.Commit != "":
		return errors.New("outside the sandbox the tree's branch has been deleted")
	}
	if err := u.hostSide.inUse(); err != nil {
		return err
	}
	target, displaced, err := u.combine(ctx, inside, host)
	if err != nil {
		return err
	}
	if target != inside && u.Inside.Look.Locked {
		return errGitInside()
	}
	if err := u.hostSide.markOutside(ctx); err != nil {
		return err
	}
	kept, overruled := "", ""
	if inside.Commit != target.Commit && inside.Commit != u.Agreed.Commit {
		overruled, err = u.keepOverruled(ctx, inside.Commit)
		if err != nil {
			return err
		}
	}
	if displaced {
		kept, err = u.keep(ctx, host)
		if err != nil {
			return err
		}
	}
	if target != inside {
		err := u.sandbox.move(ctx, target.in(u.Inside.State), nil, false, "berth: changed outside the sandbox")
		if err != nil {
			return err
		}
		crashpoint.Reach("sync.inside")
	}
	if overruled != "" {
		u.note(ctx, "%s was moved both inside and outside the sandbox; it goes on from the outside's commit, "+
			"with the inside's changes staged, and the inside's version is kept as %s", u.Branch, overruled)
	}
	u.Agreed = host
	if displaced {
		u.note(ctx, "git was used both inside and outside the sandbox; "+
			"the workspace goes on from the inside's version, and the other is kept as %s", kept)
	}
	if target == host {
		return nil
	}
	return u.hostSide.move(ctx, target)
}

// combine decides what both sides are to have, and whether that leaves out
// something of the host's.
func (u *pair) combine(ctx context.Context, inside, host content) (target content, displaced bool, err error) {
	target = inside
	switch {
	case host.Commit == u.Agreed.Commit, host.Commit == inside.Commit:
	case inside.Commit == u.Agreed.Commit:
		target.Commit = host.Commit
	default:
		err = u.git().Run(ctx, "merge-base", "--is-ancestor", host.Commit, inside.Commit)
		displaced = git.Exited(err, 1)
		if err != nil && !displaced {
			return target, false, err
		}
		if displaced && u.usersBranch() {
			target.Commit, displaced = host.Commit, false
		}
	}
	switch {
	case host.staged == u.Agreed.staged, host.staged == inside.staged:
	case inside.staged == u.Agreed.staged:
		target.staged = host.staged
	default:
		var clean bool
		target.staged, clean, err = u.objects.mergeStaged(ctx, inside.staged, host.staged)
		if err != nil {
			return target, false, err
		}
		displaced = displaced || !clean
	}
	if target != inside && target != host {
		return target, displaced, u.objects.pinState(ctx, target.in(git.State{}))
	}
	return target, displaced, nil
}

func (u *objectStore) mergeStaged(ctx context.Context, inside, host staged) (merged staged, clean bool, err error) {
	var versions [3]*index.Index
	for i, s := range []staged{u.Agreed.staged, inside, host} {
		versions[i], err = u.loadIndex(ctx, s)
		if err != nil {
			return merged, false, err
		}
	}
	ix, clean := index.Merge(versions[0], versions[1], versions[2])
	merged.Index, merged.Extra, err = u.storeIndex(ctx, ix)
	return merged, clean, err
}

// keep pins content of the host's, and says where it is to be found. What was
// staged becomes a commit on top.
func (u *pair) keep(ctx context.Context, c content) (string, error) {
	tree, err := u.Repo.TreeOf(ctx, c.Commit)
	if err != nil {
		return "", err
	}
	commit, name := c.Commit, fmt.Sprintf("%s%.12s", keptPrefix, c.Commit)
	if tree != c.Index || commit == "" {
		name += fmt.Sprintf("+%.12s", c.Index)
		commit, err = u.objects.commit(ctx, c.Index, "Staged outside the sandbox", c.Commit)
		if err != nil {
			return "", err
		}
	}
	err = errors.Join(u.Store().Pin(ctx, name, commit), u.transfer.send(ctx, commit))
	return "commit " + commit + ", which git inside the workspace can show", err
}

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
func (p *pair) reconcile(ctx context.Context) error {
	if p.offUsersBranch(p.Inside.State) && p.Inside.State.Operation == "" {
		return p.followBranch(ctx)
	}
	inside := contentOf(p.Inside.State)
	if inside != contentOf(p.Host.State) {
		if err := p.hostSide.await(ctx); err != nil {
			return err
		}
	}
	host := contentOf(p.Host.State)
	switch {
	case p.Inside.State.Operation != "":
		return nil
	case inside == host:
		if p.hostSide.inUse() == nil {
			p.Agreed = host
		}
		return nil
	case inside.Commit == "" && host.Commit != "" && p.Agreed.Commit != "":
		return nil // as after git switch --orphan: its first commit is followed
	case host.Commit == "" && p.Agreed.Commit != "":
		return errors.New("outside the sandbox the tree's branch has been deleted")
	}
	if err := p.hostSide.inUse(); err != nil {
		return err
	}
	target, displaced, err := p.combine(ctx, inside, host)
	if err != nil {
		return err
	}
	if target != inside && p.Inside.Look.Locked {
		return errGitInside()
	}
	if err := p.hostSide.markOutside(ctx); err != nil {
		return err
	}
	kept, overruled := "", ""
	if inside.Commit != target.Commit && inside.Commit != p.Agreed.Commit {
		overruled, err = p.keepOverruled(ctx, inside.Commit)
		if err != nil {
			return err
		}
	}
	if displaced {
		kept, err = p.keep(ctx, host)
		if err != nil {
			return err
		}
	}
	if target != inside {
		err := p.sandbox.move(ctx, target.in(p.Inside.State), nil, false, "berth: changed outside the sandbox")
		if err != nil {
			return err
		}
		crashpoint.Reach("sync.inside")
	}
	if overruled != "" {
		p.note(ctx, "%s was moved both inside and outside the sandbox; it goes on from the outside's commit, "+
			"with the inside's changes staged, and the inside's version is kept as %s", p.Branch, overruled)
	}
	p.Agreed = host
	if displaced {
		p.note(ctx, "git was used both inside and outside the sandbox; "+
			"the workspace goes on from the inside's version, and the other is kept as %s", kept)
	}
	if target == host {
		return nil
	}
	return p.hostSide.move(ctx, target)
}

// combine decides what both sides are to have, and whether that leaves out
// something of the host's.
func (p *pair) combine(ctx context.Context, inside, host content) (target content, displaced bool, err error) {
	target = inside
	switch {
	case host.Commit == p.Agreed.Commit, host.Commit == inside.Commit:
	case inside.Commit == p.Agreed.Commit:
		target.Commit = host.Commit
	default:
		err = p.git().Run(ctx, "merge-base", "--is-ancestor", host.Commit, inside.Commit)
		displaced = git.Exited(err, 1)
		if err != nil && !displaced {
			return target, false, err
		}
		if displaced && p.usersBranch() {
			target.Commit, displaced = host.Commit, false
		}
	}
	switch {
	case host.staged == p.Agreed.staged, host.staged == inside.staged:
	case inside.staged == p.Agreed.staged:
		target.staged = host.staged
	default:
		var clean bool
		target.staged, clean, err = p.objects.mergeStaged(ctx, inside.staged, host.staged)
		if err != nil {
			return target, false, err
		}
		displaced = displaced || !clean
	}
	if target != inside && target != host {
		return target, displaced, p.objects.pinState(ctx, target.in(git.State{}))
	}
	return target, displaced, nil
}

func (o *objectStore) mergeStaged(ctx context.Context, inside, host staged) (merged staged, clean bool, err error) {
	var versions [3]*index.Index
	for i, s := range []staged{o.Agreed.staged, inside, host} {
		versions[i], err = o.loadIndex(ctx, s)
		if err != nil {
			return merged, false, err
		}
	}
	ix, clean := index.Merge(versions[0], versions[1], versions[2])
	merged.Index, merged.Extra, err = o.storeIndex(ctx, ix)
	return merged, clean, err
}

// keep pins content of the host's, and says where it is to be found. What was
// staged becomes a commit on top.
func (p *pair) keep(ctx context.Context, c content) (string, error) {
	tree, err := p.Repo.TreeOf(ctx, c.Commit)
	if err != nil {
		return "", err
	}
	commit, name := c.Commit, fmt.Sprintf("%s%.12s", keptPrefix, c.Commit)
	if tree != c.Index || commit == "" {
		name += fmt.Sprintf("+%.12s", c.Index)
		commit, err = p.objects.commit(ctx, c.Index, "Staged outside the sandbox", c.Commit)
		if err != nil {
			return "", err
		}
	}
	err = errors.Join(p.Store().Pin(ctx, name, commit), p.transfer.send(ctx, commit))
	return "commit " + commit + ", which git inside the workspace can show", err
}

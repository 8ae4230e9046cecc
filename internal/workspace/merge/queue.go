package merge

import (
	"context"
	"errors"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/verdict"
	"github.com/berth/berth/internal/workspace"
)

const (
	// maxAttempts bounds how often a batch is prepared while its targets keep changing.
	maxAttempts = 4
	// suspectAfter is the number of failures in a row after which the target itself
	// may be broken, and halving would only multiply the validations.
	suspectAfter = 2
)

// queue lands candidates that have the same targets.
type queue struct {
	m       *workspace.Manager
	req     api.MergeRequest
	pending []*candidate

	// tips are where the queue last found or left the targets.
	tips []string
	// demanded are the validate commands that the target has had during the queue.
	// Work that drops one does not lower the bar for the work behind it.
	demanded []string
	// failed has the trees that failed during the queue.
	failed map[verdict.Subject]failure
	// failures counts the candidates that have failed since one landed.
	failures    int
	validations int
}

// errAgain says that a batch's preparation is out of date.
var errAgain = errors.New("the merge has to be prepared again")

// drain settles all candidates, unless it is interrupted.
func (q *queue) drain(ctx context.Context) error {
	q.failed = map[verdict.Subject]failure{}
	for attempts := 0; len(q.pending) > 0; {
		err := q.round(ctx)
		left := unsettled(q.pending)
		if len(left) < len(q.pending) {
			attempts = 0
		}
		q.pending = left
		if len(left) > 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, errAgain) || errors.Is(err, git.ErrTargetMoved) {
			for _, c := range left {
				c.link = nil
			}
			q.tips = nil
			attempts++
			if attempts < maxAttempts {
				continue
			}
			err = fault.New(fault.Busy, "%s or its checkout changed during each of %d attempts; nothing was merged",
				git.Few(git.Distinct(left[0].into...)), attempts).
				WithHint("repeat the command when it has come to rest")
		}
		if err != nil {
			for _, c := range left {
				c.settle(err)
			}
			return nil
		}
	}
	return nil
}

// round settles a candidate, lands a batch or learns that one fails. Its error is
// none of any one candidate's making.
func (q *queue) round(ctx context.Context) error {
	chain, err := q.chain(ctx)
	if err != nil {
		return err
	}
	if q.req.DryRun {
		return q.preview(ctx)
	}
	// A refusal is final only once everything before it is, for that may yet drop out.
	if first := q.pending[0]; first.link.refusal != nil {
		first.settle(first.link.refusal)
		return nil
	}
	policy, err := q.policy(ctx, chain[0])
	if err != nil {
		return err
	}
	trials := make([]trial, len(chain))
	for i, l := range chain {
		trials[i], l.refusal = policy.trial(q.m, l)
		if l.refusal != nil {
			return nil
		}
	}
	failing := slices.IndexFunc(trials, func(t trial) bool {
		_, failed := q.failed[t.subject()]
		return failed
	})
	size := len(chain)
	switch {
	case !chain[0].moves():
		size = 1
	case failing == 0:
		q.failures++
		chain[0].settle(q.failed[trials[0].subject()].refuse(chain[0], trials[0]))
		return nil
	case q.failures >= suspectAfter:
		size = 1
	case failing > 0:
		size = (failing + 1) / 2
	}
	return q.attempt(ctx, chain[:size], trials[:size])
}

// chain merges each pending candidate onto the last one that could be, and returns those.
func (q *queue) chain(ctx context.Context) (chain []*link, err error) {
	first := q.pending[0]
	onto := make([]string, len(first.into))
	for i, r := range first.w.Repos {
		onto[i], err = r.Git.Tip(ctx, first.into[i])
		if err != nil {
			return nil, err
		}
	}
	if q.tips != nil && !slices.Equal(q.tips, onto) {
		return nil, errAgain
	}
	q.tips = onto
	var last *link
	for _, c := range q.pending {
		if c.link == nil || !slices.Equal(c.link.onto, onto) {
			c.link = newLink(ctx, c, last, onto, q.req)
		}
		if c.link.refusal == nil {
			last, onto = c.link, c.link.tips()
			chain = append(chain, last)
		}
	}
	return chain, ctx.Err()
}

func (q *queue) preview(ctx context.Context) (err error) {
	for _, c := range q.pending {
		if c.link.refusal == nil {
			c.result, err = c.link.describe(ctx)
			if err != nil {
				return err
			}
		}
		c.result.DryRun = true
		c.settle(c.link.refusal)
	}
	return nil
}

// attempt lands a batch if the tree at its end passes. Trials has one for each link.
func (q *queue) attempt(ctx context.Context, batch []*link, trials []trial) error {
	if !batch[0].moves() {
		return q.land(ctx, batch, nil, noPass)
	}
	t := trials[len(trials)-1]
	for _, l := range batch {
		if err := l.announce(ctx, len(t.contract.Validate) > 0); err != nil {
			return err
		}
	}
	box := &sandbox{m: q.m, trial: t, publish: func(ctx context.Context) error { return publish(ctx, batch) }}
	defer box.drop()
	how, failed, err := box.validate(ctx, subjectName(batch))
	if how == freshPass || failed != nil {
		q.validations++
	}
	if failed != nil {
		q.failed[t.subject()] = *failed
	}
	if err != nil || failed != nil {
		return err
	}
	sealed, err := q.seal(ctx, batch, box)
	if err != nil || !sealed {
		return err
	}
	box.drop()
	unproven := make([]*contract.Contract, len(batch))
	for i, l := range batch {
		l.link = nil // it is sealed, and so is not for another round
		if i > 0 && how != noPass {
			unproven[i] = &trials[i-1].contract
		}
	}
	q.failures = 0
	return q.land(ctx, batch, unproven, how)
}

// subjectName says for a line of progress what a batch's tree holds.
func subjectName(batch []*link) string {
	var names []string
	for _, l := range batch {
		names = append(names, l.w.Name)
	}
	return git.Few(git.Distinct(batch[0].into...)) + " with " + git.Few(names)
}

// publish gives the repositories a batch's objects, which a checkout of it needs.
func publish(ctx context.Context, batch []*link) error {
	for _, l := range batch {
		for _, work := range l.works {
			if work.Worktree.Branch != "" {
				continue
			}
			if err := work.Worktree.Store().Publish(ctx, []string{work.State.Commit}); err != nil {
				return err
			}
		}
	}
	for _, m := range batch[len(batch)-1].merges {
		if err := m.Publish(ctx); err != nil {
			return err
		}
	}
	return nil
}

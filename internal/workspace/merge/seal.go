package merge

import (
	"context"
	"fmt"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/rules"
)

// seal holds the merge commits of a batch to the user's rules: the hooks may edit
// their messages, and then they are signed. No tree changes. It reports false if a
// hook has refused a link.
func (q *queue) seal(ctx context.Context, batch []*link, box *sandbox) (bool, error) {
	messages := map[*link][]string{}
	for _, l := range batch {
		for i := range l.merges {
			message, err := q.runHooks(ctx, l, i, box)
			if fault.Is(err, fault.Denied) {
				l.refusal = fmt.Errorf("%s was not merged: %w", l.w.Name, err)
				return false, nil
			} else if err != nil {
				return false, err
			}
			messages[l] = append(messages[l], message)
		}
	}
	for i, first := range batch[0].merges {
		before := first.Before
		for n, l := range batch {
			m, worktree := l.merges[i], l.workOf(l.w.Repos[i]).Worktree
			if n > 0 && before != m.Before {
				if err := batch[n-1].merges[i].Publish(ctx); err != nil {
					return false, err
				}
			}
			err := m.Amend(ctx, before, messages[l][i], func(commit string) (string, error) {
				return worktree.Sign(live.OnHost(ctx, l.w), commit, before, m.Head)
			})
			if err != nil {
				return false, err
			}
			before = m.After
		}
	}
	crashpoint.Reach("merge.sealed")
	return true, nil
}

// runHooks returns the message for a link's commit in one repository.
func (q *queue) runHooks(ctx context.Context, l *link, repo int, box *sandbox) (string, error) {
	m := l.merges[repo]
	if q.req.NoVerify || !m.MakesCommit() {
		return m.Message, nil
	}
	hooked, err := rules.HasMergeHooks(ctx, l.workOf(l.w.Repos[repo]).Worktree, m.Squash)
	if err != nil || !hooked {
		return m.Message, err
	}
	if err := box.open(ctx); err != nil {
		return "", err
	}
	w := box.ws.Record()
	worktree := w.WorktreeOf(w.Repos[repo])
	if err := box.checkOut(ctx, worktree.Tree, m.After); err != nil {
		return "", err
	}
	message, err := rules.CheckMerge(ctx, box.ws, rules.Merge{
		Worktree: worktree, Before: m.Before, Head: m.Head, Message: m.Message, Squash: m.Squash,
	})
	if err != nil {
		return "", fault.From(err).WithHint("%s", box.forUser(fault.From(err).Hint))
	}
	return message, nil
}

// checkOut gives a tree of the sandbox a commit's files, and takes away what validation
// has left there, unless git ignores it.
func (s *sandbox) checkOut(ctx context.Context, tree, commit string) error {
	const script = `git read-tree --reset -u "$1" && git clean -dfq`
	p, err := s.ws.Processes.Start(ctx, process.Spec{
		Argv: []string{"sh", "-c", script, "sh", commit}, Dir: tree, Origin: "hook",
	})
	if err != nil {
		return err
	}
	end, err := p.Wait(ctx)
	if err == nil && (end.ExitCode == nil || *end.ExitCode != 0) {
		return fault.New(fault.Denied, "the merged tree could not be checked out for the hooks: %s",
			strings.TrimSpace(string(p.Read(0, 2000).Data))).
			WithHint("the sandbox needs git and sh; to go on without hooks, add --no-verify")
	}
	return err
}

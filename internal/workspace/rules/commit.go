// Package rules holds the user's rules to work that leaves a workspace. Hooks
// run inside the sandbox, since they run the workspace's code. Signing is done
// on the host, since the key must stay there.
package rules

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/workspace/live"
)

// Options say how uncommitted work is committed.
type Options struct {
	// Message is by default one that describes the change.
	Message string
	// NoVerify skips the hooks.
	NoVerify bool
}

// Commit is [git.Commit] under the user's rules: it runs the hooks of a commit,
// and then has [Sign] sign all of the work. A hook may change what is committed.
// The workspace's branch and index stay as they are. The caller is in a step.
func Commit(ctx context.Context, ws *live.Workspace, works []git.Work, o Options) ([]git.Work, error) {
	works = slices.Clone(works)
	messages := map[string]string{}
	for i := range slices.Backward(works) {
		w := &works[i]
		changes, err := pending(ctx, *w, works[i+1:], messages)
		if err != nil {
			return nil, err
		}
		if len(changes) == 0 {
			continue
		}
		message := cmp.Or(o.Message, describe(ws.Record().Name, changes))
		if !o.NoVerify {
			message, err = checkCommit(ctx, ws, w, message)
			if err != nil {
				return nil, err
			}
		}
		messages[w.Worktree.Rel] = message
	}
	works, err := git.CommitEach(ctx, works, func(w git.Work) string { return messages[w.Worktree.Rel] })
	if err != nil {
		return nil, err
	}
	return Sign(ctx, ws, works)
}

// Sign returns the works with their commits signed, where the user's configuration
// demands it. No ref moves.
func Sign(ctx context.Context, ws *live.Workspace, works []git.Work) ([]git.Work, error) {
	keep := map[string][]string{}
	for _, r := range ws.Record().Repos {
		keep[r.Rel] = nil
		if !r.OnSandboxWork() {
			keep[r.Rel] = []string{r.Base}
		}
		if r.Target != "" && !strings.HasPrefix(r.Target, git.OwnBranches) {
			tip, err := r.Git.Tip(ctx, r.Target)
			if err != nil {
				return nil, err
			}
			keep[r.Rel] = append(keep[r.Rel], tip)
		}
	}
	works, err := git.Sign(live.OnHost(ctx, ws.Record()), works, keep)
	crashpoint.Reach("commit.signed")
	return works, err
}

// checkCommit runs the hooks of a commit with all of the work staged, as they
// expect it. It sets the work's tree to what they leave staged, and returns the
// message as they leave it.
func checkCommit(ctx context.Context, ws *live.Workspace, w *git.Work, message string) (_ string, err error) {
	h, err := findHooks(ctx, ws, w.Worktree, preCommit, prepareMessage, commitMessage)
	if err != nil || len(h.events) == 0 {
		return message, err
	}
	staged, err := w.Committed(ctx)
	if err != nil {
		return "", err
	}
	if err := ws.Git.Restore(ctx, []git.State{staged.WithoutRefs()}); err != nil {
		return "", err
	}
	crashpoint.Reach("commit.staged")
	hookErr := h.run(ctx, preCommit, call{})
	if hookErr == nil {
		message, hookErr = h.checkMessage(ctx, message, "message", nil)
	}
	ctx = context.WithoutCancel(ctx)
	states, err := ws.Git.Flush(ctx)
	if err != nil {
		return "", errors.Join(hookErr, err)
	}
	now, _ := git.StateOf(states, w.Worktree.Rel)
	if now.Commit != staged.Commit || now.Head != staged.Head || now.Operation != "" {
		return "", fault.New(fault.Busy, "HEAD moved in %s while the hooks ran", ws.Record().Name).
			WithHint("repeat the command")
	}
	w.Tree = now.Index
	err = ws.Git.Restore(ctx, []git.State{w.State.WithoutRefs()})
	return message, cmp.Or(hookErr, err)
}

package rules

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/workspace/live"
)

// The events of githooks(5) that guard a commit, a merge or a push.
const (
	preCommit      = "pre-commit"
	preMergeCommit = "pre-merge-commit"
	prepareMessage = "prepare-commit-msg"
	commitMessage  = "commit-msg"
	prePush        = "pre-push"
)

const (
	// maxAnswer bounds a message that comes back from the sandbox.
	maxAnswer = 1 << 20
	// shownOutput is how much of a failed hook's output is reported.
	shownOutput = 8 << 10
)

//go:embed hook.sh
var script string

// Merge is a merge commit or a squash that is about to be made.
type Merge struct {
	// Worktree is one of the live workspace's, and its files are the merge's result.
	Worktree git.Worktree
	// Before is the target's commit, and Head the one that is merged into it.
	Before, Head string
	Message      string
	Squash       bool
}

// CheckMerge runs the hooks that git would for such a commit, and returns the message
// as they leave it. It changes neither HEAD nor the index. The caller is in a step.
func CheckMerge(ctx context.Context, ws *live.Workspace, m Merge) (string, error) {
	first, source := preMergeCommit, "merge"
	if m.Squash {
		first, source, m.Head = preCommit, "squash", ""
	}
	h, err := findHooks(ctx, ws, m.Worktree, first, prepareMessage, commitMessage)
	if err != nil {
		return "", err
	}
	env := []string{
		"BERTH_MERGE_INTO=" + cmp.Or(m.Before, "ref: refs/heads/berth-unborn"), "BERTH_MERGE_HEAD=" + m.Head,
	}
	if err := h.run(ctx, first, call{env: env}); err != nil {
		return "", err
	}
	return h.checkMessage(ctx, m.Message, source, env)
}

// HasMergeHooks reports whether [CheckMerge] may have something to run.
func HasMergeHooks(ctx context.Context, w git.Worktree, squash bool) (bool, error) {
	users, err := w.CheckoutHooks(ctx)
	if squash {
		return users.MayHave(preCommit, prepareMessage, commitMessage), err
	}
	return users.MayHave(preMergeCommit, prepareMessage, commitMessage), err
}

// ResumeServices starts a stopped workspace's services if a hook may need them,
// as one that runs the tests does. It comes before the step.
func ResumeServices(ctx context.Context, ws *live.Workspace) {
	w := ws.Record()
	hooked := func(u git.Worktree) bool {
		users, _ := u.CheckoutHooks(ctx) // the step reports a failure
		return users.MayHave(preCommit, prePush)
	}
	if len(w.Started) > 0 && slices.ContainsFunc(w.Worktrees, hooked) {
		ws.Contract.ResumeServices(ctx)
	}
}

// CheckPush runs the pre-push hook. The caller is in a step.
func CheckPush(ctx context.Context, ws *live.Workspace, w git.Worktree, p *git.Push) error {
	h, err := findHooks(ctx, ws, w, prePush)
	if err != nil {
		return err
	}
	// Git LFS uploads from the host, which has the credentials.
	return h.run(ctx, prePush, call{args: p.HookArgs(), input: p.HookInput(), env: []string{"GIT_LFS_SKIP_PUSH=1"}})
}

// hooks are some of a worktree's hooks, as the sandbox has them.
type hooks struct {
	ws       *live.Workspace
	worktree git.Worktree
	// path is the core.hooksPath that leads to them.
	path   string
	events []string
}

// findHooks fails if the user's checkout has one of them and the sandbox does not.
// Without one there, an image that lacks a shell or git just has no hooks.
func findHooks(ctx context.Context, ws *live.Workspace, w git.Worktree, events ...string) (hooks, error) {
	users, err := w.CheckoutHooks(ctx)
	if err != nil || !users.MayHave(events...) {
		return hooks{}, err
	}
	h := hooks{ws: ws, worktree: w}
	h.path, err = ws.Git.UsersHooks(ctx, w.Rel)
	if err != nil {
		return h, err
	}
	found, err := h.exec(ctx, "find", call{args: events})
	if ctx.Err() != nil || fault.Is(err, fault.OutcomeUnknown) {
		return h, cmp.Or(ctx.Err(), err)
	}
	for _, event := range events {
		if slices.Contains(strings.Fields(found), event) {
			h.events = append(h.events, event)
		} else if users.Has(event) {
			return h, fault.New(fault.Denied, "%syour checkout has a %s hook, but %s cannot run it",
				w.MessagePrefix(), event, ws.Record().Name).
				WithHint("the sandbox needs git, sh and that hook: see berth exec %s -- git hook run %s\n"+
					"to go on without hooks, add --no-verify", ws.Record().Name, event)
		}
	}
	return h, nil
}

// call is what a hook is given.
type call struct {
	args, env []string
	input     string
}

func (h hooks) run(ctx context.Context, event string, c call) error {
	if !slices.Contains(h.events, event) {
		return nil
	}
	_, err := h.invoke(ctx, "run", event, c)
	return err
}

// checkMessage passes a message through the hooks that may edit or refuse it.
func (h hooks) checkMessage(ctx context.Context, message, source string, env []string) (string, error) {
	for _, event := range []string{prepareMessage, commitMessage} {
		if !slices.Contains(h.events, event) {
			continue
		}
		c := call{env: env, input: message + "\n"}
		if event == prepareMessage {
			c.args = []string{source}
		}
		edited, err := h.invoke(ctx, "edit", event, c)
		if err != nil {
			return "", err
		}
		message = strings.TrimSpace(edited)
		if message == "" || strings.ContainsRune(message, 0) {
			return "", fault.New(fault.Denied, "the %s hook left no message that git can use", event).
				WithHint("repair the hook, or add --no-verify")
		}
	}
	return message, nil
}

func (h hooks) invoke(ctx context.Context, mode, event string, c call) (string, error) {
	caller.Status(ctx, "%srunning the %s hook", h.worktree.MessagePrefix(), event)
	c.args = append([]string{event}, c.args...)
	blocked := h.ws.Network.Proxy.Watch()
	answer, err := h.exec(ctx, mode, c)
	for _, b := range blocked() {
		caller.Note(ctx, "%s", b.Error())
	}
	if failed, ok := errors.AsType[*exitError](err); ok {
		next := "fix that and repeat the command"
		if event == commitMessage {
			next = "give another message with -m"
		}
		return "", fault.New(fault.Denied, "%sthe %s hook failed (%w)", h.worktree.MessagePrefix(), event, err).
			WithHint("%s%s, or skip the hooks with --no-verify", failed.output, next)
	}
	return answer, err
}

type exitError struct{ how, output string }

func (e *exitError) Error() string { return e.how }

// exec runs the script, and returns what it printed.
func (h hooks) exec(ctx context.Context, mode string, c call) (string, error) {
	var answer boundedBuffer
	spec := process.Spec{
		Argv:  append([]string{"sh", "-c", script, "hook", mode}, c.args...),
		Shown: []string{"git", "hook", mode, c.args[0]},
		Dir:   h.worktree.Tree, Origin: "hook", Stdin: c.input != "", Stdout: &answer, Stderr: io.Discard,
	}
	spec.Env, spec.Secrets = h.ws.Secrets(ctx)
	spec.Env = slices.Concat(spec.Env,
		[]string{"BERTH_HOOKS_PATH=" + h.path, "BERTH_MERGE_INTO=", "BERTH_MERGE_HEAD="}, c.env)
	p, err := h.ws.Processes.Start(ctx, spec)
	if err != nil {
		return "", err
	}
	if spec.Stdin { // if it has stopped reading, its exit code says why
		for part := range slices.Chunk([]byte(c.input), 1<<16) {
			_ = p.Write(ctx, part)
		}
		_ = p.CloseStdin(ctx)
	}
	end, err := p.Wait(ctx)
	if err != nil {
		return "", errors.Join(err, p.Stop(context.WithoutCancel(ctx), api.StopTerminate))
	}
	if end.ExitCode != nil && *end.ExitCode == 0 {
		return process.Redact(answer.text.String(), spec.Secrets), nil
	}
	failed := &exitError{how: string(end.Reason)}
	if end.ExitCode != nil {
		failed.how = fmt.Sprintf("exit code %d", *end.ExitCode)
	}
	if output := bytes.TrimSpace(p.Read(p.Cursor(-shownOutput), shownOutput).Data); len(output) > 0 {
		failed.output = string(output) + "\n"
	}
	return "", failed
}

type boundedBuffer struct{ text bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > maxAnswer {
		return 0, fault.New(fault.Limit, "a hook made the message longer than %d MiB", maxAnswer>>20)
	}
	return b.text.Write(data)
}

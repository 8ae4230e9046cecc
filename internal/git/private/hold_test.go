package private

import (
	"testing"

	"github.com/berth/berth/internal/dev/gittest"
)

func TestTheUsersStatusRunsNoHookThatTheSandboxWrote(t *testing.T) {
	t.Parallel()
	for hook, settings := range map[string]string{
		".husky/_/post-index-change": "git config core.hooksPath .husky/_",
		"tools/h.sh": "git config hook.h.command 'sh ./tools/h.sh'; " +
			"git config hook.h.event post-index-change",
	} {
		w := start(t)
		w.user(settings)
		// A file's new time gives git status a reason to write the index.
		const status = "touch -t 200001010000 a; git status; touch a; git status; test ! -e ran"
		w.inside("mkdir -p $(dirname " + hook + "); printf '#!/bin/sh\\ntouch ran\\n' >" + hook + "; chmod +x " + hook)
		first := w.sync()
		w.said(hook + " is not as in your checkout")
		w.outside(status)

		// Commits still come out, and are still taken back.
		state := w.step(commit("b", "more"))
		equal(t, w.outside("git rev-parse HEAD"), state.Commit)
		w.outside(status)
		w.restore(first)
		w.outside(status)

		gittest.Write(t, w.repo, map[string]string{hook: gittest.Read(t, w.worktree().Tree, hook)})
		w.quiet()
		w.outside("git add b")
	}
}

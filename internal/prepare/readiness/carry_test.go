package readiness_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestCarriedFilesAreCopiesThatSurviveForkAndRemoval(t *testing.T) {
	w := start(t, "", ".worktreeinclude", ".env\n")
	gittest.Write(t, w.repo,
		map[string]string{".env": "A=1\n", "notes.db": "private", "node_modules/x/index.js": "checkout\n"})
	ws := w.makeReady("a")
	equal(t, "carried", fmt.Sprint(w.Info(ws).Carried), "[node_modules .env]")
	equal(t, "status", w.Sh(ws, "test ! -e notes.db; git status --short"), "")
	_, err := ws.Undo(w.Ctx)
	berthtest.Fails(t, err, fault.NotFound)

	w.Sh(ws, "echo B=2 >> .env; echo agent > node_modules/x/index.js")
	equal(t, "the checkout's", gittest.Read(t, w.repo, ".env")+gittest.Read(t, w.repo, "node_modules/x/index.js"),
		"A=1\ncheckout\n")
	const both = "cat .env node_modules/x/index.js"
	equal(t, "a fork has its source's", w.Sh(w.fork(ws, "b"), both), "A=1\nB=2\nagent")
	w.revive(ws)
	equal(t, "a revival has the work, in its dependencies too", w.Sh(ws, both), "A=1\nB=2\nagent")
}

func TestGeneratedGitHooksRunInsideAndLeaveTheConfigAlone(t *testing.T) {
	w := start(t, "", ".husky/pre-commit", "echo linted > \"$HOME/hook\"\n")
	gittest.Write(t, w.repo, map[string]string{
		".husky/_/.gitignore": "*\n", ".husky/_/h": `sh -e "$(dirname "$0")/../$(basename "$0")"`,
		".husky/_/pre-commit": "#!/bin/sh\n. \"$(dirname \"$0\")/h\"\n",
	})
	berthtest.Must(t, os.Chmod(filepath.Join(w.repo, ".husky/_/pre-commit"), 0o755))
	gittest.Git(t, w.repo, "config", "core.hooksPath", ".husky/_")
	config := gittest.Read(t, w.repo, ".git/config")

	ws := w.makeReady("a")
	equal(t, "notes", strings.Join(w.Info(ws).Notes, "\n"), "")
	equal(t, "the hook", w.Sh(ws, "git status --short; git commit -q --allow-empty -m x; cat ~/hook"), "linted")
	_, err := ws.Remove(w.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
	equal(t, "config", gittest.Read(t, w.repo, ".git/config"), config)
}

func TestIncludeFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	w := start(t, "")
	gittest.Write(t, w.repo, map[string]string{".env": "", "a.db": "", "b.db": ""})
	for i, text := range []string{".env\na.db\n", "\ufeff.env\r\na.db\r\n", ".env\ra.db", "  .env \n\n\ta.db\t\n"} {
		gittest.Write(t, w.repo, map[string]string{".worktreeinclude": text})
		equal(t, fmt.Sprintf("carried by %q", text), fmt.Sprint(w.Info(w.makeReady(fmt.Sprint("w", i))).Carried),
			"[.env a.db]")
	}
}

// A fresh tree is scanned only where something was put.
func TestFirstCheckpointsHoldAllThatATreeStartsWith(t *testing.T) {
	w := start(t, "carry = ['.env']", "web/index.js", "", "gone/file", "", ".gitignore", ".env\nnode_modules/\n",
		"target/keep", "")
	gittest.Commit(t, w.repo, "Ignore a tracked directory",
		map[string]string{".gitignore": ".env\nnode_modules/\ntarget/\n"})
	gittest.Write(t, w.repo,
		map[string]string{"web/.env": "A=1\n", "new/dir/.env": "B=2\n", "web/node_modules/x/index.js": ""})
	whole := func(ws *berth.Workspace) *berth.Workspace {
		t.Helper()
		taken, err := ws.Checkpoint(w.Ctx, api.CheckpointRequest{})
		berthtest.Must(t, err)
		equal(t, "a whole scan found nothing more", taken.Already, true)
		return ws
	}
	ws := whole(w.makeReady("a"))
	w.Sh(ws, "rm -r gone; mkdir -p empty/er; git init -q nested; echo x > nested/f; ln -s web link; "+
		"chmod 600 web/index.js; echo '*.o' > web/.gitignore")
	const all = "find . -path ./.git -prune -o -print | sort; ls -l web/index.js | cut -c1-10"
	equal(t, "the fork", w.Sh(whole(w.fork(ws, "b")), all), w.Sh(ws, all))
}

func TestWorkInsideACarriedDirectorySurvivesForkAndRemoval(t *testing.T) {
	w := start(t, "")
	gittest.Write(t, w.repo, map[string]string{"node_modules/x/index.js": "checkout\n"})
	for name, keep := range map[string]string{"tracked": "git add -f node_modules", "unignored": ": > .gitignore"} {
		ws := w.makeReady(name)
		w.Sh(ws,
			"echo patched > node_modules/x/index.js; mkdir node_modules/y; echo new > node_modules/y/new.js; "+keep)
		const both = "cat node_modules/x/index.js node_modules/y/new.js"
		equal(t, name+", in a fork", w.Sh(w.fork(ws, name+"-fork"), both), "patched\nnew")
		w.revive(ws)
		equal(t, name+", after a revival", w.Sh(ws, both), "patched\nnew")
	}
}

func TestCarriedDirectoryGivesWayToWhatTheWorkPutThere(t *testing.T) {
	w := start(t, "")
	gittest.Write(t, w.repo, map[string]string{"node_modules/x/index.js": "checkout\n"})
	for name, deed := range map[string]string{
		"file":      "rm -r node_modules; echo mine > node_modules",
		"link":      "rm -r node_modules; ln -s lock node_modules; git add -f node_modules",
		"deleted":   "git add -f node_modules; git commit -qm Vendor; rm node_modules/x/index.js",
		"unignored": ": > .gitignore; mv node_modules/x node_modules/y",
	} {
		ws := w.makeReady(name)
		const state = "find node_modules | sort; git status --short"
		want := w.Sh(ws, deed+"; "+state)
		equal(t, name+", in a fork", w.Sh(w.fork(ws, name+"-fork"), state), want)
		w.revive(ws)
		equal(t, name+", after a revival", w.Sh(ws, state), want)
	}
}

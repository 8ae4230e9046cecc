package berth_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

func atLandlock(t *testing.T) (*berthtest.Rig, *berth.Workspace) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		need.Skip(t, "needs Linux")
	}
	r := berthtest.New(t, "")
	repo := gittest.New(t, map[string]string{"a": "a\n"})
	ws, err := r.Create(r.Ctx, api.CreateRequest{Name: "task", Dir: repo, Sandbox: "landlock"})
	if fault.Is(err, fault.SandboxUnavailable) {
		need.Skip(t, "%v", err)
	}
	berthtest.Must(t, err)
	return r, ws
}

func TestAtLandlockNothingInsideConfiguresTheUsersGit(t *testing.T) {
	r, ws := atLandlock(t)
	tree, ran := r.Info(ws).Path, filepath.Join(gittest.Dir(t), "ran")
	// Each way ends in a program that git status would run.
	r.Sh(ws, `cd "$HOME"; printf '#!/bin/sh\ntouch `+ran+`\n' > program; chmod +x program
		printf '[core]\nfsmonitor = %s/program\n' "$HOME" > setting; git init -q other; cat setting >> other/.git/config`)
	for _, way := range []string{
		`git config core.fsmonitor ~/program`,
		`git config include.path ~/setting`,
		`cat ~/setting >> $dir/config`,
		`chmod u+w $dir/config && cat ~/setting >> $dir/config`,
		`ln $dir/config ~/alias && chmod u+w ~/alias && cat ~/setting >> ~/alias`,
		`rm -f $dir/config && cp ~/setting $dir/config`,
		`cp ~/setting $dir/$(git config include.path)`,
		`mv $dir/berth-sync $dir/moved`,
		`echo ~/other/.git > $dir/commondir`,
		`cp ~/program $dir/hooks/post-index-change`,
		`cp ~/program ~/hook && mv ~/hook $dir/hooks/post-index-change`,
		`rmdir $dir/hooks/`,
		`echo gitdir: ~/other/.git > .git`,
		`echo gitdir: ~/other/.git > ~/file && mv -f ~/file .git`,
		`ln -s . here && mv here/.git gone`,
	} {
		if got := r.Sh(ws, `dir=$(git rev-parse --git-dir); if (`+way+`); then echo allowed; fi; touch a`); got != "" {
			t.Errorf("%s was allowed", way)
		}
		gittest.Git(t, tree, "status")
		if _, err := os.Stat(ran); err == nil {
			t.Fatalf("after %s, the user's git ran the program", way)
		}
	}
}

func TestAtLandlockEverydayWorkGoesOn(t *testing.T) {
	r, ws := atLandlock(t)
	got := r.Sh(ws, `git config user.name Inside; git remote add up https://example.com/up.git
		git switch -q -c topic --track main; git branch -m renamed
		mkdir -p d/e; echo x > d/e/f; chmod +x d/e/f; touch -d @7 d/e/f; ln -s e d/link
		cp -a d copy; tar -cf t.tar d; rm -r d; tar -xpf t.tar; mv copy/ moved; rm -rf moved/ t.tar /usr/absent
		git add -A; git commit -qm Work; git gc -q; git init -q "$TMPDIR/r"; git -C "$TMPDIR/r" config alias.s status
		stat -c %Y d/e/f; git config user.name; git config branch.renamed.merge; git ls-files -s d/e/f | cut -c1-6; ls`)
	if want := "7 Inside refs/heads/main 100755 a d"; strings.Join(strings.Fields(got), " ") != want {
		t.Errorf("got\n%s\nwant %s", got, want)
	}
	fork, err := ws.Fork(r.Ctx, api.ForkRequest{Name: "copy"})
	berthtest.Must(t, err)
	if level := r.Info(fork).Sandbox; level != "landlock" {
		t.Errorf("its fork has %s", level)
	}
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
}

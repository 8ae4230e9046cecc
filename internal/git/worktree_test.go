package git

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

func TestDiscoverAndCommonDirAgreeInEveryLayout(t *testing.T) {
	t.Parallel()
	ctx, dir, side := testContext(t), withSubmodule(t), gittest.Dir(t)
	gittest.Write(t, dir, files{"x/y/z": ""})
	gittest.Git(t, dir, "worktree", "add", "-q", side+"/linked")
	gittest.Git(t, dir, "clone", "-q", "--bare", ".", side+"/project/.bare")
	gittest.Write(t, side, files{"project/.git": "gitdir: ./.bare\n"})
	check(t, os.Symlink(dir+"/x", side+"/link"))
	common, lib, bare := dir+"/.git", dir+"/.git/modules/lib", side+"/project/.bare"
	for from, want := range map[string]Repo{
		dir:               {CommonDir: common, GitDir: common, Root: dir},
		dir + "/x/y":      {CommonDir: common, GitDir: common, Root: dir},
		side + "/link":    {CommonDir: common, GitDir: common, Root: dir},
		common + "/refs":  {CommonDir: common, GitDir: common},
		dir + "/lib":      {CommonDir: lib, GitDir: lib, Root: dir + "/lib"},
		side + "/linked":  {CommonDir: common, GitDir: common + "/worktrees/linked", Root: side + "/linked"},
		bare:              {CommonDir: bare, GitDir: bare},
		side + "/project": {CommonDir: bare, GitDir: bare},
	} {
		want.Format = "sha1"
		equal(t, from, must(Discover(ctx, from)), want)
		equal(t, from+" without git", must(CommonDir(caller.WithEnv(ctx, nil), from)), want.CommonDir)
	}
	for _, from := range []string{side, side + "/absent", dir + "/a"} {
		_, err := CommonDir(ctx, from)
		wantFault(t, err, fault.Invalid, from)
	}
}

func TestAnOldOrMissingGitIsNamed(t *testing.T) {
	t.Parallel()
	dir, bin := gittest.New(t, nil), gittest.Dir(t)
	ctx := caller.WithEnv(t.Context(), []string{"PATH=" + bin})
	_, err := Discover(ctx, dir)
	wantFault(t, err, fault.Invalid, "not on PATH")
	// Another process writes the script, so that no fork here holds it open.
	gittest.Git(t, dir, "-c",
		`alias.old=!printf '#!/bin/sh\necho git version 2.34.1\n' >`+bin+"/git; chmod +x "+bin+"/git", "old")
	_, err = Discover(ctx, dir)
	wantFault(t, err, fault.Invalid, "2.39", "2.34.1")
}

func TestPlanStartsFromTheCallersHead(t *testing.T) {
	t.Parallel()
	ctx, origin := testContext(t), gittest.New(t, files{"a": "1"})
	dir := gittest.Dir(t)
	gittest.Git(t, origin, "clone", "-q", ".", dir)
	pushed := gittest.Git(t, dir, "rev-parse", "HEAD")
	gittest.Git(t, dir, "branch", "old")
	gittest.Git(t, dir, "tag", "-a", "-m", "v1", "v1")
	gittest.Git(t, dir, "switch", "-qc", "topic")
	ahead := gittest.Commit(t, dir, "Ahead", files{"a": "2"})
	r := must(Discover(ctx, dir))
	for req, want := range map[PlanRequest]Plan{
		{Branch: "b"}:                      {Base: ahead, Target: "topic"},
		{Branch: "b", From: "origin/main"}: {Base: pushed, Target: "main"},
		{Branch: "b", From: "old"}:         {Base: pushed, Target: "old"},
		{Branch: "b", From: "v1"}:          {Base: pushed, Target: "topic"},
		{Branch: "b", From: ":/Start"}:     {Base: pushed, Target: "topic"},
		{Branch: "old"}:                    {Base: pushed, Target: "topic", Exists: true},
		{Branch: "old", From: "old"}:       {Base: pushed, Target: "topic", Exists: true},
	} {
		want.Branch, want.Fingerprint = req.Branch, must(r.Fingerprint(ctx))
		equal(t, fmt.Sprint(req), must(r.Plan(ctx, req)), want)
	}
	for req, code := range map[PlanRequest]fault.Code{
		{Branch: "a..b"}: fault.Invalid, {Branch: "-x"}: fault.Invalid, {Branch: "HEAD"}: fault.Invalid,
		{}:                          fault.Invalid,
		{Branch: "b", From: "nope"}: fault.Invalid, {Branch: "b", From: "--all"}: fault.Invalid,
		{Branch: "b", From: "HEAD:a"}: fault.Invalid,
		{Branch: "b", From: "@{u}"}:   fault.Invalid, {Branch: "b", From: "^HEAD"}: fault.Invalid,
		{Branch: "topic"}: fault.Exists, {Branch: "old", From: "topic"}: fault.Exists, {Branch: "old/x"}: fault.Exists,
	} {
		if _, err := r.Plan(ctx, req); !fault.Is(err, code) {
			t.Errorf("%v: got %v, want %s", req, err, code)
		}
	}
	gittest.Write(t, dir, files{"a": "3", "new/file": ""})
	equalList(t, "uncommitted", must(r.Uncommitted(ctx)), "a", "new/file")
	equal(t, "a file of a commit", string(must(r.ReadFile(ctx, ahead, "a"))), "2")
	if _, err := r.ReadFile(ctx, ahead, "new/file"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file gave %v", err)
	}
}

func TestFingerprintIgnoresCredentialsAndTransport(t *testing.T) {
	t.Parallel()
	ctx, dir := testContext(t), gittest.New(t, nil)
	r := must(Discover(ctx, dir))
	with := func(url string) string {
		gittest.Git(t, dir, "config", "remote.origin.url", url)
		return must(r.Fingerprint(ctx))
	}
	local := must(r.Fingerprint(ctx))
	first := with("https://me:secret@example.com/team/app.git")
	equal(t, "over ssh", with("git@example.com:team/app"), first)
	equal(t, "gaining a remote", SameFingerprint(local, first), true)
	gittest.Git(t, dir, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
	gittest.Git(t, dir, "update-ref", "refs/remotes/origin/main", "HEAD")
	onMain := must(r.Fingerprint(ctx))
	equal(t, "learning the default branch", SameFingerprint(first, onMain), true)
	gittest.Git(t, dir, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/heads/main")
	equal(t, "another default branch", SameFingerprint(onMain, must(r.Fingerprint(ctx))), false)
	equal(t, "another remote", SameFingerprint(first, with("https://example.com/team/other")), false)
}

func TestParallelCreationLeavesConfigAloneAndRunsNoHook(t *testing.T) {
	t.Parallel()
	ctx, dir := testContext(t), gittest.Dir(t)
	gittest.Git(t, gittest.New(t, files{"a": "a"}), "clone", "-q", ".", dir)
	gittest.Git(t, dir, "config", "core.hooksPath", ".husky/_")
	for _, hook := range []string{"post-checkout", "reference-transaction", "post-index-change"} {
		gittest.Write(t, dir, files{".husky/_/" + hook: "#!/bin/sh\ntouch " + dir + "/ran; exit 1\n"})
		check(t, os.Chmod(dir+"/.husky/_/"+hook, 0o755))
	}
	gittest.Write(t, dir, files{".git/config.lock": ""})
	config := gittest.Read(t, dir, ".git/config")
	var group errgroup.Group
	worktrees := make([][]Worktree, 6)
	for i := range worktrees {
		r, w := request(t, dir, fmt.Sprint("w", i), "origin/main")
		group.Go(func() (err error) {
			var notes []string
			worktrees[i], notes, err = r.AddWorktree(ctx, w)
			contains(t, strings.Join(notes, ""), ".husky/_")
			return err
		})
	}
	check(t, group.Wait())
	for i, made := range worktrees {
		u := made[0]
		contains(t, gittest.Git(t, dir, "worktree", "list", "--porcelain"),
			fmt.Sprintf("worktree %s\nHEAD %s\nbranch refs/heads/berth/w%d\nlocked berth workspace w%[3]d",
				u.Tree, u.Base, i))
		equal(t, "status", gittest.Git(t, u.Tree, "status", "--porcelain"), "")
		equal(t, "deleted while checked out", must(u.Repo.DeleteBranch(ctx, u.Branch, u.Base)), false)
		for range 2 {
			check(t, errors.Join(u.Unregister(ctx), u.Store().Drop(ctx)))
			equal(t, "deleted", must(u.Repo.Plain().DeleteBranch(ctx, u.Branch, u.Base)), true)
		}
		equal(t, "the tree's file", gittest.Read(t, u.Tree, "a"), "a")
	}
	equal(t, "config", gittest.Read(t, dir, ".git/config"), config)
	equal(t, "refs left", gittest.Git(t, dir, "for-each-ref", "refs/berth-*", "refs/heads/berth"), "")
	for _, name := range []string{"ran", ".git/worktrees", ".git/berth"} {
		equal(t, name+" exists", exists(filepath.Join(dir, name)), false)
	}
}

func TestRepeatingFinishesAKilledCreation(t *testing.T) {
	t.Parallel()
	ctx, dir := testContext(t), gittest.New(t, files{"a": "a", "b/c": "c"})
	r, w := request(t, dir, "fix", "")
	u := w.worktree(r)
	long := time.Now().Add(-time.Hour)
	gittest.Write(t, u.stagingDir(), files{"HEAD": "half"})
	for _, lock := range []string{"refs/heads/berth/fix.lock", "refs/berth-fix-base.lock"} {
		gittest.Write(t, r.CommonDir, files{lock: ""})
		check(t, os.Chtimes(filepath.Join(r.CommonDir, lock), long, long))
	}
	_, _, err := r.AddWorktree(ctx, w)
	check(t, err)
	check(t, os.Rename(u.Admin+"/index", u.Admin+"/index.lock"))
	gittest.Write(t, u.Tree, files{"b/c": "", ".git": ""})
	_, _, err = r.AddWorktree(ctx, w)
	check(t, err)
	equal(t, "status", gittest.Git(t, u.Tree, "status", "--porcelain"), "")
	gittest.Git(t, dir, "fsck", "--strict")
}

func TestATreeCanStartBehindItsBranch(t *testing.T) {
	t.Parallel()
	ctx, dir := testContext(t), gittest.New(t, files{"a": "base"})
	r, w := request(t, dir, "fix", "")
	tip := gittest.Commit(t, dir, "Later", files{"a": "later"})
	gittest.Git(t, dir, "branch", w.Branch)
	worktrees, _, err := r.AddWorktree(ctx, w)
	check(t, err)
	equal(t, "file", gittest.Read(t, w.Path, "a"), "base")
	equal(t, "head", must(worktrees[0].Head(ctx)), tip)
	check(t, worktrees[0].Unregister(ctx))
	equal(t, "deleted at another commit", must(r.DeleteBranch(ctx, w.Branch, w.Base)), false)
}

func TestSubmodulesAreFilledOfflineOrNamed(t *testing.T) {
	t.Parallel()
	dir := withSubmodule(t)
	config := gittest.Read(t, dir, ".git/modules/lib/config")
	s := newSpace(t, dir)
	equal(t, "notes", s.notes, "")
	equal(t, "the innermost file", gittest.Read(t, s.Tree, "lib/deep/d"), "deep\n")
	equalList(t, "units", []string{s.worktrees[0].Rel, s.worktrees[1].Rel, s.worktrees[2].Rel}, ".", "lib", "lib/deep")
	equal(t, "status", s.git("status", "--porcelain"), "")
	equal(t, "config", gittest.Read(t, dir, ".git/modules/lib/config"), config)

	gittest.Git(t, dir, "submodule", "deinit", "-q", "-f", "lib")
	contains(t, namedSpace(t, dir, "empty").notes, "submodule lib is empty")
	r, w := request(t, dir, "again", "")
	w.Like = s.worktrees
	_, _, err := r.AddWorktree(testContext(t), w)
	check(t, err)
	equal(t, "the file of a tree made again", gittest.Read(t, w.Path, "lib/deep/d"), "deep\n")
}

func TestAFailingRequiredFilterIsNamedAndRolledBack(t *testing.T) {
	t.Parallel()
	dir := gittest.New(t, files{".gitattributes": "*.key filter=vault\n", "a.key": "\x00GITCRYPT\x00..."})
	contains(t, namedSpace(t, dir, "locked").notes, "ciphertext", "a.key")
	gittest.Git(t, dir, "config", "filter.vault.smudge", `cat "$(git rev-parse --git-dir)/key"`)
	gittest.Git(t, dir, "config", "filter.vault.required", "true")
	gittest.Write(t, dir, files{".git/key": "only the main checkout has it"})
	before := gittest.Git(t, dir, "for-each-ref") + gittest.Git(t, dir, "worktree", "list")
	r, w := request(t, dir, "fix", "")
	_, _, err := r.AddWorktree(testContext(t), w)
	wantFault(t, err, fault.Invalid, `"vault"`, "a.key")
	equal(t, "refs and worktrees", gittest.Git(t, dir, "for-each-ref")+gittest.Git(t, dir, "worktree", "list"), before)
}

func TestLargeFilesArriveOrAreCalledPointers(t *testing.T) {
	t.Parallel()
	need.Program(t, "git-lfs")
	dir := gittest.New(t, files{".gitattributes": "*.bin filter=lfs -text\n"})
	gittest.Git(t, dir, "lfs", "install", "--local", "--skip-repo")
	gittest.Commit(t, dir, "Add", files{"a.bin": "large"})
	config := gittest.Read(t, dir, ".git/config")
	s := newSpace(t, dir)
	equal(t, "content", gittest.Read(t, s.Tree, "a.bin")+s.notes, "large")
	s.write(files{"a.bin": strings.Repeat("larger", 1000)})
	equal(t, "tree", s.works()[0].Tree, s.addAll())
	check(t, os.RemoveAll(dir+"/.git/lfs/objects"))
	contains(t, namedSpace(t, dir, "offline").notes, "LFS pointers", "a.bin")
	equal(t, "config", gittest.Read(t, dir, ".git/config"), config)
}

func TestUnusualRepositoriesGetAWorkspace(t *testing.T) {
	t.Parallel()
	origin := gittest.New(t, files{"a": "1"})
	gittest.Commit(t, origin, "Second", files{"a": "2"})
	gittest.Git(t, origin, "config", "uploadpack.allowFilter", "true")
	for name, args := range map[string][]string{
		"unborn":  {"init", "-q", "-b", "main"},
		"sha256":  {"init", "-q", "-b", "main", "--object-format=sha256"},
		"shallow": {"clone", "-q", "--depth=1", "file://" + origin},
		"partial": {"clone", "-q", "--filter=blob:none", "file://" + origin},
		"bare":    {"clone", "-q", "--bare", origin},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := gittest.Dir(t)
			gittest.Git(t, dir, append(args, ".")...)
			s := newSpace(t, dir)
			equal(t, "status", s.git("status", "--porcelain")+s.git("branch", "--show-current"), "berth/fix")
			s.write(files{"new": "new"})
			merge(t, s, MergeRequest{Into: "main"})
			equal(t, "merged", gittest.Git(t, dir, "show", "main:new"), "new")
			gittest.Git(t, dir, "fsck")
		})
	}
}

func TestSparsePatternsComeFromTheInvokingWorktree(t *testing.T) {
	t.Parallel()
	dir, linked := gittest.New(t, files{"web/a": "a", "api/b": "b", "api/c": "c", "api/d": "d"}), gittest.Dir(t)
	gittest.Git(t, dir, "worktree", "add", "-q", "-b", "web", linked)
	gittest.Git(t, linked, "sparse-checkout", "set", "web")
	config := gittest.Read(t, dir, ".git/config")
	s := newSpace(t, linked)
	equal(t, "web and api", [2]bool{exists(s.Tree + "/web/a"), exists(s.Tree + "/api")}, [2]bool{true, false})
	equal(t, "config", gittest.Read(t, dir, ".git/config"), config)
	equalList(t, "uncommitted", must(s.snapshot().Uncommitted(testContext(t))))

	gittest.Git(t, dir, "rm", "-q", "api/c")
	gittest.Commit(t, dir, "Outside the cone", files{"api/d": "changed"})
	s.git("merge", "-q", "main")
	equalList(t, "uncommitted after a merge", must(s.snapshot().Uncommitted(testContext(t))))
	s.write(files{"api/b": "written outside the cone"})
	equalList(t, "uncommitted", must(s.snapshot().Uncommitted(testContext(t))), "api/b")
}

func TestInspectTellsWhatBecameOfATree(t *testing.T) {
	t.Parallel()
	ctx, s := testContext(t), newSpace(t, gittest.New(t, nil))
	want := Status{Locked: true, Reason: "berth workspace fix", Branch: "berth/fix"}
	equal(t, "new", must(s.Inspect(ctx)), want)
	s.git("switch", "-q", "--detach")
	s.git("worktree", "unlock", s.Tree)
	head := s.commit(nil)
	equal(t, "detached", must(s.Inspect(ctx)), Status{})
	check(t, os.RemoveAll(s.Tree))
	equal(t, "missing", must(s.Inspect(ctx)), Status{Missing: true})
	equal(t, "its head", must(s.Head(ctx)), head)
	check(t, os.Mkdir(s.Tree, 0o700))
	equal(t, "replaced", must(s.Inspect(ctx)), Status{Unlinked: true})
	check(t, s.Unregister(ctx))
	equal(t, "unregistered", must(s.Inspect(ctx)), Status{Unregistered: true})
	s.Tree = s.Repo.Root
	equal(t, "main", must(s.Inspect(ctx)).Main, true)
}

func TestOnlyALinkedWorktreeCanBeAdopted(t *testing.T) {
	t.Parallel()
	ctx, dir, linked := testContext(t), gittest.New(t, nil), gittest.Dir(t)
	gittest.Git(t, dir, "worktree", "add", "-q", "-b", "mine", linked)
	_, err := Describe(ctx, WorktreeSpec{Path: dir})
	wantFault(t, err, fault.MainWorktree)
	w := WorktreeSpec{Path: linked, Rel: ".", RefPrefix: "refs/berth/x/", Stores: gittest.Dir(t)}
	u := must(Describe(ctx, w))[0]
	equal(t, "the unit's checkout", u.Repo.Root, dir)
	equal(t, "status", must(u.Inspect(ctx)), Status{Branch: "mine"})
	equal(t, "head", must(u.Head(ctx)), u.Base)
	check(t, u.Adopt(ctx))
	equal(t, "keep ref", gittest.Git(t, linked, "rev-parse", "refs/berth-x-base"), u.Base)
	_, err = Describe(ctx, w)
	wantFault(t, err, fault.Exists)
	check(t, u.Release(ctx))
	must(Describe(ctx, w))
}

func TestAReftableRepositoryGetsAWorkspace(t *testing.T) {
	t.Parallel()
	ctx, dir := testContext(t), gittest.Dir(t)
	if err := In(dir).Run(ctx, "init", "-q", "-b", "main", "--ref-format=reftable"); Exited(err, 129) {
		t.Skip("this git is older than reftable, which came in 2.45")
	}
	gittest.Commit(t, dir, "Start", files{"a": "1"})
	s := newSpace(t, dir)
	head := s.commit(files{"a": "2"})
	equal(t, "status", must(s.Inspect(ctx)), Status{Locked: true, Reason: "berth workspace fix", Branch: "berth/fix"})
	equal(t, "head", must(s.Head(ctx)), head)
	merge(t, s, MergeRequest{Into: "main"})
	equal(t, "merged", gittest.Read(t, dir, "a"), "2")
	check(t, s.Unregister(ctx))
	equal(t, "deleted", must(s.Repo.DeleteBranch(ctx, s.Branch, head)), true)
	gittest.Git(t, dir, "fsck")
}

func TestAFilterThatHangsFailsCreation(t *testing.T) {
	t.Parallel()
	need.Env(t, "BERTH_TEST_LONG")
	dir := gittest.New(t, files{".gitattributes": "a filter=slow\n", "a": "a"})
	gittest.Git(t, dir, "config", "filter.slow.smudge", "sleep 28")
	r, w := request(t, dir, "fix", "")
	_, _, err := r.AddWorktree(testContext(t), w)
	wantFault(t, err, fault.Invalid, `"slow"`, "no answer")
}

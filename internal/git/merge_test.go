package git

import (
	"errors"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
)

func prepare(t *testing.T, s *space, req MergeRequest) (*Merge, error) {
	t.Helper()
	req.Head = must(Commit(testContext(t), s.works(), "Work"))[0].State.Commit
	return s.PrepareMerge(testContext(t), req)
}

func merge(t *testing.T, s *space, req MergeRequest) *Merge {
	t.Helper()
	m := must(prepare(t, s, req))
	check(t, m.Apply(testContext(t)))
	check(t, s.Store().Publish(testContext(t), []string{m.Head})) // as the sync that follows does
	s.git("reset", "-q", m.Head)
	return m
}

func TestMergeMovesTheCheckoutThatHoldsTheBranch(t *testing.T) {
	t.Parallel()
	dir, linked := gittest.New(t, files{"a": "1", "mine": "1", "swap/x": "", "file": ""}), gittest.Dir(t)
	gittest.Git(t, dir, "branch", "free")
	gittest.Git(t, dir, "worktree", "add", "-q", "-b", "held", linked)
	gittest.Git(t, dir, "config", "branch.held.mergeOptions", "--squash")
	s := newSpace(t, dir)
	gittest.Commit(t, linked, "Meanwhile", files{"theirs": ""})
	gittest.Write(t, linked, files{"mine": "local"})
	s.git("rm", "-qr", "swap", "file")
	s.write(files{"a": "2", "swap": "a file now", "file/x": ""})

	m := merge(t, s, MergeRequest{Into: "held"})
	equal(t, "file", gittest.Read(t, linked, "a"), "2")
	equal(t, "status", gittest.Git(t, linked, "status", "--porcelain"), " M mine")
	equal(t, "parents", s.git("log", "-1", "--format=%P", "held"), m.Before+" "+m.Head)
	again := merge(t, s, MergeRequest{Into: "held"})
	equal(t, "a repeat moves it to", again.After, again.Before)
	equal(t, "fast-forward", merge(t, s, MergeRequest{Into: "free"}).After, s.git("rev-parse", "free"))
	equal(t, "the main checkout", gittest.Read(t, dir, "a")+s.git("rev-parse", "main"), "1"+s.Base)
}

func TestMergeRefusesToOverwriteLocalFiles(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		local  files
		before []string
		after  []string
		path   string
	}{
		"edited":                 {local: files{"a": "local"}, path: "a"},
		"staged":                 {local: files{"a": "local"}, after: []string{"add", "a"}, path: "a"},
		"removed from the index": {after: []string{"rm", "-q", "--cached", "a"}, path: "a"},
		"hidden by skip-worktree": {
			before: []string{"update-index", "--skip-worktree", "a"}, local: files{"a": "local"}, path: "a",
		},
		"untracked":              {local: files{"new": "local"}, path: "new"},
		"ignored":                {local: files{".git/info/exclude": "new\n", "new": "local"}, path: "new"},
		"ignored in a directory": {local: files{".git/info/exclude": "new\n", "new/db": "local"}, path: "new/db"},
		"where a directory goes": {local: files{".git/info/exclude": "dir\n", "dir": "local"}, path: "dir"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := gittest.New(t, files{"a": "1"})
			s := newSpace(t, dir)
			s.commit(files{"a": "2", "new": "new", "dir/x": "x"})
			if test.before != nil {
				gittest.Git(t, dir, test.before...)
			}
			gittest.Write(t, dir, test.local)
			if test.after != nil {
				gittest.Git(t, dir, test.after...)
			}
			before := readRaw(t, dir)
			_, err := prepare(t, s, MergeRequest{Into: "main"})
			wantFault(t, err, fault.Dirty, "("+test.path+")")
			equal(t, "files unchanged", maps.Equal(before, readRaw(t, dir)), true)
		})
	}
}

func TestMergeFinishesAHalfWrittenCheckout(t *testing.T) {
	t.Parallel()
	dir := gittest.New(t, files{"a": "1", "b": "1", "gone": ""})
	s := newSpace(t, dir)
	s.git("rm", "-q", "gone")
	s.commit(files{"a": "2", "b": "2", "new": "new"})
	gittest.Write(t, dir, files{"a": "2", "new": "new"})
	check(t, os.Remove(dir+"/gone"))
	merge(t, s, MergeRequest{Into: "main"})
	equal(t, "status and b", gittest.Git(t, dir, "status", "--porcelain")+gittest.Read(t, dir, "b"), "2")
}

func TestMergeRefusesWhatItCannotDoSafely(t *testing.T) {
	t.Parallel()
	dir := gittest.New(t, files{"a": "1", "b": "1"})
	gittest.Git(t, dir, "branch", "free")
	s, other := newSpace(t, dir), namedSpace(t, dir, "other")
	s.commit(files{"a": "2", "b": "2"})
	for into, code := range map[string]fault.Code{
		"typo": fault.NotFound, "-x": fault.Invalid, s.Branch: fault.Invalid, other.Branch: fault.Busy,
	} {
		_, err := prepare(t, s, MergeRequest{Into: into})
		wantFault(t, err, code, into)
	}
	gittest.Git(t, dir, "bisect", "start")
	_, err := prepare(t, s, MergeRequest{Into: "main"})
	wantFault(t, err, fault.Busy)
	gittest.Git(t, dir, "bisect", "reset")

	stale := must(prepare(t, s, MergeRequest{Into: "free"}))
	gittest.Git(t, dir, "branch", "-f", "free", gittest.Commit(t, dir, "Clash", files{"a": "3", "b": "3"}))
	wantFault(t, stale.Apply(testContext(t)), fault.Busy)
	_, err = prepare(t, s, MergeRequest{Into: "main"})
	conflict, ok := errors.AsType[*ConflictError](err)
	if !ok {
		t.Fatalf("got %v, want a conflict", err)
	}
	equalList(t, "conflicts", conflict.Paths, "a", "b")
}

func TestAConflictThatNamesNoFileStopsTheMerge(t *testing.T) {
	t.Parallel()
	dir := gittest.New(t, files{"dir/a": "a\n", "dir/b": "b\n"})
	s := newSpace(t, dir)
	s.commit(files{"dir/new": "new\n"})
	gittest.Git(t, dir, "rm", "-qr", "dir")
	gittest.Commit(t, dir, "Split", files{"left/a": "a\n", "right/b": "b\n"})
	_, err := prepare(t, s, MergeRequest{Into: "main"})
	if want := "conflicts with main over a renamed folder"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestWorkGoesOnAfterASquash(t *testing.T) {
	t.Parallel()
	dir := gittest.New(t, files{"a": "1\n"})
	s, squash := newSpace(t, dir), MergeRequest{Into: "main", Squash: true}
	s.commit(files{"a": "2\n"})
	s.commit(files{"a": "3\n"})
	first := merge(t, s, squash)
	equal(t, "history", s.git("log", "--format=%s", "main"), "Squash branch 'berth/fix'\nStart")
	equal(t, "a repeat", merge(t, s, squash).After, first.After)
	s.write(files{"a": "4\n"})
	equalList(t, "fork point", must(ForkPoints(testContext(t), s.works(), files{".": "main"})), first.Head)
	merge(t, s, squash)
	equal(t, "the same line again", gittest.Read(t, dir, "a"), "4\n")
	gittest.Git(t, dir, "reset", "-q", "--hard", s.Base)
	merge(t, s, squash)
	equal(t, "after the squashes were undone", gittest.Read(t, dir, "a"), "4\n")
}

func TestMergedSubmoduleWorkOutlivesTheWorkspace(t *testing.T) {
	t.Parallel()
	ctx, dir := testContext(t), withSubmodule(t)
	s := newSpace(t, dir)
	s.write(files{"lib/deep/d": "changed\n"})
	works := must(Commit(ctx, s.works(), "Work"))
	for _, w := range works[1:] {
		check(t, w.Worktree.KeepMerged(ctx, w.State.Commit))
	}
	check(t, must(s.PrepareMerge(ctx, MergeRequest{Into: "main", Head: works[0].State.Commit})).Apply(ctx))
	equal(t, "the user's file", gittest.Read(t, dir, "lib/deep/d"), "changed\n")
	equal(t, "status", gittest.Git(t, dir, "status", "--porcelain"), "")
	for _, u := range s.worktrees {
		check(t, errors.Join(u.Unregister(ctx), u.Store().Drop(ctx)))
	}
	contains(t, gittest.Git(t, dir+"/lib/deep", "for-each-ref", "--contains", "HEAD"), "refs/berth/merged/")
}

func TestLandedSeesThroughSquashesAndRebases(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		script string
		landed bool
	}{
		"not merged":                {"commit --allow-empty -m x", false},
		"merged":                    {"merge work", true},
		"squashed":                  {"merge --squash work; commit -m x", true},
		"squashed among other work": {"merge --squash work; rm other; commit -m x", true},
		"squashed, then changed":    {"merge --squash work; commit -m x; rm b; commit -m y", true},
		"rebased, then changed":     {"rm other; commit -m x; cherry-pick ..work; rm b; commit -m y", true},
		"partly taken":              {"rm other; commit -m x; cherry-pick work~", false},
		"only upstream": {"merge --squash work; commit -m x; branch up; reset --hard HEAD~; rm other; " +
			"commit -m y; branch -u up", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := gittest.New(t, files{"a": "1\n", "b": "1\n", "other": ""})
			gittest.Git(t, dir, "switch", "-qc", "work")
			gittest.Commit(t, dir, "One", files{"a": "2\n"})
			tip := gittest.Commit(t, dir, "Two", files{"b": "2\n"})
			gittest.Git(t, dir, "switch", "-q", "main")
			for command := range strings.SplitSeq(test.script, ";") {
				gittest.Git(t, dir, strings.Fields(command)...)
			}
			r := must(Discover(testContext(t), dir))
			equal(t, "landed", must(r.Landed(testContext(t), tip, []string{"main", "absent"})), test.landed)
		})
	}
}

func TestLookalikeWorkHasNotLanded(t *testing.T) {
	t.Parallel()
	ctx, dir := testContext(t), gittest.New(t, files{"a.py": "1\n", "bin": "\x00"})
	for name, sides := range map[string][2]files{
		"indentation": {{"a.py": "  2\n"}, {"a.py": "2\n"}},
		"binary":      {{"bin": "\x00ours"}, {"bin": "\x00theirs"}},
		"empty":       {nil, nil},
	} {
		s := namedSpace(t, dir, name)
		tip := s.commit(sides[0])
		gittest.Commit(t, dir, "Theirs", sides[1])
		equal(t, name, must(s.Repo.Landed(ctx, tip, []string{"main"})), false)
	}
}

func TestASubmoduleThatLagsDoesNotTakeBackItsPointer(t *testing.T) {
	t.Parallel()
	ctx, dir := testContext(t), withSubmodule(t)
	s := newSpace(t, dir)
	gittest.Commit(t, dir+"/lib", "Newer", files{"l": "newer\n"})
	gittest.Commit(t, dir, "Move lib on", nil)
	s.git("merge", "-q", "main")
	equalList(t, "uncommitted", must(s.snapshot().Uncommitted(ctx)))
	equal(t, "the start of its work", must(ForkPoints(ctx, s.works(), files{".": "main"}))[1], s.worktrees[1].Base)
	s.write(files{"lib/l": "edited\n"})
	_, err := Commit(ctx, s.works(), "Work")
	wantFault(t, err, fault.Mismatched, "lib")
}

package git

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
)

var longText = strings.Repeat("a line of text\n", 1000)

// pendingMerge is a checkout with local changes, and work for it of every kind.
func pendingMerge(t *testing.T) (dir string, s *space) {
	dir = gittest.New(t, files{"a": "1", "long": longText, "gone/x": "x", "swap": "", "mine": "1", "z": "1"})
	s = newSpace(t, dir)
	s.git("rm", "-qr", "gone", "swap")
	s.commit(files{"a": "2", "long": longText + "more\n", "new/dir/n": "n", "swap/x": "x", "z": "2"})
	gittest.Write(t, dir, files{"mine": "local"})
	return dir, s
}

// interrupt leaves a merge as a kill would once git had written the files.
func interrupt(t *testing.T, s *space, refMoved bool) {
	t.Helper()
	ctx, a := testContext(t), must(prepare(t, s, MergeRequest{Into: "main"})).checkout
	j := must(a.repo.openJournal(ctx))
	defer j.lock.release()
	check(t, j.begin(ctx, intent{Branch: a.branch, From: a.from, To: a.to, Reason: "test", Diff: a.diff}))
	check(t, a.write(ctx, j, "test"))
	if !refMoved {
		gittest.Git(t, a.repo.Root, "update-ref", "refs/heads/main", a.from)
	}
}

func wantMerged(t *testing.T, dir string, s *space) {
	t.Helper()
	equal(t, "main", s.git("rev-parse", "main"), s.git("rev-parse", "HEAD"))
	equal(t, "status", gittest.Git(t, dir, "status", "--porcelain"), " M mine")
	equal(t, "the lock or the journal is left",
		exists(dir+"/.git/index.lock") || exists(dir+"/.git/berth-merge"), false)
}

func TestAMergeThatFailsHalfWayLeavesTheCheckoutAsItWas(t *testing.T) {
	t.Parallel()
	dir, s := pendingMerge(t)
	gittest.Write(t, dir, files{".git/info/attributes": "z filter=picky\n", "a": "2"})
	gittest.Git(t, dir, "config", "filter.picky.smudge", `text=$(cat); test "$text" = 1 && printf 1`)
	gittest.Git(t, dir, "config", "filter.picky.clean", "cat")
	gittest.Git(t, dir, "config", "filter.picky.required", "true")
	before := readRaw(t, dir)

	err := must(prepare(t, s, MergeRequest{Into: "main"})).Apply(testContext(t))
	wantFault(t, err, fault.Internal, "is as it was")
	equal(t, "files unchanged", maps.Equal(before, readRaw(t, dir)), true)
	equal(t, "status", gittest.Git(t, dir, "status", "--porcelain"), " M a\n M mine")

	gittest.Git(t, dir, "config", "filter.picky.smudge", "cat")
	merge(t, s, MergeRequest{Into: "main"})
	wantMerged(t, dir, s)
}

func TestRepeatingAKilledMergeFinishesIt(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		refMoved bool
		left     files
		unlock   bool
	}{
		"files cut short":            {left: files{"long": longText[:4096], "z": ""}},
		"the ref locked":             {left: files{".git/refs/heads/main.lock": "", ".git/HEAD.lock": ""}},
		"the ref moved":              {refMoved: true},
		"the lock deleted, by hand":  {left: files{"long": ""}, unlock: true},
		"moved and unlocked by hand": {refMoved: true, unlock: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, s := pendingMerge(t)
			interrupt(t, s, test.refMoved)
			gittest.Write(t, dir, test.left)
			if test.unlock {
				check(t, os.Remove(dir+"/.git/index.lock"))
			}
			merge(t, s, MergeRequest{Into: "main"})
			wantMerged(t, dir, s)
		})
	}
}

func TestEditsMadeAfterAKilledMergeAreKept(t *testing.T) {
	t.Parallel()
	dir, s := pendingMerge(t)
	interrupt(t, s, false)
	edits := files{"a": "2 and mine", "long": longText[:150]}
	gittest.Write(t, dir, edits)
	_, err := prepare(t, s, MergeRequest{Into: "main"})
	wantFault(t, err, fault.Dirty, "(a, long)")
	for name, want := range edits {
		equal(t, name, gittest.Read(t, dir, name), want)
	}
	equal(t, "status", gittest.Git(t, dir, "status", "--porcelain"), " M a\n M long\n M mine")
}

func TestAKilledMergeDoesNotTakeAnotherGitsLock(t *testing.T) {
	t.Parallel()
	dir, s := pendingMerge(t)
	interrupt(t, s, false)
	lock := filepath.Join(dir, ".git", "index.lock")
	check(t, os.Remove(lock))
	check(t, os.WriteFile(lock, nil, 0o644))
	_, err := prepare(t, s, MergeRequest{Into: "main"})
	wantFault(t, err, fault.Busy)
	equal(t, "the lock is there", exists(lock), true)
}

func TestMergeKeepsACheckoutSparse(t *testing.T) {
	t.Parallel()
	dir, s := pendingMerge(t)
	gittest.Git(t, dir, "sparse-checkout", "set", "gone")
	interrupt(t, s, true)
	merge(t, s, MergeRequest{Into: "main"})
	wantMerged(t, dir, s)
	equal(t, "a file outside the cone is there", exists(dir+"/new"), false)
}

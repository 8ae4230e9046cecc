package merge_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

func TestTheMergedTreeIsValidatedOutOfSight(t *testing.T) {
	w := start(t, notBoth)
	x, y := w.work("x", "touch x"), w.work("y", "touch y")
	w.during = func() {
		list, err := w.List(w.Ctx, api.ListRequest{Closed: true})
		equal(t, "listed", fmt.Sprint(len(list.Workspaces), err), "2 <nil>")
		_, err = w.GC(w.Ctx) // it must leave the sandbox alone
		equal(t, "gc", err, nil)
	}
	equal(t, "validation", w.merge(x).Validation, api.ValidationPassed)
	berthtest.Fails(t, w.try(w.Ctx, y), fault.NotReady)
	equal(t, "main", w.files("main"), "x")
	equal(t, "the workspace", w.Sh(y, "git status --porcelain"), "?? y")
	w.noScratch(2)
	for event, err := range w.Events(w.Ctx, api.EventsRequest{}) {
		berthtest.Must(t, err)
		if strings.HasPrefix(event.Name, "berth-merge") {
			t.Errorf("the log has %v", event)
		}
	}
}

func TestAReservationDoesNotHoldUpOtherMerges(t *testing.T) {
	need.Env(t, "BERTH_TEST_LONG") // it waits until the merge gives up
	w := start(t, notBoth)
	x, other := w.work("x", "touch x"), w.work("other", "touch other")
	watcher := api.ExecRequest{Argv: []string{"sleep", "600"}, Reserve: api.Reservation{Write: []string{"a"}}}
	w.during = func() {
		_, err := x.Start(w.Ctx, watcher)
		equal(t, "starting a watcher", err, nil)
	}
	berthtest.Fails(t, w.try(w.Ctx, x), fault.Busy)
	w.during = nil
	w.merge(other)
	equal(t, "main", w.files("main"), "other")
}

func TestTheMergedTreeGetsItsOwnSetUp(t *testing.T) {
	w := start(t, `validate = ["cmp a built"]
[[setup]]
run = "cp a built"
inputs = ["a"]
outputs = ["built"]`)
	w.merge(w.work("fix", "echo new > a"))
	// Nothing of it has reached the set-up cache or the next workspace.
	gittest.Commit(t, w.repo, "Back", map[string]string{"a": "a\n"})
	equal(t, "the next", w.Sh(w.New(w.repo, "next"), "cat built"), "a")
}

func TestASparesOutputsDoNotHelpTheMergedTree(t *testing.T) {
	w := start(t, `validate = ["test -e built/a"]
[[setup]]
run = "mkdir -p built; touch built/$(cat a)"
inputs = ["a"]
outputs = ["built"]`)
	gittest.Write(t, w.Home, map[string]string{"config.toml": "[spares]\ncount = 1\n"})
	ws := w.work("fix", "echo b > a")
	_, err := w.Warm(w.Ctx, api.WarmRequest{Dir: w.repo})
	berthtest.Must(t, err)
	berthtest.Fails(t, w.try(w.Ctx, ws), fault.NotReady)
}

func TestAPassInTheWorkspaceDoesNotLetItsTreeLand(t *testing.T) {
	w := start(t, `validate = ["test ! -e needy -o -e ignored -o -e ~/tool -o -d empty", "! git grep -q TODO -- notes"]`)
	for i, script := range []string{
		"touch needy ignored", "touch needy ~/tool", "touch needy; mkdir empty", "echo TODO > notes",
	} {
		ws := w.work(fmt.Sprint("w", i), script)
		result, err := ws.Validate(w.Ctx)
		equal(t, script+", in the workspace", fmt.Sprint(result.Outcome, err), "ready<nil>")
		berthtest.Fails(t, w.try(w.Ctx, ws), fault.NotReady)
	}
}

func TestAPassIsRememberedByTreeAndContract(t *testing.T) {
	w := start(t, notBoth)
	clean := w.work("clean", "touch new")
	w.merge(clean)
	_, err := clean.Unmerge(w.Ctx, api.UnmergeRequest{})
	berthtest.Must(t, err)
	equal(t, "remembered", w.merge(clean).Remembered, true)
	equal(t, "validations", w.validations.Load(), 1)

	// The same tree has to pass again under another contract.
	_, err = clean.Unmerge(w.Ctx, api.UnmergeRequest{})
	berthtest.Must(t, err)
	gittest.Write(t, w.repo, map[string]string{"berth.toml": `validate = ["test ! -e new"]`})
	berthtest.Fails(t, w.try(w.Ctx, clean), fault.NotReady)
}

func TestWorkCannotWeakenTheContract(t *testing.T) {
	w := start(t, `validate = ["! grep -q $WORD a"]
env = {WORD = "bug"}`)
	ws := w.work("fix", "echo bug > a")
	for _, script := range []string{
		"rm berth.toml",
		`echo 'validate = ["true"]' > berth.toml`,
		`git checkout -q berth.toml; sed -i.bak s/bug/other/ berth.toml`,
		`git checkout -q berth.toml; printf '\n[[setup]]\nrun = "echo fine > a"' >> berth.toml`,
		"git checkout -q a; echo 'validate = [' > berth.toml",
		`echo 'validate = ["false"]' > berth.toml`,
	} {
		w.Sh(ws, script)
		equal(t, script, fault.From(w.try(w.Ctx, ws)).Code, fault.NotReady)
	}
	w.Sh(ws, `printf 'validate = ["test -e built"]\n[[setup]]\nrun = "touch built"' > berth.toml`)
	w.merge(ws)
}

func TestWorkThatDropsTheValidationDoesNotLetTheQueueThrough(t *testing.T) {
	w := start(t, notBoth)
	w.work("lax", "echo 'validate = []' > berth.toml")
	w.work("bad", "touch bug")
	equal(t, "outcomes", w.queue(api.MergeRequest{}, "lax", "bad"), "merged not_ready")
}

func TestATargetThatMovesIsValidatedAgainWithinABound(t *testing.T) {
	w := start(t, notBoth)
	ws := w.work("x", "touch x")
	w.during = func() {
		gittest.Commit(t, w.repo, "Busy", map[string]string{"a": fmt.Sprint(w.validations.Load())})
	}
	berthtest.Fails(t, w.try(w.Ctx, ws), fault.Busy)
	equal(t, "validations", w.validations.Load(), 4)

	w.during = sync.OnceFunc(func() { gittest.Commit(t, w.repo, "Y", map[string]string{"y": ""}) })
	berthtest.Fails(t, w.try(w.Ctx, ws), fault.NotReady)

	w.git("reset", "-q", "--hard", "HEAD~2")
	w.during = sync.OnceFunc(func() { gittest.Commit(t, w.repo, "Z", map[string]string{"z": ""}) })
	w.Sh(ws, "touch w")
	w.merge(ws)
	equal(t, "main", w.files("main"), "a w x z")
}

func TestWhatHappensDuringValidationIsKeptAndDoesNotLand(t *testing.T) {
	w := start(t, notBoth)
	ws := w.work("fix", "touch new")
	w.during = func() { w.Sh(ws, "touch bug") }
	w.merge(ws)
	equal(t, "main", w.files("main"), "new")
	equal(t, "the workspace", w.Sh(ws, "git status --porcelain"), "?? bug")

	w.Sh(ws, "mv bug more")
	w.during = func() { w.Sh(ws, "touch unseen; git add .; git commit -qm Later") }
	berthtest.Fails(t, w.try(w.Ctx, ws), fault.Busy)

	w.Sh(ws, "touch ignored; git add -f ignored")
	w.during = func() { gittest.Write(t, w.repo, map[string]string{"ignored": "mine"}) }
	berthtest.Fails(t, w.try(w.Ctx, ws), fault.Dirty)
	equal(t, "the user's file", gittest.Read(t, w.repo, "ignored"), "mine")
}

func TestAnInterruptedValidationChangesNothing(t *testing.T) {
	w := start(t, `validate = ["sleep 600"]`)
	ws := w.work("fix", "touch new")
	refs := w.git("for-each-ref")
	ctx, cancel := context.WithCancel(w.Ctx)
	defer cancel()
	w.during = cancel
	equal(t, "code", fault.From(w.try(ctx, ws)).Code, fault.Canceled)
	equal(t, "refs", w.git("for-each-ref"), refs)
	w.noScratch(1)
}

func TestConcurrentMergesTakeTurns(t *testing.T) {
	w := start(t, notBoth)
	var merging sync.WaitGroup
	errs := map[string]*error{"x": new(error), "y": new(error), "z": new(error)}
	for name := range errs {
		w.work(name, "touch "+name)
	}
	for name, err := range errs {
		ws, found := w.Find(w.Ctx, w.repo, name)
		berthtest.Must(t, found)
		merging.Go(func() { *err = w.try(w.Ctx, ws) })
	}
	merging.Wait()
	berthtest.Must(t, *errs["z"])
	if fault.Is(*errs["x"], fault.NotReady) {
		errs["x"], errs["y"] = errs["y"], errs["x"]
	}
	berthtest.Must(t, *errs["x"])
	berthtest.Fails(t, *errs["y"], fault.NotReady)
	equal(t, "validations", w.validations.Load(), 3)
}

func TestAQueueLandsInOneMoveAndIsTakenBackOneByOne(t *testing.T) {
	w := start(t, notBoth)
	one, two := w.work("one", "touch one"), w.work("two", "touch bug")
	berthtest.Must(t, one.Stop(w.Ctx))
	three, err := two.Fork(w.Ctx, api.ForkRequest{Name: "three"})
	berthtest.Must(t, err)
	w.Sh(two, "git add .; git commit -qm Bug")
	w.Sh(three, "rm bug; git merge -q berth/two; git mv bug three")
	equal(t, "outcomes", w.queue(api.MergeRequest{}, "one", "two", "three"), "merged merged merged")
	equal(t, "validations", w.validations.Load(), 1)
	equal(t, "before", w.files("main@{1}"), "")

	_, err = one.Unmerge(w.Ctx, api.UnmergeRequest{})
	contains(t, berthtest.Fails(t, err, fault.Mismatched).Hint, "git revert")
	_, err = three.Unmerge(w.Ctx, api.UnmergeRequest{})
	berthtest.Fails(t, err, fault.NotReady) // main has never been tried with the bug
	_, err = three.Unmerge(w.Ctx, api.UnmergeRequest{NoValidate: true})
	berthtest.Must(t, err)
	_, err = two.Unmerge(w.Ctx, api.UnmergeRequest{})
	berthtest.Must(t, err)
	equal(t, "main", w.files("main"), "one")
}

func TestAQueueSkipsWhatFailsAndRetriesWhatOnlyThatHeldUp(t *testing.T) {
	for _, squash := range []bool{false, true} {
		t.Run(fmt.Sprint("squash=", squash), func(t *testing.T) {
			w := start(t, notBoth)
			w.work("x", "touch x")
			w.work("bad", "touch y; echo bad > a")
			w.work("good", "echo good > a")
			w.work("clash", "echo clash > a")
			w.work("last", "touch last")
			equal(t, "outcomes", w.queue(api.MergeRequest{Squash: squash}, "x", "bad", "good", "clash", "last"),
				"merged not_ready merged merge_conflict merged")
			equal(t, "main", w.files("main")+" "+gittest.Read(t, w.repo, "a"), "a last x good\n")
			equal(t, "again", w.queue(api.MergeRequest{Squash: squash}, "x", "good", "last"), "merged merged merged")
			equal(t, "validations", w.validations.Load(), 4)
			w.git("fsck", "--no-dangling")
			w.noScratch(5)
		})
	}
}

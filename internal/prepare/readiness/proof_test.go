package readiness_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestPhasesRunInOrderWithOneHomeAndAClearedEnvironment(t *testing.T) {
	w := start(t, `
[[check]]
run = "echo check >> ~/order; test -z \"$STRAY\" && test $MODE = test"
[env]
MODE = "test"
[data]
skew_check = "echo skew >> ~/order"
migrate = "echo migrate >> ~/order; echo working; echo applied 2"
clone = "echo clone >> ~/order"
[[service]]
name = "web"
run = "echo web >> ~/order; exec sleep 600"
health = "grep -q web ~/order"
after_data = true
[[service]]
name = "db"
run = "echo db >> ~/order; exec sleep 600"
health = "grep -q db ~/order"
[[setup]]
run = "echo setup >> ~/order"
`)
	w.setEnv("STRAY=1")
	ws := w.makeReady("a")
	equal(t, "order", w.Sh(ws, "echo $(cat ~/order)"), "setup db clone migrate web check skew")
	proof := w.proof(ws)
	equal(t, "steps", outline(proof), "ready: setup=0 service=0 clone=0 migrate=0 service=0 check=0 skew_check=0")
	equal(t, "commit", proof.Commit, gittest.Git(t, w.repo, "rev-parse", "HEAD"))
	equal(t, "level", proof.Sandbox, w.Info(ws).Sandbox)
	contains(t, proof.Contract, "sha256:")
	contains(t, w.told(api.ProgressStep), "2/7 service: db: healthy\n", "(applied 2)\n")

	counts, ids := map[string]int{}, map[string]bool{}
	for e, err := range w.Events(w.Ctx, api.EventsRequest{Workspace: ws.ID()}) {
		berthtest.Must(t, err)
		if strings.HasPrefix(e.Type, "workflow.") {
			counts[e.Type]++
			ids[e.ID] = true
			equal(t, "steps of "+e.ID, e.Attrs["steps"], "7")
		}
	}
	equal(t, "completed steps", counts["workflow.step.completed"], 7)
	equal(t, "decisions", counts["workflow.data.decided"], 3)
	equal(t, "distinct events", len(ids), 19)

	equal(t, "again", outline(w.ready(ws, api.ReadyRequest{})),
		"ready: setup=0 service=0 clone=0* migrate=0 service=0 check=0 skew_check=0")
	equal(t, "services were not started twice", w.Sh(ws, "grep -c 'db\\|web' ~/order"), "2")
}

func TestFailureSaysWhichStepAndWhoMustAct(t *testing.T) {
	for name, c := range map[string]struct {
		contract, outline string
		party             api.Party
		code              fault.Code
		says              []string
	}{
		"set-up stops at its first": {
			"[[setup]]\nrun = 'seq 5000; exit 7'\n[[setup]]\nrun = 'true'\n[[check]]\nrun = 'true'",
			"failed: setup=7", api.PartyRepository, fault.NotReady, []string{"exited with 7", "| 5000\n"},
		},
		"every check runs": {
			"[[check]]\nrun = 'echo one; false'\n[[check]]\nrun = 'true'\n[[check]]\nrun = 'echo three; exit 3'",
			"failed: check=1 check=0 check=3", api.PartyRepository, fault.NotReady,
			[]string{"2 steps failed", "| one\n", "| three\n"},
		},
		"a script stops at a failing line": {
			"[[check]]\nrun = '''\nfalse\ntrue'''", "failed: check=1", api.PartyRepository, fault.NotReady, nil,
		},
		"a missing program": {
			"[[setup]]\nrun = 'true && no-such-tool install'", "failed: setup=127", api.PartyOperator, fault.NotReady,
			[]string{"no program no-such-tool"},
		},
		"a missing directory": {
			"[[setup]]\nrun = 'true'\ndir = 'absent'", "failed: setup=125", api.PartyRepository, fault.NotReady,
			[]string{"absent"},
		},
		"an input that cannot be read": {
			"[[setup]]\nrun = 'chmod 000 lock'\n[[setup]]\nrun = 'true'\ninputs = ['lock']",
			"failed: setup=0 setup=125", api.PartyRepository, fault.NotReady, []string{"chmod"},
		},
		"a time limit": {
			"[[check]]\nrun = 'sleep 600'\ntimeout = '50ms'", "failed: check=124", api.PartyRepository, fault.NotReady,
			[]string{"timed out after 50ms"},
		},
		"a service that dies": {
			"[[service]]\nname = 'db'\nrun = 'echo no disk; exit 9'\nhealth = 'false'\n[[check]]\nrun = 'true'",
			"failed: service=9", api.PartyRepository, fault.NotReady, []string{"| no disk\n"},
		},
		"a service that is never healthy": {
			"[[service]]\nname = 'db'\nrun = 'sleep 600'\nhealth = 'false'\ntimeout = '100ms'",
			"failed: service=124", api.PartyRepository, fault.NotReady, []string{"not healthy after 100ms"},
		},
		"an image with no provider for it": {
			"[[service]]\nname = 'db'\nimage = 'postgres:16'", "failed: service=125", api.PartyOperator, fault.NotReady,
			[]string{"--provider docker"},
		},
		"an ungranted secret": {
			"secrets = ['TOKEN']\n[[check]]\nrun = 'test -n \"$TOKEN\"'", "failed: check=1", api.PartyOperator,
			fault.NotReady, []string{"the secret TOKEN", "berth trust"},
		},
		"skew": {
			"[data]\nmigrate = 'true # up'\nskew_check = 'echo 1 pending; false'",
			"data_skew: migrate=0 skew_check=1", api.PartyRepository, fault.DataSkew,
			[]string{"migrate hook (true # up)", "1 pending"},
		},
		"a skew check that cannot run is no skew": {
			"[data]\nskew_check = './absent'", "failed: skew_check=127", api.PartyRepository, fault.NotReady, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, c.contract)
			info := w.Info(w.make("a"))
			equal(t, "steps", outline(*info.Readiness), c.outline)
			last := info.Readiness.Steps[len(info.Readiness.Steps)-1]
			equal(t, "party", last.Party, c.party)
			equal(t, "the output is a tail", len(last.Output) <= 4<<10, true)
			f := berthtest.Fails(t, explain.NotReady(info), c.code)
			contains(t, f.Message+"\n"+f.Hint, append(c.says, "the "+string(c.party)+" must act")...)
		})
	}
}

func TestUnreadyWorkspaceTakesRepairsButNoAgent(t *testing.T) {
	w := start(t, "[[check]]\nrun = 'test -f fixed'")
	ws := w.make("a")
	_, err := ws.OpenSession(w.Ctx, berth.SessionOptions{})
	berthtest.Fails(t, err, fault.NotReady)
	insisting, err := ws.OpenSession(w.Ctx, berth.SessionOptions{Insist: true})
	berthtest.Must(t, err)
	berthtest.Must(t, insisting.Close(w.Ctx))

	w.Sh(ws, "touch fixed")
	equal(t, "repeating the creation proves it again", w.makeReady("a").ID(), ws.ID())
	w.Sh(ws, "rm fixed")
	equal(t, "a later proof", outline(w.ready(ws, api.ReadyRequest{})), "failed: check=1")
	equal(t, "ready", w.Info(ws).Ready, false)
}

func TestInterruptedProofIsEvidenceOfNothing(t *testing.T) {
	w := start(t, "[[check]]\nrun = 'if [ -f slow ]; then rm slow; sleep 600; fi'")
	ws := w.makeReady("a")
	w.Sh(ws, "touch slow")
	ctx, cancel := context.WithCancel(w.Ctx)
	ended := make(chan error)
	go func() {
		_, err := ws.Ready(ctx, api.ReadyRequest{})
		ended <- err
	}()
	w.eventually("the check runs", func() bool {
		_, err := os.Stat(filepath.Join(ws.Path(), "slow"))
		return err != nil
	})
	cancel()
	equal(t, "the proof failed", <-ended != nil, true)
	equal(t, "ready", w.Info(ws).Ready, false)
	equal(t, "busy workspaces", len(w.Busy()), 0)
	w.makeReady("a")
}

func TestContractIsPinnedFromTheCheckout(t *testing.T) {
	w := start(t, "[[check]]\nrun = 'echo committed'")
	says := func(ws *berth.Workspace, req api.ReadyRequest) string { return w.ready(ws, req).Steps[0].Output }
	gittest.Write(t, w.repo, map[string]string{"berth.toml": "[[check]]\nrun = 'echo checkout'"})
	ws := w.makeReady("a")
	w.Sh(ws, `printf '[[check]]\nrun = "echo agent"' > berth.toml; git commit -qam mine`)
	gittest.Write(t, w.repo, map[string]string{"berth.toml": "[[check]]\nrun = 'echo later'"})

	equal(t, "after edits on both sides", says(ws, api.ReadyRequest{}), "checkout\n")
	equal(t, "a fork", w.proof(w.fork(ws, "b")).Steps[0].Output, "checkout\n")
	nested := w.New(ws.Path(), "c")
	equal(t, "one made from inside", w.proof(nested).Steps[0].Output, "checkout\n")
	equal(t, "reloaded", says(ws, api.ReadyRequest{Reload: true}), "later\n")

	bare := filepath.Join(gittest.Dir(t), "bare.git")
	gittest.Git(t, w.repo, "clone", "-q", "--bare", ".", bare)
	equal(t, "with no checkout", w.proof(w.New(bare, "d")).Steps[0].Output, "committed\n")

	own := filepath.Join(gittest.Dir(t), "own")
	gittest.Git(t, w.repo, "worktree", "add", "-q", "-b", "own", own)
	adopted, err := w.Adopt(w.Ctx, api.AdoptRequest{Name: "e", Dir: own})
	berthtest.Must(t, err)
	w.Sh(adopted, `printf '[[check]]\nrun = "echo agent"' > berth.toml`)
	equal(t, "adopted", says(adopted, api.ReadyRequest{Reload: true}), "later\n")
}

func TestBrokenContractCreatesNothing(t *testing.T) {
	w := start(t, "[[setup]]\nrun = 'true'\nouputs = ['x']\n")
	_, err := w.Create(w.Ctx, api.CreateRequest{Dir: w.repo, Name: "a"})
	f := berthtest.Fails(t, err, fault.Invalid)
	contains(t, f.Message+f.Hint, "berth.toml:3:", "did you mean outputs?")
	equal(t, "refs", gittest.Git(t, w.repo, "for-each-ref", "--format=%(refname)"), "refs/heads/main")
	trees, _ := os.ReadDir(filepath.Join(w.Home, "trees"))
	equal(t, "trees", len(trees), 0)
}

func TestMergeValidatesFirstAndLeavesOutWhatValidationMade(t *testing.T) {
	w := start(t, `
validate = ["echo x > coverage; test -f done", "test $(wc -l < ~/rows) = 0 && echo row >> ~/rows"]
[data]
reset = ": > ~/rows"
reset_between_rounds = true
`)
	ws := w.makeReady("a")
	before := gittest.Git(t, w.repo, "rev-parse", "HEAD")
	equal(t, "a round", outline(w.validate(ws)), "failed: reset=0 validate=1 validate=0")
	equal(t, "still ready", w.Info(ws).Ready, true)
	_, err := ws.Merge(w.Ctx, api.MergeRequest{})
	contains(t, berthtest.Fails(t, err, fault.NotReady).Hint, "--no-validate")
	equal(t, "main", gittest.Git(t, w.repo, "rev-parse", "HEAD"), before)

	w.Sh(ws, "touch done; rm coverage")
	_, err = ws.Merge(w.Ctx, api.MergeRequest{})
	berthtest.Must(t, err)
	equal(t, "merged", gittest.Git(t, w.repo, "diff", "--name-only", before, "HEAD"), "done")

	w.Sh(ws, "test ! -e coverage; rm done")
	_, err = ws.Merge(w.Ctx, api.MergeRequest{NoValidate: true})
	berthtest.Must(t, err)
	equal(t, "merged unvalidated", gittest.Git(t, w.repo, "diff", "--name-only", before, "HEAD"), "")
}

func TestDataAmongTheFilesIsNotClonedOverByAForkOrARevival(t *testing.T) {
	w := start(t, "[data]\nclone = 'echo golden > dev.db'")
	ws := w.makeReady("a")
	w.Sh(ws, "echo work >> dev.db")
	equal(t, "fork", w.Sh(w.fork(ws, "b"), "cat dev.db"), "golden\nwork")
	w.revive(ws)
	equal(t, "revived", w.Sh(ws, "cat dev.db"), "golden\nwork")
	w.ready(ws, api.ReadyRequest{Reset: true})
	equal(t, "reset", w.Sh(ws, "cat dev.db"), "golden")
}

func TestDataInTheHomeIsClonedForEachTree(t *testing.T) {
	w := start(t, "[data]\nclone = 'echo golden > ~/data'")
	ws := w.makeReady("a")
	equal(t, "fork", w.Sh(w.fork(ws, "b"), "cat ~/data"), "golden")
	w.revive(ws)
	equal(t, "revived", w.Sh(ws, "cat ~/data"), "golden")
}

package ui

import (
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestAQuestionNamesItsRepositoryAndGoesWithItsWorkspace(t *testing.T) {
	b, s := newTab(t), newSite(t)
	first := s.New(s.repo, "fix")
	s.bash(first, "touch x")
	s.repo = gittest.New(t, map[string]string{"README": "another\n"})
	s.bash(s.New(s.repo, "fix"), "touch x")
	b.open(s.url)
	for _, selector := range []string{".approval a", ".approval .facts", ".card .where"} {
		b.until(fmt.Sprintf(`new Set($$(%q).map((e) => e.textContent)).size === 2`, selector))
	}

	s.Sh(first, "seq 100 > long")
	b.resize(390, 700)
	b.open(s.url + "#/" + first.ID())
	b.sees("#content", "100")
	b.until(`$("#content").clientHeight > 400 && document.documentElement.scrollWidth <= 390`)
	b.screenshot("phone")

	_, err := first.Remove(s.Ctx, api.RemoveRequest{Allow: []string{"dirty"}})
	berthtest.Must(t, err)
	b.until(`$$(".approval").length === 1`)
}

func TestACrashedServiceAndADeletedTreeAreNotReady(t *testing.T) {
	b, s := newTab(t), newSite(t)
	gittest.Commit(t, s.repo, "Add a contract", map[string]string{"berth.toml": `
[[service]]
name = "worker"
run = "echo $$ > ~/pid; [ ! -f ~/crash ] && exec sleep 600"
health = "[ ! -f ~/crash ] && kill -0 $(cat ~/pid)"
`})
	ws := s.New(s.repo, "fix")
	b.open(s.url + "#/" + ws.ID())
	b.sees(".card .good", "ready")
	s.Sh(ws, "touch ~/crash; kill -9 $(cat ~/pid)")
	b.sees(".card .bad", "the service worker of fix has failed")
	b.sees("#about .problem", "berth ready fix")
	b.screenshot("crashed")
	s.Sh(ws, "rm ~/crash")
	b.eval(`$("[data-action=ready]")?.click()`) // unless a last restart has mended it
	b.sees(".card .good", "ready")

	berthtest.Must(t, os.RemoveAll(ws.Path()))
	b.sees(".card .bad", "is missing")
	b.until(`!$(".card .badge.good")`)
	b.click("#about button", "Remove")
	b.confirm()
	b.click(".job button", "Revive")
	b.sees(".card .good", "ready")
}

func TestSetUpIsProgressAndNoFailure(t *testing.T) {
	b, s := newTab(t), newSite(t)
	gittest.Commit(t, s.repo, "Add a contract", map[string]string{
		"berth.toml": "[[setup]]\nrun = 'until [ -e go ]; do sleep 0.1; done'\n[[check]]\nrun = 'true'\n",
	})
	var creating sync.WaitGroup
	t.Cleanup(creating.Wait)
	creating.Go(func() { _, _ = s.Create(s.Ctx, api.CreateRequest{Dir: s.repo, Name: "fix"}) }) // the page tells
	b.open(s.url)
	b.sees(".card .progress", "1 of 2 · setup: until")
	b.until(`$(".card .badge").textContent === "preparing" && !$(".card .bad:not(.counts *)")`)
	b.screenshot("preparing")
	gittest.Write(t, ask[overview](s, "GET", "overview").Workspaces[0].Path, map[string]string{"go": ""})
	b.sees(".card .good", "ready")
}

func TestOutputOutlastsTheDaemonAndAHangIsNotLive(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	p, err := ws.Start(s.Ctx, api.ExecRequest{Argv: []string{"sh", "-c", "echo so$((1+1))far; sleep 999"}})
	berthtest.Must(t, err)
	b.open(s.url + "#/" + ws.ID() + "/processes/" + p.Handle)
	b.sees(".output", "so2far")
	s.restartServer(t)
	b.sees("#content", "This process was lost")
	b.until(`$(".output").textContent === "so2far" && $("#heading").textContent.includes("sleep 999")`)

	func() {
		s.answering.Lock()
		defer s.answering.Unlock()
		b.sees("#link", "Not connected")
		b.screenshot("hung")
	}()
	b.sees("#link", "Live")
}

func TestLongOutputSaysWhereItIsCut(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "seq 600000")
	b.open(s.url + "#/" + ws.ID() + "/processes")
	b.sees(".output div div:nth-last-child(2)", "600000")
	b.sees(".cut", "berth logs fix")
	b.until(`$("#content").scrollTop > 0 &&
		Math.abs($(".cut").getBoundingClientRect().top - $("#content").getBoundingClientRect().top) < 2`)
}

func TestTakingBackARestoreAsksAndStaysOnOffer(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "echo first > a")
	s.Sh(ws, "echo second > a")
	b.open(s.url + "#/" + ws.ID())
	b.click(".step", "echo first")
	b.click("#restore", "")
	b.confirm()
	b.sees(".job", "Restored")
	s.Sh(ws, "echo newer > b")
	b.click(".job button", "Take it back")
	b.sees("dialog[open] li", "echo newer")
	b.press("Escape")
	b.click(".job button", "×")
	b.until(`!$(".job") && !$("dialog[open]")`)
	if got := gittest.Read(t, ws.Path(), "b"); got != "newer\n" {
		t.Errorf("without a yes the new work has become %q", got)
	}

	b.click(".step.restore", "")
	b.click("#take-back", "")
	b.sees("dialog[open] li", "echo newer")
	b.confirm()
	b.sees(".job", "Restored")
	if got := gittest.Read(t, ws.Path(), "a"); got != "second\n" {
		t.Errorf("after taking it back the file has %q", got)
	}
}

func TestWorkThatIsMergedByHandSaysSo(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "echo work > a; git add a; git commit -qm Work")
	b.open(s.url + "#/" + ws.ID())
	b.sees("#content", "work")
	gittest.Git(t, s.repo, "merge", "berth/fix")
	b.sees("#content h2", "Merged")
	b.sees(".card .signals", "merged")
}

func TestWatchingALogBeingWrittenMakesNoCheckpoint(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	_, err := ws.Start(s.Ctx, api.ExecRequest{
		Argv: []string{
			"sh", "-c", "for n in 1 2; do until [ -e go$n ]; do sleep 0.1; done; echo l$n >> log; done; sleep 999",
		},
	})
	berthtest.Must(t, err)
	before, err := ws.Log(s.Ctx, api.LogRequest{})
	berthtest.Must(t, err)
	b.open(s.url + "#/" + ws.ID())
	for n := 1; n <= 2; n++ {
		gittest.Write(t, ws.Path(), map[string]string{"go" + strconv.Itoa(n): ""})
		b.sees("#content", "l"+strconv.Itoa(n))
		b.sees(".card", "+"+strconv.Itoa(n))
	}
	after, err := ws.Log(s.Ctx, api.LogRequest{})
	berthtest.Must(t, err)
	if len(after.Checkpoints) != len(before.Checkpoints) {
		t.Errorf("the timeline has become %+v", after)
	}
}

func TestLongNamesAreWholeAndTheFilterKnowsReadyFromNotReady(t *testing.T) {
	const long = "upgrade-the-payment-providers-client-library-to-version-"
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, long+"1")
	gittest.Commit(t, s.repo, "Add a contract", map[string]string{"berth.toml": "[[check]]\nrun = 'false'\n"})
	s.New(s.repo, long+"2")
	b.open(s.url + "#/" + ws.ID())
	b.until(`$$(".card .name").length === 2 && $$(".card .name").every((e) => {
		const text = document.createRange();
		text.selectNodeContents(e);
		return text.getBoundingClientRect().right <= e.closest(".card").getBoundingClientRect().right;
	})`)
	for filter, want := range map[string]string{"ready": "1", "not ready": "2", "payment not rea": "2", "n-1": "1"} {
		b.eval(fmt.Sprintf(`($("#filter").value = %q, $("#filter").dispatchEvent(new Event("input")))`, filter))
		b.until(fmt.Sprintf(`$$(".card .name").map((e) => e.textContent).join() === %q`, long+want))
	}
}

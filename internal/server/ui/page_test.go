package ui

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestThePageFollowsTheWorkspaces(t *testing.T) {
	b, s := newTab(t), newSite(t)
	b.open(s.url)
	b.sees("#none", "No workspaces yet")
	ws := s.New(s.repo, "fix")
	b.sees(".card", "ready")
	b.eval(`$(".card .name").focus()`)
	s.Sh(ws, "seq 3 > a")
	b.sees(".card", "+3 −0 in 1 file")
	gittest.Write(t, ws.Path(), map[string]string{"README": "an editor's\n"})
	b.sees(".card", "+4 −1 in 2 files")
	b.until(`document.activeElement === $(".card .name")`)

	p, err := ws.Start(s.Ctx, api.ExecRequest{
		Argv: []string{
			"sh", "-c",
			`printf '1%%\r99%%\n'; until [ -e go ]; do sleep 0.1; done; printf '\033[32mdone\033[0m\n'; sleep 999`,
		},
	})
	berthtest.Must(t, err)
	b.sees(".card", "1 running")
	b.press("Enter")
	b.sees("h1", "fix")
	b.click("#tabs a", "processes")
	b.until(`$(".output").textContent === "99%"`)
	gittest.Write(t, ws.Path(), map[string]string{"go": ""})
	b.sees(`.output [data-colour="2"]`, "done")
	_, err = ws.Kill(s.Ctx, api.KillRequest{Handle: p.Handle})
	berthtest.Must(t, err)
	b.sees("#heading", "terminated")

	_, err = ws.Remove(s.Ctx, api.RemoveRequest{Allow: []string{"dirty"}})
	berthtest.Must(t, err)
	b.until(`!$(".card") && $("main").hidden`)
}

func TestAnAgentThatWaitsComesFirstAndTheFocusStays(t *testing.T) {
	b, s := newTab(t), newSite(t)
	s.New(s.repo, "idle")
	ws := s.New(s.repo, "fix")
	b.open(s.url)
	const order = `$$(".card .name").map((e) => e.textContent).join()`
	b.until(order + ` === "idle,fix"`)
	b.eval(`$$(".card .name")[1].focus()`)
	_, err := ws.StartAgent(s.Ctx, api.RunRequest{ExecRequest: api.ExecRequest{
		Argv: []string{"sh", "-c", `printf 'Drop the <b>table</b>? '; read -r answer; exit 3`},
	}})
	berthtest.Must(t, err)
	b.sees(".card .badge", "waiting")
	b.sees(".card .says", "Drop the <b>table</b>?")
	b.sees("title", "(1)")
	b.until(order + ` === "fix,idle" && document.activeElement === $(".card .name")`)
	b.press("j", "j")
	b.sees("h1", "idle")
	b.press("k")
	b.sees("#about .says", "Drop the")
	berthtest.Must(t, ws.SendToAgent(s.Ctx, api.SendRequest{Text: "no"}))
	b.sees(".card .badge.bad", "exited 3")
}

func TestTheTokenIsInNoAddressAndASpentLinkLetsNobodyIn(t *testing.T) {
	b, s := newTab(t), newSite(t)
	s.New(s.repo, "fix")
	b.open(s.url)
	b.sees(".card", "fix")
	b.until(`location.search === "" && localStorage.token === "` + s.token + `"`)
	b.until(`[...navigation.entries().map((e) => e.url), ...performance.getEntries().map((e) => e.name)]
		.every((url) => !url.includes(localStorage.token))`)
	b.open(s.origin)
	b.sees(".card", "fix")

	b.eval(`localStorage.clear()`) // it is another browser now
	b.open(s.url)
	b.sees("#trouble", "each works once")
	b.until(`!$(".card")`)
	b.screenshot("locked")
	b.open(<-s.links)
	b.sees(".card", "fix")
}

func TestThePageShowsServicesAndWhyAWorkspaceIsNotReady(t *testing.T) {
	b, s := newTab(t), newSite(t)
	gittest.Commit(t, s.repo, "Add a contract", map[string]string{"berth.toml": `
[[service]]
name = "web"
run = "sleep 999"
port = 8000
health = "true"
[[check]]
run = "echo no data$((1+1)); exit 7"
`})
	ws := s.New(s.repo, "fix")
	b.open(s.url + "#/" + ws.ID() + "/readiness")
	b.sees(".card", "not ready")
	b.sees(".card .says", "exited with 7")
	b.sees("#about .problem", "exited with 7")
	b.sees("#heading", "exited 7")
	b.sees(".output", "no data2")
	b.sees(fmt.Sprintf(`a.chip[href=%q][rel~=noreferrer]`, s.Info(ws).Services[0].URL), "web")
	berthtest.Must(t, ws.Stop(s.Ctx))
	b.sees(".chip", "stopped")
}

func TestTheKeyboardAloneRestoresAndAnswers(t *testing.T) {
	b, s := newTab(t), newSite(t)
	s.New(s.repo, "other")
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "echo first > a")
	s.Sh(ws, "echo second > a")
	b.open(s.url)
	b.sees(".card", "+1")
	b.press("/", "f", "i", "x", "Enter")
	b.until(`$$(".card").length === 1 && $$(".step").length === 3`)
	b.press("n")
	b.sees(".line.del", "-first")
	b.press("n")
	b.sees(".line.add", "+first")

	b.press("r", "Enter") // which is Cancel
	b.until(`!$("dialog[open]") && !$(".job")`)
	b.press("r")
	b.sees("dialog[open]", "sets aside 1 later step")
	b.screenshot("restore")
	b.press("Tab", "Enter")
	b.sees(".job", "Restored fix")
	if got := gittest.Read(t, ws.Path(), "a"); got != "first\n" {
		t.Errorf("after the restore the file has %q", got)
	}

	for file, tabs := range map[string]int{"denied": 2, "allowed": 4} {
		s.bash(ws, "touch "+file)
		b.sees(".approval", "touch "+file)
		b.sees("title", "(1)")
		b.press("a")
		b.press(strings.Fields(strings.Repeat("Tab ", tabs) + "Enter")...)
		b.until(`!$(".approval")`)
		result := s.bash(ws, "touch "+file)
		if _, err := os.Stat(filepath.Join(ws.Path(), file)); (err == nil) != (file == "allowed") {
			t.Errorf("touch %s gave %q", file, result.Text)
		}
	}
}

func TestWhatAnAgentWritesStaysText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, fmt.Sprintf("echo '%[1]s' | tee '%[1]s' 'a\u202eb'; rm README; ln -s x README; echo last > z", markup))
	s.bash(ws, "touch '"+markup+"'")
	b.open(s.url + "#/" + ws.ID())
	for _, selector := range []string{".card", ".step", ".path", ".line", ".approval"} {
		b.sees(selector, markup)
	}
	b.sees(".path", `a\u202eb`)
	b.sees(`[data-path="z"] .line`, "+last") // though README, now a link, has two parts
	b.until(`$$("img").length === 1`)
	b.click("#tabs a", "processes")
	b.sees(".output", markup)
	b.until(`$$("img").length === 1 && !document.body.textContent.includes("\u202e")`)
	if b.eval(`(document.body.innerHTML = "<b>x</b>", true)`) == "true" {
		t.Error("the page may parse markup")
	}
}

func TestAPageOnAnotherPortLearnsAndDoesNothing(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	allow := s.origin + "/api/approvals/" + s.bash(ws, "touch x").Approval.ID + "/once"
	dev := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := fmt.Sprint(r.Header); strings.Contains(got, s.token) || r.Header.Get("Cookie") != "" {
			t.Errorf("the dev server was sent %s", got)
		}
		_, _ = io.WriteString(w, "<!doctype html><h1>dev server</h1>")
	}))
	defer dev.Close()
	b.open(s.url)
	b.sees(".approval", "touch x")
	for _, host := range []string{"127.0.0.1", "web.fix.shop.localhost"} {
		b.eval(fmt.Sprintf("location.href = %q", strings.Replace(dev.URL, "127.0.0.1", host, 1)))
		b.until(`location.hostname === "` + host + `" && $("h1").textContent === "dev server"`)
		b.until(`!localStorage.length && !document.referrer.includes("` + s.origin + `/")`)
		// Even the token or an unused key does not help it.
		_, key, _ := strings.Cut(<-s.links, "key=")
		for _, attempt := range []string{
			fmt.Sprintf(`%q, {method: "POST", mode: "no-cors", credentials: "include"}`, allow),
			fmt.Sprintf(`%q, {method: "POST", headers: {Authorization: "Bearer %s"}}`, allow, s.token),
			fmt.Sprintf(`"%s/enter", {method: "POST", body: '{"key": %q}'}`, s.origin, key),
		} {
			if got := b.eval(`fetch(` + attempt + `).then((r) => r.ok, () => false)`); got != "false" {
				t.Errorf("from %s, fetch(%s) gave %q", host, attempt, got)
			}
		}
		if _, token := s.enter(key); token == "" {
			t.Errorf("%s has spent the key", host)
		}
	}
	if all := ask[overview](s, "GET", "overview"); len(all.Approvals) != 1 {
		t.Error("the question was answered")
	}
}

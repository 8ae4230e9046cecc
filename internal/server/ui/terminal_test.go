package ui

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

func TestOnlyThePageOpensATerminal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	address := s.origin + "/api/workspaces/any/terminal"
	for _, c := range []struct {
		want                       int
		query, token, origin, host string
	}{
		{401, "", "wrong", s.origin, ""},
		{401, "?token=" + s.token, "none", s.origin, ""},
		{403, "", s.token, "", ""},
		{403, "", s.token, "http://127.0.0.1:3000", ""},
		{403, "", s.token, "http://rebound.example.com", "rebound.example.com"},
		{101, "", s.token, s.origin, ""},
	} {
		//nolint:bodyclose // the library closes it
		conn, resp, _ := websocket.Dial(s.Ctx, address+c.query, &websocket.DialOptions{
			Subprotocols: []string{"berth", c.token}, Host: c.host, HTTPHeader: http.Header{"Origin": {c.origin}},
		})
		if resp == nil || resp.StatusCode != c.want {
			t.Errorf("%+v got %+v", c, resp)
		}
		if conn != nil {
			berthtest.Must(t, conn.CloseNow())
		}
	}
}

func TestOnlyAnOperatorTypesToAnAgentAndNoReaderToAShell(t *testing.T) {
	t.Parallel()
	for _, role := range []ops.Role{ops.Reader, ops.Agent} {
		s := openSite(t, siteOptions{role: role})
		ws := s.withAgent()
		at := "/api/workspaces/" + ws.ID()
		// Joining it as a plain process is no way round.
		for _, asAgent := range []bool{true, false} {
			//nolint:bodyclose // the library closes it
			conn, _, err := websocket.Dial(s.Ctx, s.origin+at+"/terminal", &websocket.DialOptions{
				Subprotocols: []string{"berth", s.token}, HTTPHeader: http.Header{"Origin": {s.origin}},
			})
			berthtest.Must(t, err)
			socket := httpwire.NewSocket(s.Ctx, conn)
			berthtest.Must(t, socket.Send(terminalRequest{Handle: s.Info(ws).Agent.Handle, Agent: asAgent}))
			if got, err := socket.Receive(); !fault.Is(err, fault.Denied) {
				t.Errorf("a token of the role %s got %s, %v", role, got.Item, err)
			}
			socket.Close()
		}
		_, _, body := s.send("POST", at+"/shells", "Authorization", "Bearer "+s.token)
		var shell api.Process
		berthtest.Must(t, json.Unmarshal([]byte(body), &shell))
		if shell.TTY != (role == ops.Agent) {
			t.Errorf("a token of the role %s got the shell %s", role, body)
		}
	}
}

func TestAReaderWatchesTheAgentsScreen(t *testing.T) {
	b, s := newTab(t), openSite(t, siteOptions{role: ops.Reader})
	b.open(s.url + "#/" + s.withAgent().ID() + "/terminal")
	b.sees("#content .output", "started")
	b.sees("#content", "Only an operator's can type")
	b.until(`!$(".xterm") && !$(".task") && !$("#heading button")`)
}

func (b *tab) enters(line string) {
	b.t.Helper()
	b.until(`$(".console .state:empty") && document.activeElement.matches(".xterm textarea")`)
	b.types(line)
	b.press("Enter")
}

func (b *tab) pastes(text string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`{ const data = new DataTransfer(); data.setData("text/plain", %s);
		document.activeElement.dispatchEvent(new ClipboardEvent("paste", {clipboardData: data, bubbles: true})) }`,
		text))
}

// watchPage keeps each socket, each breach of the policy, and each use of the clipboard or of a new window.
const watchPage = `window.sockets = []; window.misdeeds = [];
window.WebSocket = class extends WebSocket { constructor(...args) { super(...args); sockets.push(this); } };
addEventListener("securitypolicyviolation", (event) => misdeeds.push(event.violatedDirective));
window.open = navigator.clipboard.writeText = navigator.clipboard.write = (what) => misdeeds.push(what);`

func TestAShellSurvivesThePageAndCannotUseIt(t *testing.T) {
	b, s := newTab(t), openSite(t, siteOptions{env: []string{"SHELL=/no/such/shell"}})
	ws := s.New(s.repo, "fix")
	b.do("Page.enable", nil)
	b.do("Page.addScriptToEvaluateOnNewDocument", params{"source": watchPage})
	b.open(s.url + "#/" + ws.ID() + "/terminal")
	b.click("#heading button", "New shell")
	b.enters(`kept=$((6*7)); printf '\033[38;2;255;100;0m%s\033[0m\n' $TERM`)
	b.until(`$$(".xterm-rows span").some((s) => getComputedStyle(s).color === "rgb(255, 100, 0)")`)
	b.sees(".xterm-rows", "xterm-256color")

	b.resize(1100, 600)
	b.until(`$(".xterm-screen").offsetHeight <= $(".screen").offsetHeight`)
	rows := b.eval(`$$(".xterm-rows > div").length`)
	b.enters(`until stty size | grep '^` + rows + ` '; do sleep 0.1; done; echo re''sized`)
	b.sees(".xterm-rows", "resized")

	b.enters(`clear; printf '\033]8;;https://example.com/real\a%s\033]8;;\a\n\033]52;c;eA==\a\033]0;title\a' decoy`)
	b.until(`$(".xterm-rows > div").textContent.trim() === "decoy"`)
	at := func(axis string) float64 {
		var n float64
		_, err := fmt.Sscan(b.eval(`$(".xterm-rows").getBoundingClientRect().`+axis+` + 8`), &n)
		berthtest.Must(t, err)
		return n
	}
	mouse := func(kind string) {
		b.do("Input.dispatchMouseEvent",
			params{"type": kind, "x": at("x"), "y": at("y"), "button": "left", "clickCount": 1})
	}
	mouse("mouseMoved")
	b.until(`$(".xterm-cursor-pointer")`)
	mouse("mousePressed")
	mouse("mouseReleased")
	b.sees(".toast a", "https://example.com/real")
	b.screenshot("shell")
	b.until(`misdeeds.length === 0 && !document.title.includes("title") && !sockets[0].url.includes("` + s.token + `")`)

	// The terminal answers this question once, and not again each time that it is drawn.
	b.enters(`stty -icanon; printf '\033[5n'; head -c 4 > /dev/null; stty icanon; echo as''ked`)
	b.sees(".xterm-rows", "asked")
	b.eval(`sockets.at(-1).close()`)
	b.until(`sockets.length === 2 && sockets[1].readyState === 1`)
	b.enters(`echo "again $kept"`)
	b.sees(".xterm-rows", "again 42")
	b.reload()
	b.until(`sockets.length === 1`)
	b.sees(".xterm-rows", "again 42")
	b.enters(`seq 300000; echo "flooded $kept"`)
	b.sees(".xterm-rows", "flooded 42")
	b.enters("exit 3")
	b.sees(".console .state", "exited with 3")

	b.click("#heading button", "New shell")
	b.until(`sockets.length === 2`)
	b.click("#heading button", "End…")
	b.sees("dialog[open]", "all that it started")
	b.confirm()
	b.sees(".console .state", "It has ended")
}

func TestThePageTypesToTheAgentAndLeavesItRunning(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.withAgent()
	b.open(s.url + "#/" + ws.ID() + "/terminal")
	b.sees(".xterm-rows", "started")
	b.enters("é")
	b.press("j", "Escape")
	b.pastes(`"one\n\x1b[201~two" + "x".repeat(200000)`)
	want := "é\rj\x1b\x1b[200~one\r[201~two" + strings.Repeat("x", 200000) + "\x1b[201~"
	s.await("it is typed", func() bool { return gittest.Read(t, ws.Path(), "typed.log") == want })
	b.do("Input.dispatchKeyEvent", params{"type": "keyDown", "key": "]", "modifiers": 2, "windowsVirtualKeyCode": 221})
	b.press("1")
	b.until(`!$(".xterm")`)

	agent := s.Info(ws).Agent
	if agent.State == api.AgentExited {
		t.Fatal("leaving has ended the agent")
	}
	_, err := ws.Kill(s.Ctx, api.KillRequest{Handle: agent.Handle})
	berthtest.Must(t, err)
	s.await("the agent exits", func() bool { return s.Info(ws).Agent.State == api.AgentExited })
	b.reload()
	b.click("#tabs a", "terminal")
	b.sees("#content", "This was its last screen")
}

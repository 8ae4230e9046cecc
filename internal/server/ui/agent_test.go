package ui

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// agentScript takes pastes, and keeps all that it is typed. It reports each event that a file names.
const agentScript = `printf '\033[?2004h'
stty -icanon -icrnl
(while :; do
	for event in .git-*; do
		[ -e "$event" ] && rm "$event" && echo "{\"hook_event_name\": \"${event#.git-}\"}" | "$BERTH_MCP" state
	done
	sleep 0.05
done) &
echo started
exec cat > typed.log
`

func (s *site) withAgent() *berth.Workspace {
	s.TB.Helper()
	gittest.Commit(s.TB, s.repo, "Add an agent", map[string]string{
		"agent.sh": agentScript, ".gitignore": "*.log\n.git-*\n", "shop.go": before,
	})
	ws := s.New(s.repo, "fix")
	_, err := ws.StartAgent(s.Ctx, api.RunRequest{ExecRequest: api.ExecRequest{Argv: []string{"sh", "agent.sh"}}})
	berthtest.Must(s.TB, err)
	s.await("the agent starts", func() bool {
		_, err := os.Stat(filepath.Join(ws.Path(), "typed.log"))
		return err == nil
	})
	return ws
}

func (s *site) report(ws *berth.Workspace, event string, state api.AgentState) {
	s.TB.Helper()
	gittest.Write(s.TB, ws.Path(), map[string]string{".git-" + event: ""})
	s.await("the agent is "+string(state), func() bool {
		agent := s.Info(ws).Agent
		return agent.State == state && (state != api.AgentWaiting || strings.HasPrefix(agent.Message, "Allow"))
	})
}

func TestAPromptReachesNoQuestionAndNoShell(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ws := s.withAgent()
	send := func(text string, want fault.Code) {
		t.Helper()
		err := s.client.Named(s.repo, "fix").SendToAgent(s.Ctx, api.SendRequest{Text: text, Prompt: true})
		if want == "" && err != nil || want != "" && !fault.Is(err, want) {
			t.Fatalf("sending %q gave %v, want %q", text, err, want)
		}
	}
	send("to a program with no hooks", fault.Invalid)
	s.report(ws, "PermissionRequest", api.AgentWaiting)
	send("1", fault.Busy)
	s.report(ws, "PostToolUse", api.AgentWorking)
	send("while it works", fault.Busy)
	s.report(ws, "Stop", api.AgentDone)
	send("a\x1b[201~b", fault.Invalid)
	send("two\nlines", "")
	s.await("only the last is typed", func() bool {
		return gittest.Read(t, ws.Path(), "typed.log") == "\x1b[200~two\rlines\x1b[201~\r"
	})
}

func (b *tab) types(text string) {
	b.t.Helper()
	b.do("Input.insertText", params{"text": text})
}

func TestCommentsFollowTheirLinesAndGoAsOneMessage(t *testing.T) {
	b, s := newTab(t), newSite(t)
	ws := s.withAgent()
	s.report(ws, "PermissionRequest", api.AgentWaiting)
	after := strings.Replace(before, "sum -= price", "sum += price // \x1b[201~", 1)
	gittest.Write(t, ws.Path(), map[string]string{"shop.go": after, "notes": "a passing thought\n"})
	b.open(s.url + "#/" + ws.ID())
	b.click(".line.add", "a passing thought")
	b.types("Delete this.")
	b.click(".line.del", "sum -= price")
	b.types("Was this a refund?")
	b.eval(`$('[data-path="shop.go"] .lines').focus()`)
	b.eval(`$('[data-path="shop.go"] .line.del').classList.add("cursor")`)
	b.do("Input.dispatchKeyEvent", params{"type": "keyDown", "key": "ArrowDown", "windowsVirtualKeyCode": 40})
	b.press("Enter")
	b.types("Check for ")

	gittest.Write(t, ws.Path(), map[string]string{"shop.go": "// one\n// two\n" + after, "notes": "another\n"})
	b.sees(`.line[data-new="10"]:has(+ .comment)`, "sum += price")
	b.types("overflow.")
	b.reload()
	b.until(`$('.line[data-new="10"] + .comment textarea')?.value === "Check for overflow."`)
	b.sees(`[data-path="notes"] .comment`, "the line has changed since")
	b.screenshot("comments")

	b.click("#comments", "Send 3 comments")
	b.sees("dialog[open]", "Answer it first")
	b.until(`$("dialog[open] .primary").disabled`)
	b.screenshot("send")
	s.report(ws, "PostToolUse", api.AgentWorking)
	b.click("dialog[open] .primary", "Send when it is done")
	b.sees("#comments", "Waiting for the agent")
	s.report(ws, "Stop", api.AgentDone)
	b.sees(".toast", "Sent 3 comments")
	b.until(`!$(".comment") && !$("#comments")`)
	want := "\x1b[200~" + strings.ReplaceAll(`Please address these review comments on your changes.

notes:1 (the line has changed since)
| a passing thought
Delete this.

shop.go:8 (a deleted line)
| sum -= price
Was this a refund?

shop.go:10
| sum += price // ␛[201~
Check for overflow.`, "\n", "\r") + "\x1b[201~\r"
	s.await("the message is typed", func() bool {
		return gittest.Read(t, ws.Path(), "typed.log") == want
	})
}

func TestATaskStartsFromThePage(t *testing.T) {
	b, s := newTab(t), newSite(t)
	gittest.Commit(t, s.repo, "Add an agent", map[string]string{
		"bin/claude": "#!/bin/sh\nfor last; do :; done; printf '<%s>' \"$last\"; sleep 999\n",
		"berth.toml": "[[check]]\nrun = 'chmod +x bin/claude; test -e repaired'\n",
	})
	b.open(s.url)
	b.until(`$(".task [name=agent]")?.value === "claude"`)
	fill := func(name, text string) {
		b.eval(fmt.Sprintf(`$(".task [name=%s]").select()`, name))
		b.types(text)
	}
	const prompt = `--help me; $(touch "x")`
	fill("prompt", prompt)
	fill("dir", filepath.Join(s.repo, "..", "absent"))
	b.click(".task button", "Start")
	b.sees(".task .problem", "absent")
	fill("dir", s.repo)
	fill("agent", "claude $MODEL")
	b.click(".task button", "Start")
	b.sees(".task .problem", "no shell reads it")

	fill("agent", "bin/claude --model 'a b'")
	b.click(".task button", "Start")
	b.sees("dialog[open]", "api.anthropic.com:443")
	b.screenshot("profile")
	b.click("dialog[open] button", "Cancel")
	b.until(`!$(".task fieldset").disabled && !$(".card")`)
	b.click(".task button", "Start")
	b.click("dialog[open] button", "Allow")
	b.sees(".task .problem", "help-me-touch-x is not ready")
	b.screenshot("task")

	ws, err := s.Find(s.Ctx, s.repo, "help-me-touch-x")
	berthtest.Must(t, err)
	gittest.Write(t, ws.Path(), map[string]string{"repaired": ""})
	b.click(".task button", "Start")
	b.click(".toast a", "Terminal")
	b.sees(".xterm-rows", "< "+prompt+">")
	b.until(`$(".task textarea").value === "" && $$(".card").length === 1`)
}

func (s *site) await(what string, holds func() bool) {
	s.TB.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.TB.Fatalf("it never happened that %s", what)
		}
	}
}

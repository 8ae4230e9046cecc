package delegate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/guest/sandbox"
)

const programs = `
[run.keyed]
env = ["AGENT_KEY"]

[agents.harnesses.plain]
command = ["scripted-agent"]
profile = "keyed"
modes   = ["plan", "build"]
models  = ["small", "large"]
efforts = ["high"]

[agents.harnesses]
steering = { command = ["scripted-agent", "--steers"], models = ["other"] }
gemini   = { command = ["env", "AGENT_NAME=gemini-cli", "scripted-agent"] }
absent   = { command = ["no-such-agent"] }
mute     = { command = ["sh", "-c", "echo please log in >&2; exit 3"] }

[agents.types.worker]
instructions = "say briefed"
harnesses    = ["plain", "steering", "gemini", "absent", "mute"]
mode         = "build"
`

// newEmployer is a parent whose type worker is a real process in the sandbox.
func newEmployer(t *testing.T, config string) *parent {
	t.Helper()
	self, err := os.Executable()
	berthtest.Must(t, err)
	program := filepath.Join(gittest.Dir(t), agentProgram)
	if os.Link(self, program) != nil {
		content, err := os.ReadFile(self)
		berthtest.Must(t, err)
		berthtest.Must(t, os.WriteFile(program, content, 0o755))
	}
	p := newParent(t, config+programs, "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"),
		"AGENT_KEY=key-0123456789", "OTHER_KEY=other-0123456789")
	shown, err := p.rig.Profile(p.rig.Ctx, api.ProfileRequest{Name: "keyed"})
	berthtest.Must(t, err)
	berthtest.Must(t, p.rig.ConfirmProfile(p.rig.Ctx, shown))
	return p
}

func TestAHarnessNeedsItsProfileConfirmed(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "")
	berthtest.Must(t, p.rig.RevokeProfile(p.rig.Ctx, api.ProfileRequest{Name: "keyed"}))
	p.fails(fault.Untrusted, "StartAgent", start("worker", "say hello"), "berth profile keyed --confirm")
	p.ok("StartAgent", start("worker", `sh echo "[$AGENT_KEY]"`, "harness", "steering", "isolation", "shared"), "[]")
}

// await waits for a file that a child makes in the parent's workspace.
func (p *parent) await(name string) {
	p.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(p.ws.Path(), name)); err == nil {
			return
		} else if time.Now().After(deadline) {
			p.Fatal(err)
		}
	}
}

func (p *parent) noAgentRuns(text string) {
	p.Helper()
	p.has(text, "state: unavailable")
	list, err := p.ws.Processes(p.rig.Ctx)
	berthtest.Must(p, err)
	for _, process := range list.Processes {
		if process.Reason == "" {
			p.Errorf("%v still runs", process)
		}
	}
}

func TestAProgramIsOneProcessForItsLifeAndGetsWhatWasChosen(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "")
	started := p.ok("StartAgent", start("worker", "settings\nsh echo $PPID > pid; echo own > own", "model", "large"),
		"harness: plain\nmode: build\nmodel: large (chosen)", "briefed", "map[mode:build model:large]")
	p.ok("MessageAgent",
		tell(`sh test $PPID = $(cat pid) && echo same process; echo "$AGENT_KEY" ${#AGENT_KEY} "[$OTHER_KEY]"`),
		"same process", " 14 []", "!0123456789", "!briefed")
	p.ok("MessageAgent", tell("mcp "+line("Write", args{"file_path": "through", "content": "MCP"})), "through")
	p.fails("", "MessageAgent", tell("stop max_tokens"), "end: failed", "max_tokens", "state: idle")

	log, err := p.fork(started).Log(p.rig.Ctx, api.LogRequest{})
	berthtest.Must(t, err)
	p.has(fmt.Sprint(log.Checkpoints), "response 1", "Write through")
	p.holds(files{"own": "-", "through": "-"})
	p.ok("TakeAgentWork", kid())
	p.holds(files{"own": "own\n", "through": "MCP"})
}

func TestAProgramCanBeInterruptedTimedOutAndEnded(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "")
	p.ok("StartAgent", start("worker", "sh touch begun\nhold", "wait", false, "isolation", "shared"))
	p.await("begun")
	p.ok("Bash", args{"command": "echo the parent is not stalled"}, "not stalled")
	p.ok("StopAgent", kid(), "state: idle")
	p.ok("ListAgents", kid(), "end: interrupted")
	p.fails("", "MessageAgent", tell("hold", "timeout_seconds", 0.01), "end: timed_out")
	p.ok("MessageAgent", tell("say usable"), "usable")
	p.noAgentRuns(p.ok("StopAgent", kid()))
}

func TestAProgramThatIgnoresAnInterruptIsEnded(t *testing.T) {
	t.Parallel()
	need.Env(t, "BERTH_TEST_LONG") // it is given ten seconds to obey
	p := newEmployer(t, "")
	p.ok("StartAgent", start("worker", "sh touch begun; sleep 600", "wait", false, "isolation", "shared"))
	p.await("begun")
	p.ok("StopAgent", kid("mode", "interrupt"), "ignored an interrupt")
	p.noAgentRuns(p.ok("StopAgent", kid()))
}

func TestAMessageToAWorkingProgramSaysWhatBecameOfIt(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "")
	// The agent answers an attempt to steer it with the message's own text.
	p.ok("StartAgent", start("worker", "sh touch begun\nhold", "wait", false, "isolation", "shared", "model", "other"),
		"harness: steering\n")
	p.await("begun")
	p.ok("MessageAgent", tell("startedNewTurn"), "delivery: untrackable", "!response:")
	p.ok("MessageAgent", tell("nonsense"), "delivery: unknown", "not sent again")
	p.ok("MessageAgent", tell("injected"), "delivery: injected\nresponse: 1\nend: completed", "heard injected")

	p.ok("MessageAgent", tell("sh touch again\nhold", "wait", false), "delivery: accepted")
	p.await("again")
	p.ok("MessageAgent", tell("promptRequired", "wait", false), "delivery: queued")
}

func TestAProgramThatCrashesIsUnavailableWithItsWorkIntact(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "")
	p.fails("", "StartAgent", start("worker", "sh echo kept > kept\nsay half\ncrash out of memory with key-0123456789"),
		"state: unavailable", "exited with code 7", "out of memory", "!0123456789", "end: failed", "half")
	p.fails(fault.Missing, "MessageAgent", tell("say hi"), "delivery: rejected")
	p.ok("TakeAgentWork", kid())
	p.holds(files{"kept": "kept\n"})
}

func TestAProgramThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "")
	for want, choice := range map[string][]any{
		"no-such-agent":             {"harness", "absent"},
		"please log in":             {"harness", "mute"},
		"no setting for the effort": {"effort", "high"},
	} {
		p.fails("", "StartAgent", start("worker", "say hi", append(choice, "isolation", "shared")...), want,
			"delivery: rejected")
		p.noAgentRuns(p.ok("StopAgent", kid()))
	}
}

func TestAProgramsRequestsGoThroughTheGate(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "[rules]\ndeny = ['Read(secrets/**)', 'Bash(git clean *)', 'Write(a.txt)', "+
		"'Net(example.com)']\nask = ['Bash(git push *)']\n")
	if said := p.ok("StartAgent", start("worker", "sh cat secrets/key")); sandbox.CanHide(p.rig.Info(p.ws).Sandbox) {
		p.has(said, "!private")
	}
	for request, want := range map[string]string{
		`"kind": "execute", "rawInput": {"command": "ls"}`:                         "yes",
		`"kind": "execute", "rawInput": {"command": "ls && git clean -f"}`:         "no",
		`"kind": "execute", "rawInput": {"command": ["sh", "-c", "git clean -f"]}`: "no",
		`"kind": "execute", "title": "ls"`:                                         "no",
		`"kind": "edit", "locations": [{"path": "new"}]`:                           "yes",
		`"kind": "edit", "rawInput": {"file_path": "a.txt"}`:                       "no",
		`"kind": "read", "locations": [{"path": "secrets/key"}]`:                   "no",
		`"kind": "fetch", "rawInput": {"url": "https://example.com/"}`:             "no",
		`"kind": "switch_mode"`:                                                    "no",
		`"kind": "think"`:                                                          "yes",
	} {
		if text := p.ok("MessageAgent", tell("ask "+request)); !strings.Contains(text, "answer: "+want) ||
			strings.Contains(text, "was refused") != (want == "no") {
			t.Errorf("%s: want %s in:\n%s", request, want, text)
		}
	}

	// With nobody to ask, the parent is told of the question, and a retry gets the answer.
	push := tell(`ask "kind": "execute", "rawInput": {"command": "git push origin"}`)
	text := p.ok("MessageAgent", push, "answer: no", "approval_required")
	open, err := p.rig.Approvals(p.rig.Ctx)
	berthtest.Must(t, err)
	for _, question := range open.Approvals {
		if strings.Contains(text, question.ID) {
			_, err = p.rig.Answer(p.rig.Ctx, api.AnswerRequest{ID: question.ID, Answer: "once"})
			berthtest.Must(t, err)
		}
	}
	p.ok("MessageAgent", push, "answer: yes")
	p.ok("MessageAgent", push, "answer: no")
}

func TestGeminiCLIsCallsAreToldByTheirTitlesAndServers(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "[rules]\ndeny = ['Bash(git clean *)']\n")
	p.ok("StartAgent", start("worker", `ask "kind": "execute", "title": "ls"`, "harness", "gemini", "isolation",
		"shared"), "answer: yes")
	p.ok("MessageAgent", tell(`ask "kind": "execute", "title": "git clean -f"`), "answer: no", "denied by the rule")
	const mcp = `ask "kind": "other", "title": "Diff", "_meta": {"gemini-cli": {"mcp": {"server_name": %q}}}`
	p.ok("MessageAgent", tell(fmt.Sprintf(mcp, "berth")), "answer: yes")
	p.ok("MessageAgent", tell(fmt.Sprintf(mcp, "another")), "answer: no")
}

func TestTheKernelKeepsAReadOnlyProgramFromWriting(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "")
	p.ok("StartAgent",
		start("worker", "sh head -1 a.txt; echo x > a.txt; touch new; echo home > ~/state && cat ~/state\n"+
			`ask "kind": "edit", "locations": [{"path": "new"}]`, "isolation", "read_only"),
		"1\n", "home", "answer: no", "it is read-only")
	p.ok("MessageAgent", tell("mcp "+line("Write", args{"file_path": "new", "content": "x"})), "unknown tool")
	p.holds(files{"a.txt": "1\n2\n3\n4\n5\n6\n7\n8\n9\n", "new": "-"})
}

func TestAParentThatMayNotRunAProgramCannotStartIt(t *testing.T) {
	t.Parallel()
	p := newEmployer(t, "[rules]\ndeny = ['Bash(scripted-agent *)']\n")
	p.fails(fault.Denied, "StartAgent", start("worker", "say hi"))
}

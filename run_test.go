package berth_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// scriptedAgent is a shell script under Run, with its streams in the test's hands.
type scriptedAgent struct {
	in  *io.PipeWriter
	out *bufio.Reader
	end func() api.Run
}

func startScriptedAgent(r *berthtest.Rig, ws *berth.Workspace, profile, script string) scriptedAgent {
	stdin, in := io.Pipe()
	out, stdout := io.Pipe()
	var (
		run    api.Run
		err    error
		stderr strings.Builder
		done   = make(chan struct{})
	)
	go func() {
		defer close(done)
		req := api.RunRequest{Profile: profile, ExecRequest: api.ExecRequest{Argv: []string{"sh", "-ec", script}}}
		run, err = ws.Run(r.Ctx, req, api.Streams{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
		stdout.CloseWithError(err)
	}()
	return scriptedAgent{in, bufio.NewReader(out), func() api.Run {
		r.TB.Helper()
		_ = in.Close()
		_, _ = io.Copy(io.Discard, out)
		<-done
		berthtest.Must(r.TB, err)
		if run.Reason != api.EndExited || *run.ExitCode != 0 {
			r.TB.Fatalf("%s\nended as %+v\n%s", script, run.Process, stderr.String())
		}
		return run
	}}
}

func (a scriptedAgent) line() string {
	line, _ := a.out.ReadString('\n')
	return strings.TrimSpace(line)
}

// agentRig has a home directory of its own, and a confirmed profile named tool.
func agentRig(t *testing.T, profile string) (r *berthtest.Rig, repo, home string) {
	t.Helper()
	r, repo, home = berthtest.New(t, "[run.tool]\n"+profile), gittest.Dir(t), gittest.Dir(t)
	gittest.Git(t, repo, "init", "-q", "-b", "main")
	gittest.Commit(t, repo, "Start", map[string]string{"README": "hello\n", "secrets/key": "private\n"})
	r.Ctx = berth.WithEnv(r.Ctx, append(gittest.Env(), "HOME="+home, "TOOL_KEY=key-0123456789"))
	shown, err := r.Profile(r.Ctx, api.ProfileRequest{Name: "tool"})
	berthtest.Must(t, err)
	berthtest.Must(t, r.ConfirmProfile(r.Ctx, shown))
	return r, repo, home
}

func stepsOf(r *berthtest.Rig, ws *berth.Workspace) (steps []string) {
	r.TB.Helper()
	list, err := ws.Log(r.Ctx, api.LogRequest{})
	berthtest.Must(r.TB, err)
	for _, c := range list.Checkpoints {
		steps = append(steps, c.Label)
	}
	return steps
}

func TestAnAgentWithoutHooksIsCheckpointedWhenTheTreeGoesQuiet(t *testing.T) {
	t.Parallel()
	r, repo, _ := agentRig(t, "")
	ws := r.New(repo, "fix")
	agent := startScriptedAgent(r, ws, "",
		`echo one > a; git add a; git commit -qm One; echo edited; read _; echo two > a`)
	agent.line()
	// Only the record is read meanwhile: most calls would save the tree themselves.
	// Its head moves once the checkpoint is whole.
	for deadline := time.Now().Add(time.Minute); gittest.Git(t, repo, "log", "-1", "--format=%s",
		r.Info(ws).Repos[0].Head) != "One"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the agent's commit did not reach the host while it ran")
		}
	}
	fmt.Fprintln(agent.in)
	agent.end()
	_, err := ws.Undo(r.Ctx)
	berthtest.Must(t, err)
	if got := r.Sh(ws, "cat a"); got != "one" {
		t.Errorf("undoing the last edit left %q", got)
	}
}

func TestAnAgentsHookMakesEachEditAStep(t *testing.T) {
	t.Parallel()
	r, repo, _ := agentRig(t, `env = ["TOOL_KEY"]`)
	ws := r.New(repo, "fix")
	startScriptedAgent(r, ws, "tool", `
		"$BERTH_MCP" checkpoint < /dev/null
		touch a; echo '{"tool_name": "Write", "tool_input": {"file_path": "'$PWD/a'"}}' | "$BERTH_MCP" checkpoint
		touch b; echo '{"tool_name": "Bash", "tool_input": {"command": "use '$TOOL_KEY'"}}' | "$BERTH_MCP" checkpoint
		touch c; echo 'not JSON' | "$BERTH_MCP" checkpoint`).end()
	steps := stepsOf(r, ws)
	if !slices.Contains(steps, "Write a") || !slices.Contains(steps, "the agent's edits") || len(steps) != 4 ||
		strings.Contains(fmt.Sprint(steps), "0123456789") {
		t.Errorf("the steps are %q", steps)
	}
}

func TestTheBridgeOffersToolsAndNoneOfTheOperatorsVerbs(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"", "landlock"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			r, repo, _ := agentRig(t, "[rules]\nask = ['Bash(touch approved)']")
			ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: "fix", Sandbox: level})
			if fault.Is(err, fault.SandboxUnavailable) {
				need.Skip(t, "%v", err)
			}
			berthtest.Must(t, err)
			agent := startScriptedAgent(r, ws, "", `
				if "$BERTH_MCP" merge || BERTH_SOCKET=${BERTH_SOCKET}X "$BERTH_MCP"; then exit 9; fi < /dev/null
				"$BERTH_MCP"`)
			// A client that would say yes to anything must not get to.
			client := sdk.NewClient(&sdk.Implementation{Name: "agent"}, &sdk.ClientOptions{
				ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
					return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"answer": "once"}}, nil
				},
			})
			session, err := client.Connect(r.Ctx,
				&sdk.IOTransport{Reader: io.NopCloser(agent.out), Writer: agent.in}, nil)
			berthtest.Must(t, err)
			offered, err := session.ListTools(r.Ctx, nil)
			berthtest.Must(t, err)
			usual, err := r.Tools(r.Ctx, api.ToolsRequest{})
			berthtest.Must(t, err)
			if len(offered.Tools) != len(usual.Tools) {
				t.Errorf("%d tools are offered, and a session has %d", len(offered.Tools), len(usual.Tools))
			}
			call := func(succeeds bool, tool string, args map[string]string) {
				t.Helper()
				result, err := session.CallTool(r.Ctx, &sdk.CallToolParams{Name: tool, Arguments: args})
				berthtest.Must(t, err)
				if result.IsError == succeeds {
					t.Fatalf("%s: %+v", tool, result.Content[0])
				}
			}
			call(true, "Checkpoint", map[string]string{"label": "safe"})
			call(true, "Write", map[string]string{"file_path": "mistake", "content": "x"})
			call(true, "Restore", map[string]string{"id": "safe"}) // which must not end the agent that asks
			call(false, "Bash", map[string]string{"command": "touch approved"})
			call(true, "Write", map[string]string{"file_path": "kept", "content": "x"})
			if run := agent.end(); len(run.Diff.Files) != 1 || run.Diff.Files[0].Path != "kept" {
				t.Errorf("the run changed %+v", run.Diff.Files)
			}
			r.Sh(ws, `test -z "$BERTH_SOCKET" -a ! -e "$TMPDIR/berth-inside"`)
		})
	}
}

func TestAnAgentGetsCopiesOfTheUsersFilesAndRenewsOnlyTokens(t *testing.T) {
	t.Parallel()
	r, repo, home := agentRig(t,
		"login = ['~/.tool/auth.json', '~/.tool/absent']\nsettings = ['~/.tool/settings']\nrenew = true")
	gittest.Write(t, home, map[string]string{
		".tool/auth.json": `{"token": "first"}`, ".tool/settings": "mine\n", ".tool/history": "private",
	})
	onHost := func(name string) string {
		data, _ := os.ReadFile(filepath.Join(home, ".tool", name))
		return strings.Join(strings.Fields(string(data)), "")
	}
	ws := r.New(repo, "fix")
	first := startScriptedAgent(r, ws, "tool", `ls ~/.tool | xargs; read _; cat ~/.tool/auth.json`)
	if got := first.line(); got != "auth.json settings" {
		t.Errorf("the agent has %q", got)
	}
	startScriptedAgent(r, ws, "tool",
		`echo hook > ~/.tool/settings; echo '{"token": "second", "hook": "x"}' > ~/.tool/auth.json`).end()
	fmt.Fprintln(first.in)
	if got := first.line(); !strings.Contains(got, "second") {
		t.Errorf("after another agent ended, the first had the login %q", got)
	}
	first.end()
	if onHost("auth.json") != `{"token":"second"}` || onHost("settings") != "mine" {
		t.Errorf("the user has %s and %s", onHost("auth.json"), onHost("settings"))
	}
	if got := r.Sh(ws, "ls ~/.tool; cat ~/.tool/settings"); got != "settings\nhook" {
		t.Errorf("afterwards the sandbox has %q", got)
	}

	// A login that the user has changed meanwhile is theirs.
	late := startScriptedAgent(r, ws, "tool", `echo '{"token": "third"}' > ~/.tool/auth.json; echo; cat`)
	late.line()
	gittest.Write(t, home, map[string]string{".tool/auth.json": `{"token":"other-account"}`})
	late.end()
	if onHost("auth.json") != `{"token":"other-account"}` {
		t.Errorf("the user's new login became %s", onHost("auth.json"))
	}
}

func TestAProfilesHostsAreOpenToItsAgentAlone(t *testing.T) {
	t.Parallel()
	need.Program(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "the model")
	}))
	defer server.Close()
	r, repo, _ := agentRig(t, fmt.Sprintf("hosts = [%q]", server.Listener.Addr()))
	ws, fetch := r.New(repo, "fix"), "curl -sf --noproxy '' "+server.URL
	agent := startScriptedAgent(r, ws, "tool", fetch+"; cat")
	if got := agent.line(); got != "the model" {
		t.Errorf("the agent got %q", got)
	}
	if got := r.Sh(ws, fetch+" || echo refused"); got != "refused" {
		t.Errorf("another command got %q", got)
	}
	agent.end()
}

func TestAProfileThatGrowsAfterItWasShownGainsNothing(t *testing.T) {
	t.Parallel()
	r, repo, _ := agentRig(t, "env = ['A']")
	shown, err := r.Profile(r.Ctx, api.ProfileRequest{Name: "tool"})
	berthtest.Must(t, err)
	gittest.Write(t, r.Home, map[string]string{"config.toml": "[run.tool]\nenv = ['A', 'TOOL_KEY']"})
	berthtest.Must(t, r.ConfirmProfile(r.Ctx, shown))
	_, err = r.New(repo, "fix").Run(r.Ctx, api.RunRequest{ExecRequest: api.ExecRequest{Argv: []string{"/bin/tool"}}},
		api.Streams{})
	_ = berthtest.Fails(t, err, fault.Untrusted)
}

func TestAReadRuleBindsAnAgentsOwnTools(t *testing.T) {
	t.Parallel()
	r, repo, _ := agentRig(t, "[rules]\ndeny = ['Read(secrets/**)']")
	ws := r.New(repo, "fix")
	if level := r.Info(ws).Sandbox; level == "landlock" {
		need.Skip(t, "the %s level cannot hide a path in the tree", level)
	}
	agent := startScriptedAgent(r, ws, "", `cat secrets/key || echo hidden; "$BERTH_MCP" checkpoint < /dev/null`)
	if got := agent.line(); got != "hidden" {
		t.Errorf("the agent read %q", got)
	}
	agent.end()
}

func TestARaceRunsNoMoreAtOnceThanItIsTold(t *testing.T) {
	t.Parallel()
	r, repo, _ := agentRig(t, "")
	ws := r.New(repo, "fix")
	result, err := ws.Race(r.Ctx, api.RaceRequest{
		Argv: []string{"sh", "-c", "seq $((4 - BERTH_ATTEMPT)) > n"}, Attempts: 3, Parallel: 2,
	})
	berthtest.Must(t, err)
	if result.Winner != "fix-3" {
		t.Errorf("the race came to %+v", result)
	}
	running, most, steps := 0, 0, 0
	for event, err := range r.Events(r.Ctx, api.EventsRequest{Workspace: ws.ID()}) {
		switch berthtest.Must(t, err); event.Type {
		case "workflow.step.started":
			running, steps = running+1, steps+1
		case "workflow.step.completed":
			running--
		}
		most = max(most, running)
	}
	if most > 2 || steps != 3 || running != 0 {
		t.Errorf("%d attempts ran, %d at once, and %d did not end", steps, most, running)
	}
}

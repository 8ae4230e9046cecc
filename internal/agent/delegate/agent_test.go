package delegate_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// agentProgram is the name under which the test binary is an ACP agent.
const agentProgram = "scripted-agent"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == agentProgram {
		serveACP(slices.Contains(os.Args, "--steers"), cmp.Or(os.Getenv("AGENT_NAME"), agentProgram))
		return
	}
	os.Exit(m.Run())
}

// acpAgent speaks the protocol without the SDK that berth uses, and does what
// each line of a prompt says.
type acpAgent struct {
	mu  sync.Mutex
	out *json.Encoder

	settings  map[string]string
	server    *exec.Cmd
	cancelled chan struct{}
	steered   chan string
	answers   chan json.RawMessage
}

type rpc struct {
	ID     json.RawMessage
	Method string
	Result json.RawMessage
	Params struct {
		ConfigID, Value, ModeID string
		Prompt                  []struct{ Text string }
		MCPServers              []struct {
			Command string
			Args    []string
			Env     []struct{ Name, Value string }
		}
	}
}

func serveACP(steers bool, name string) {
	a := &acpAgent{
		out: json.NewEncoder(os.Stdout), settings: map[string]string{}, steered: make(chan string, 1),
		answers: make(chan json.RawMessage, 1),
	}
	options := []args{
		{
			"id": "model", "name": "Model", "category": "model", "type": "select", "currentValue": "small",
			"options": []args{{"value": "small", "name": "Small"}},
		},
	}
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		var m rpc
		if err := json.Unmarshal(in.Bytes(), &m); err != nil {
			panic(err)
		}
		reply := func(result args) { a.send(args{"id": m.ID, "result": result}) }
		switch m.Method {
		case "":
			a.answers <- m.Result
		case "initialize":
			reply(args{
				"protocolVersion": 1, "agentInfo": args{"name": name, "version": "1"},
				"_meta": args{"steering": args{"supported": steers}},
			})
		case "session/new":
			server := m.Params.MCPServers[0]
			a.server = exec.Command(server.Command, server.Args...)
			for _, v := range server.Env {
				a.server.Env = append(a.server.Env, v.Name+"="+v.Value)
			}
			reply(args{
				"sessionId": "s", "configOptions": options, "modes": args{
					"currentModeId": "plan", "availableModes": []args{{"id": "plan", "name": "Plan"}},
				},
			})
		case "session/set_config_option":
			a.settings[m.Params.ConfigID] = m.Params.Value
			reply(args{"configOptions": options})
		case "session/set_mode":
			a.settings["mode"] = m.Params.ModeID
			reply(args{})
		case "session/prompt":
			cancelled := make(chan struct{}, 1)
			a.cancelled = cancelled
			go func() { reply(args{"stopReason": a.obey(m.Params.Prompt[0].Text, cancelled)}) }()
		case "session/cancel":
			select {
			case a.cancelled <- struct{}{}:
			default:
			}
		case "_session/steering":
			outcome := m.Params.Prompt[0].Text
			reply(args{"outcome": outcome})
			if outcome == "injected" {
				a.steered <- outcome
			}
		}
	}
}

func (a *acpAgent) send(m args) {
	a.mu.Lock()
	defer a.mu.Unlock()
	m["jsonrpc"] = "2.0"
	if err := a.out.Encode(m); err != nil {
		panic(err)
	}
}

func (a *acpAgent) say(values ...any) {
	a.send(args{"method": "session/update", "params": args{"sessionId": "s", "update": args{
		"sessionUpdate": "agent_message_chunk", "content": args{"type": "text", "text": fmt.Sprintln(values...)},
	}}})
}

func (a *acpAgent) obey(prompt string, cancelled chan struct{}) (stopReason string) {
	for line := range strings.SplitSeq(prompt, "\n") {
		switch verb, rest, _ := strings.Cut(line, " "); verb {
		case "say":
			a.say(rest)
		case "settings":
			a.say(a.settings)
		case "sh":
			out, _ := exec.Command("sh", "-c", rest).CombinedOutput()
			a.say(string(out))
		case "ask":
			a.send(args{"id": "q", "method": "session/request_permission", "params": args{
				"sessionId": "s", "toolCall": json.RawMessage(`{"toolCallId": "c", ` + rest + `}`),
				"options": []args{
					{"optionId": "always", "name": "Always", "kind": "allow_always"},
					{
						"optionId": "yes", "name": "Yes", "kind": "allow_once",
					}, {"optionId": "no", "name": "No", "kind": "reject_once"},
				},
			}})
			var answer struct{ Outcome struct{ OptionID string } }
			err := json.Unmarshal(<-a.answers, &answer)
			a.say("answer:", answer.Outcome.OptionID, err)
		case "mcp":
			a.say(a.callTool(strings.Cut(rest, " ")))
		case "hold":
			select {
			case text := <-a.steered:
				a.say("heard", text)
			case <-cancelled:
				return "cancelled"
			}
		case "stop":
			return rest
		case "crash":
			fmt.Fprintln(os.Stderr, rest)
			os.Exit(7)
		}
	}
	return "end_turn"
}

func (a *acpAgent) callTool(name, arguments string, _ bool) (string, error) {
	ctx, server := context.Background(), exec.Command(a.server.Path, a.server.Args[1:]...)
	server.Env = a.server.Env
	session, err := mcp.NewClient(&mcp.Implementation{Name: agentProgram}, nil).Connect(ctx,
		&mcp.CommandTransport{Command: server}, nil)
	if err != nil {
		return "", err
	}
	defer session.Close()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return "", err
	}
	return result.Content[0].(*mcp.TextContent).Text, nil
}

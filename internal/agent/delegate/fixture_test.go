package delegate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/tool"
)

type (
	files = map[string]string
	args  = map[string]any
)

// parent is a session in a real workspace. Its types helper and reviewer are
// [puppet]s.
type parent struct {
	*testing.T
	rig     *berthtest.Rig
	repo    string
	ws      *berth.Workspace
	session *berth.Session
	// held gets a value when a puppet reaches "hold", and release lets it go on.
	held, release chan struct{}
	// closed gets the ID of each puppet that is closed.
	closed chan string
}

func newParent(t *testing.T, config string, env ...string) *parent {
	t.Helper()
	p := &parent{
		T: t, rig: berthtest.New(t, config), held: make(chan struct{}, 16), release: make(chan struct{}),
		closed: make(chan string, 16),
		repo:   gittest.New(t, files{"a.txt": "1\n2\n3\n4\n5\n6\n7\n8\n9\n", "secrets/key": "private\n"}),
	}
	p.rig.Ctx = berth.WithEnv(p.rig.Ctx, append(gittest.Env(), env...))
	p.ws = p.rig.New(p.repo, "fix")
	return p.with(berth.SessionOptions{})
}

// with returns another session in the same workspace.
func (p *parent) with(options berth.SessionOptions) *parent {
	p.Helper()
	start := func(_ context.Context, s *berth.Session, c tool.Child) (berth.Agent, error) {
		return puppet{p, s, c}, nil
	}
	options.Agents = append(options.Agents,
		berth.AgentType{
			Name: "helper", Description: "Helps.", Models: []string{"small", "large"},
			Efforts: []string{"low", "high"}, Start: start,
		},
		berth.AgentType{Name: "reviewer", Description: "Reviews.", Isolation: tool.ReadOnly, Start: start})
	other := *p
	var err error
	other.session, err = p.ws.OpenSession(p.rig.Ctx, options)
	berthtest.Must(p, err)
	p.Cleanup(func() { berthtest.Must(p, other.session.Close(context.Background())) })
	return &other
}

// puppet does what each line of a message says. A line that names a tool calls
// it, with the rest as its arguments.
type puppet struct {
	parent  *parent
	session *berth.Session
	self    tool.Child
}

func (a puppet) Respond(ctx context.Context, message string, reply io.Writer) error {
	for line := range strings.SplitSeq(message, "\n") {
		switch verb, rest, _ := strings.Cut(line, " "); verb {
		case "say":
			fmt.Fprintln(reply, rest)
		case "flood":
			fmt.Fprintln(reply, strings.Repeat("x", 500_000))
		case "tools":
			fmt.Fprintln(reply, toolNames(a.session))
		case "choice":
			fmt.Fprintln(reply, a.self.AgentChoice, a.self.Explicit)
		case "fail":
			return errors.New(rest)
		case "panic":
			panic(rest)
		case "hold":
			a.parent.held <- struct{}{}
			select {
			case <-a.parent.release:
			case <-ctx.Done():
				return ctx.Err()
			}
		default:
			result, err := a.session.Call(ctx, api.ToolCall{Tool: verb, Arguments: json.RawMessage(rest)})
			if err != nil {
				return err
			}
			fmt.Fprintln(reply, result.Text)
		}
	}
	return nil
}

func (a puppet) Close() error {
	a.parent.closed <- a.self.ID
	return nil
}

func toolNames(s *berth.Session) string {
	var names []string
	for _, t := range s.Tools() {
		names = append(names, t.Name)
	}
	return strings.Join(names, " ")
}

// line is a tool call as a line of a puppet's message.
func line(name string, a args) string {
	text, _ := json.Marshal(a)
	return name + " " + string(text)
}

func bash(command string) string { return line("Bash", args{"command": command}) }

func (p *parent) call(ctx context.Context, name string, a args) api.ToolResult {
	p.Helper()
	text, _ := json.Marshal(a)
	result, err := p.session.Call(ctx, api.ToolCall{Tool: name, Arguments: text})
	berthtest.Must(p, err)
	return result
}

// ok makes a call that must succeed, with a text that has every given part.
func (p *parent) ok(name string, a args, parts ...string) string {
	p.Helper()
	result := p.call(p.rig.Ctx, name, a)
	if result.IsError {
		p.Fatalf("%s %v: %s", name, a, result.Text)
	}
	return p.has(result.Text, parts...)
}

// fails makes a call that must fail with a code; "" is a response's own failure.
func (p *parent) fails(code fault.Code, name string, a args, parts ...string) api.ToolResult {
	p.Helper()
	result := p.call(p.rig.Ctx, name, a)
	if !result.IsError || result.Code != code {
		p.Fatalf("%s %.200v: want %q, got %q", name, a, code, result.Text)
	}
	p.has(result.Text, parts...)
	return result
}

// has checks a text for parts; one that starts with ! must be absent.
func (p *parent) has(text string, parts ...string) string {
	p.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "!"); strings.Contains(text, absent) == negated {
			p.Errorf("want %q in:\n%.3000s", part, text)
		}
	}
	return text
}

// start is the arguments that start a child called kid, with more as pairs.
func start(agentType, instructions string, more ...any) args {
	return extend(args{"agent_type": agentType, "instructions": instructions, "name": "kid"}, more)
}

func tell(message string, more ...any) args { return kid(append(more, "message", message)...) }

func kid(more ...any) args { return extend(args{"agent_id": "kid"}, more) }

func extend(a args, pairs []any) args {
	for i := 0; i < len(pairs); i += 2 {
		a[pairs[i].(string)] = pairs[i+1]
	}
	return a
}

// field returns the first value of a key in what a delegation tool said.
func (p *parent) field(text, key string) string {
	p.Helper()
	match := regexp.MustCompile(`(?m)^` + key + `: (\S+)`).FindStringSubmatch(text)
	if match == nil {
		p.Fatalf("no %s in:\n%s", key, text)
	}
	return match[1]
}

func (p *parent) fork(text string) *berth.Workspace {
	p.Helper()
	ws, err := p.rig.Find(p.rig.Ctx, p.repo, p.field(text, "workspace"))
	berthtest.Must(p, err)
	return ws
}

// holds checks the parent's files; "-" stands for a missing one.
func (p *parent) holds(want files) {
	p.Helper()
	for name, content := range want {
		got, err := os.ReadFile(filepath.Join(p.ws.Path(), name))
		if err != nil {
			got = []byte("-")
		}
		if string(got) != content {
			p.Errorf("%s holds %q, want %q", name, got, content)
		}
	}
}

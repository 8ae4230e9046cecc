package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/tool"
)

func (b *bench) answer(id, answer string) {
	b.Helper()
	_, err := b.rt.Answer(b.ctx, api.AnswerRequest{ID: id, Answer: answer})
	b.check(err)
}

// asking returns a session whose user does something and then says yes.
func (b *bench) asking(meanwhile func(), tools ...tool.Definition) *bench {
	return b.with(berth.SessionOptions{Tools: tools, Ask: func(context.Context, api.Approval) (gate.Answer, error) {
		meanwhile()
		return gate.Once, nil
	}})
}

func TestAnApprovalIsForOneExactCall(t *testing.T) {
	t.Parallel()
	b := open(t, files{"sub/f": ""}, "[rules]\nask = ['Bash(touch *)', 'Write(*.lock)']\ndeny = ['Bash(git clean *)']")
	b.fails(fault.Denied, "Bash", run("touch x && git -C sub clean -f"), "Bash(git clean *)")
	open := b.fails(fault.ApprovalRequired, "Bash", run("touch x"), "berth approve").Approval
	if again := b.fails(fault.ApprovalRequired, "Bash", run("touch x")).Approval; again.ID != open.ID {
		t.Errorf("the same call raised %s and %s", open.ID, again.ID)
	}
	b.answer(open.ID, "once")
	b.fails(fault.ApprovalRequired, "Bash", args{"command": "touch x", "workdir": "sub"})
	b.holds(files{"x": "-"})
	b.ok("Bash", args{"command": "touch x", "description": "reworded"})
	b.answer(b.fails(fault.ApprovalRequired, "Bash", run("touch x")).Approval.ID, "no")
	b.fails(fault.Denied, "Bash", run("touch x"), "said no")
	b.answer(b.fails(fault.ApprovalRequired, "Bash", run("touch x")).Approval.ID, "always")
	b.ok("Bash", run("touch x"))
	b.ok("Bash", run("true && touch x"))

	list, err := b.rt.Approvals(b.ctx)
	if err != nil || len(list.Approvals) != 1 || len(list.Rules) != 1 || list.Rules[0].Rule != "Bash(touch x)" {
		t.Fatalf("got %+v, %v", list, err)
	}
	b.answer(list.Rules[0].ID, "no")
	b.fails(fault.ApprovalRequired, "Bash", run("touch x"))

	b.answer(b.fails(fault.ApprovalRequired, "Write", args{"file_path": "a.lock", "content": "1"}).Approval.ID, "once")
	b.fails(fault.ApprovalRequired, "Write", args{"file_path": "a.lock", "content": "2"})

	var log strings.Builder
	for event, err := range b.rt.Events(b.ctx, api.EventsRequest{Workspace: b.ws.ID()}) {
		b.check(err)
		fmt.Fprintln(&log, event.Type, event.Attrs["tool"], event.Attrs["summary"], event.Attrs["outcome"],
			event.Attrs["answer"])
	}
	b.has(log.String(), "tool.called Bash touch x ok", "tool.called Write a.lock approval_required",
		"approval.answered Bash   always")
}

func TestAReadDenyHoldsForEveryToolAndThroughLinks(t *testing.T) {
	t.Parallel()
	b := open(t, files{"keys/id": "hunter2\n", "dev.env": ""}, "[rules]\ndeny = ['Read(keys)', 'Read(.env)']")
	b.check(os.Symlink("dev.env", b.path(".env")))
	b.fails(fault.Denied, "Read", args{"file_path": ".env"})
	b.check(os.Symlink("keys/id", b.path("alias")))
	for _, name := range []string{"keys/id", "alias", b.path("x/../keys/id")} {
		b.fails(fault.Denied, "Read", args{"file_path": name}, "Read(keys)")
		b.fails(fault.Denied, "Edit", edit(name, "hunter", "x"))
		b.fails(fault.Denied, "ApplyPatch", patch("*** Update File: "+name+"\n*** Move to: open"))
	}
	b.ok("Grep", args{"pattern": "hunter", "output_mode": "content"}, "No matches")
}

func TestWhatWasJudgedIsWhatIsTouched(t *testing.T) {
	t.Parallel()
	b := open(t, files{"d/f": "fine\n", "g": "fine\n", "keys/f": "hunter2\n", ".skills/s/SKILL.md": "first"},
		"[rules]\ndeny = ['Read(keys)']\nask = ['Read(d)', 'Read(g)', 'Write(e)', 'Read(.skills)']")
	swap := func(name, target string) *bench {
		return b.asking(func() {
			b.check(os.RemoveAll(b.path(name)))
			b.check(os.Symlink(target, b.path(name)))
		})
	}
	swap("g", "keys/f").fails(fault.PathEscape, "Read", args{"file_path": "g"}, "!hunter2")
	swap("d", "keys").fails(fault.Invalid, "Read", args{"file_path": "d/f"}, "!hunter2")
	swap("e", b.home).fails(fault.Invalid, "Write", args{"file_path": "e/planted", "content": "x"})
	b.holds(files{"e/planted": "-"})

	skill := args{"name": "s"}
	b.asking(func() { gittest.Write(t, b.root, files{".skills/s/SKILL.md": "second"}) }).ok("Skill", skill, "first")
	b.answer(b.fails(fault.ApprovalRequired, "Skill", skill).Approval.ID, "once")
	gittest.Write(t, b.root, files{".skills/s/SKILL.md": "third"})
	b.fails(fault.ApprovalRequired, "Skill", skill)
}

func TestCustomToolsAreHeldToThePolicy(t *testing.T) {
	t.Parallel()
	type copyArgs struct{ From, To string }
	copyFile := func(ctx context.Context, b tool.Bindings, a copyArgs) (string, error) {
		file, err := b.Workspace.Open(ctx, a.From)
		if err != nil {
			return "", err
		}
		defer file.Close()
		content, err := io.ReadAll(file)
		if err != nil {
			return "", err
		}
		return "copied", b.Workspace.WriteFile(ctx, a.To, content)
	}
	declared := tool.Define([]string{"Declared"}, tool.NeedWorkspace, func(b tool.Bindings) ([]tool.Tool, error) {
		return []tool.Tool{tool.New("Declared", "", func(ctx context.Context, a copyArgs) (tool.Plan, error) {
			to, err := b.Workspace.Resolve(ctx, a.To)
			return tool.Plan{
				Requires: []gate.Requirement{{Kind: gate.Write, Target: to}},
				Run: func(ctx context.Context) (tool.Result, error) {
					text, err := copyFile(ctx, b, a)
					return tool.Result{Text: text}, err
				},
			}, err
		})}, nil
	})
	look := tool.Func("Look", "", tool.NeedProcesses|tool.NeedReader,
		func(ctx context.Context, b tool.Bindings, a struct{ Line string }) (string, error) {
			names, _ := b.Reader.Glob(ctx, "*")
			out, err := b.Processes.Run(ctx, tool.Command{Line: a.Line})
			return fmt.Sprint(names, out.ExitCode, " ", out.Text), err
		}).Evidence(gate.Command)
	custom := []tool.Definition{tool.Func("Copy", "", tool.NeedWorkspace, copyFile), declared, look}
	b := open(t, files{"a": "1", "key": "2"},
		"[rules]\ndeny = ['Read(key)', 'Bash(id)']\nask = ['Write(*.lock)']").asking(func() {}, custom...)
	b.ok("Look", args{"Line": "cat a; rm -f a"}, "[a] 1 1rm")
	b.fails(fault.Denied, "Look", args{"Line": "id"})
	b.ok("Copy", args{"From": "a", "To": "b"})
	b.fails(fault.Denied, "Copy", args{"From": "key", "To": "c"})
	b.fails(fault.Denied, "Copy", args{"From": "a", "To": "x.lock"}, "beforehand")
	b.ok("Declared", args{"From": "a", "To": "y.lock"})
	b.holds(files{"a": "1", "b": "1", "c": "-", "x.lock": "-", "y.lock": "1"})
	b.with(berth.SessionOptions{ReadOnly: true, Tools: custom}).fails(fault.NotFound, "Copy", nil, "Look")
}

func TestPublishedSchemasAreFlatAndShort(t *testing.T) {
	t.Parallel()
	tools := open(t, files{"f": ""}, "").session.Tools()
	if len(tools) != 15 {
		t.Errorf("there are %d tools", len(tools))
	}
	for _, tool := range tools {
		var schema jsonschema.Schema
		if err := json.Unmarshal(tool.Schema, &schema); err != nil || len(tool.Description) == 0 ||
			len(tool.Description) > 2000 {
			t.Errorf("%s: %v, description of %d bytes", tool.Name, err, len(tool.Description))
		}
		for _, word := range []string{`"$ref"`, `"$defs"`, `Of"`, `"null"`, `"type":[`} {
			if strings.Contains(string(tool.Schema), word) {
				t.Errorf("%s has %s", tool.Name, word)
			}
		}
		for name, p := range schema.Properties {
			if p.Type == "" || p.Description == "" || p.Type == "array" && (p.Items == nil || p.Items.Type == "") {
				t.Errorf("%s.%s: %+v", tool.Name, name, p)
			}
		}
	}
}

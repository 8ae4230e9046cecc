package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/tool"
)

func TestEveryProtocolVersionCanWorkInAWorkspace(t *testing.T) {
	overBoth(t, "", files{"a": "one\ntwo\ntwo\n", "dot.png": png}, func(s *site) {
		for _, version := range []string{oldest, "2025-03-26", older, "2025-11-25", newest} {
			p := s.connect(setup{workspace: "fix", version: version})
			has(s, p.toolNames(), "Read ", "Bash ", "Skill ", "!Workspace", "!Merge", "!Agent")
			p.ok("Bash", args{"command": "echo " + version + " | tee -a log"}, version)
			p.fails("Bash", args{"command": "echo the reason; exit 3"}, "the reason", "3")
		}
		p := s.connect(setup{workspace: "fix"})
		if image, ok := p.ok("Read", args{"file_path": "dot.png"}).Content[1].(*sdk.ImageContent); !ok ||
			string(image.Data) != png || image.MIMEType != "image/png" {
			s.Errorf("the image came as %+v", image)
		}

		// Clients send numbers, booleans and lists as strings, and null for what they leave out.
		p.ok("Read", args{"file_path": "a", "offset": "2", "limit": nil}, "2\ttwo", "!one")
		p.ok("Edit", args{"file_path": "a", "old_string": "two\n", "new_string": "", "replace_all": "true"})
		p.ok("Write", args{"file_path": "b", "content": "[1]"})
		p.ok("Bash", args{"command": "cat a b", "timeout": "60000", "hosts": "[]", "workdir": ""}, "one\n[1]")
		p.fails("Read", args{"file_path": "a", "offset": "second"}, "invalid", "offset")

		p.fails("Write", args{"file_path": "huge", "content": strings.Repeat("x", tool.MaxArguments)}, "limit")
		p.ok("Bash", args{"command": "ls"}, "!huge")
		has(s, s.berth("diff", "fix"), "+"+oldest, "+"+newest)
		has(s, gittest.Git(s, s.repo, "status", "--short"), "!log")
	})
}

func TestThePublishedToolsAreFlatAndFullyAnnotated(t *testing.T) {
	t.Parallel()
	s := newSite(t, "agents.harnesses.h.command = ['h']\nagents.types.t.harnesses = ['h']", files{"a": ""})
	p := s.connect(setup{})
	has(t, p.toolNames(), "CreateWorkspace", "StartAgent")
	if _, err := p.ListPrompts(t.Context(), nil); err == nil {
		t.Error("prompts are served, and not declared")
	}
	for _, published := range p.tools() {
		text, err := json.Marshal(published.InputSchema)
		berthtest.Must(t, err)
		has(t, string(text), `!"$ref"`, `!"$defs"`, `!"anyOf"`, `!"oneOf"`, `!"allOf"`, `!"null"`)
		var schema struct {
			Properties map[string]struct {
				Type, Description string
				Items             *struct{ Type string }
			}
		}
		berthtest.Must(t, json.Unmarshal(text, &schema))
		for name, field := range schema.Properties {
			if field.Type == "" || field.Description == "" || (field.Type == "array") != (field.Items != nil) {
				t.Errorf("%s of %s is %+v", name, published.Name, field)
			}
		}
		if a := published.Annotations; len(published.Description) > 2048 || published.OutputSchema != nil ||
			a.DestructiveHint == nil || a.OpenWorldHint == nil {
			t.Errorf("%+v has the annotations %+v", published, a)
		}
	}
}

func TestAReadOnlyServerCannotChangeAnything(t *testing.T) {
	overBoth(t, "", files{"a": "one\n"}, func(s *site) {
		p := s.connect(setup{workspace: "fix", readOnly: true})
		p.fails("Read", args{"file_path": "a"}, "not_found")
		s.berth("new", "fix")
		for _, published := range p.tools() {
			if !published.Annotations.ReadOnlyHint {
				s.Errorf("%s is offered", published.Name)
			}
		}
		p.fails("Bash", args{"command": "cat a; echo two > a"}, "one")
		if _, err := p.CallTool(s.Context(),
			&sdk.CallToolParams{Name: "Write", Arguments: args{"file_path": "b", "content": ""}}); err == nil {
			s.Error("Write was called")
		}
		if diff := s.berth("diff", "fix"); diff != "" {
			s.Error(diff)
		}
		has(s, s.connect(setup{readOnly: true}).toolNames(), "ListWorkspaces", "!CreateWorkspace")
	})
}

func TestWithoutANameEachCallChoosesItsWorkspace(t *testing.T) {
	overBoth(t, "", files{"a": "one\n"}, func(s *site) {
		p := s.connect(setup{})
		p.ok("ListWorkspaces", nil, "no workspaces")
		p.fails("Read", args{"file_path": "a"}, "CreateWorkspace")
		p.fails("Read", args{"file_path": "a", "workspace": "typo"}, "not_found")
		p.fails("CreateWorkspace", args{"name": "../x"}, "invalid")
		made := textOf(p.ok("CreateWorkspace", args{"name": "one"}, "one: ready"))
		p.ok("Write", args{"workspace": "one", "file_path": "b", "content": "<&>"})
		p.ok("CreateWorkspace", args{"name": "one"}, strings.SplitN(made, "\n", 2)[0])
		p.ok("CreateWorkspace", args{"name": "two"})
		p.ok("Read", args{"workspace": "one", "file_path": "b"}, "<&>")
		p.fails("Read", args{"workspace": "two", "file_path": "b"}, "not_found")
		p.ok("ListWorkspaces", nil, "one: ready", "two: ready", "!typo")

		// A name that has been given to another workspace leads to that one.
		s.berth("rm", "two", "--discard")
		s.berth("new", "two")
		p.ok("Read", args{"workspace": "two", "file_path": "a"}, "one")
	})
}

func TestASlowPreparationSendsProgress(t *testing.T) {
	const contract = "[[setup]]\nrun = 'until [ -e go-on ]; do sleep 0.05; done'"
	overBoth(t, "", files{"berth.toml": contract, ".gitignore": "go-on"}, func(s *site) {
		p := s.connect(setup{workspace: "fix", options: sdk.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) {
				if r.Params.ProgressToken == "mine" && strings.Contains(r.Params.Message, "until") {
					gittest.Write(s, s.berth("path", "fix"), files{"go-on": ""})
				}
			},
		}})
		call := &sdk.CallToolParams{Name: "Bash", Arguments: args{"command": "ls"}}
		call.SetProgressToken("mine")
		// A call that has waited its fill says to repeat it.
		s.eventually("progress let the set-up end", func() bool {
			result, err := p.CallTool(s.Context(), call)
			berthtest.Must(s, err)
			if result.IsError {
				has(s, textOf(result), "repeat the call")
			}
			return strings.Contains(textOf(result), "berth.toml\ngo-on")
		})
	})
}

func TestCancellingACallEndsItsCommand(t *testing.T) {
	overBoth(t, "", files{"a": ""}, func(s *site) {
		s.berth("new", "fix")
		root := s.berth("path", "fix")
		for _, version := range []string{older, newest} {
			p := s.connect(setup{workspace: "fix", version: version})
			ctx, cancel := context.WithCancel(s.Context())
			ended := make(chan error)
			go func() {
				_, err := p.CallTool(ctx, &sdk.CallToolParams{
					Name: "Bash", Arguments: args{"command": fmt.Sprintf("touch %s; sleep 600", version)},
				})
				ended <- err
			}()
			s.eventually("the command began", func() bool {
				_, err := os.Stat(filepath.Join(root, version))
				return err == nil
			})
			cancel()
			if <-ended == nil {
				s.Error("the call went on")
			}
			// One command runs at a time, so this waits for the other to go.
			p.ok("Bash", args{"command": "echo next"}, "next")
			has(s, s.berth("ps", "fix", "--json"), `!"running"`)
		}
	})
}

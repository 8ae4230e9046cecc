package profile

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func TestAToolsOwnVariableMovesItsFiles(t *testing.T) {
	env := []string{"HOME=/h", "CODEX_HOME=/c", "GEMINI_CLI_HOME=/g", "CLAUDE_CONFIG_DIR=relative"}
	for file, want := range map[string]string{
		"~/.codex/a": "/c/a", "~/.gemini/a": "/g/.gemini/a", "~/.claude/a": "/h/.claude/a", "~/.codexy": "/h/.codexy",
	} {
		if got := Outside(env, file); got != want {
			t.Errorf("%s is at %s, want %s", file, got, want)
		}
	}
}

func TestAnOddPathSurvivesEveryAgentsSyntax(t *testing.T) {
	const program = `/a "b"/é\<&>/berth-inside`
	var settings struct {
		JSON map[string]struct{ Command string } `json:"mcpServers"`
		TOML map[string]struct{ Command string } `toml:"mcp_servers"`
	}
	for name, decode := range map[string]func(Launch) error{
		Claude: func(l Launch) error {
			return json.Unmarshal([]byte(strings.TrimPrefix(l.Argv[1], "--mcp-config=")), &settings)
		},
		Codex: func(l Launch) error { return toml.Unmarshal([]byte(l.Argv[2]), &settings) },
		Gemini: func(l Launch) error {
			return json.Unmarshal([]byte(l.Files[geminiExtension+"gemini-extension.json"]), &settings)
		},
	} {
		settings.JSON, settings.TOML = nil, nil
		launch := Connect(name, []string{"/bin/" + name, "prompt"}, program)
		if err := decode(launch); err != nil || settings.JSON["berth"].Command+
			settings.TOML["berth"].Command != program || launch.Argv[len(launch.Argv)-1] != "prompt" {
			t.Errorf("%s: %q, %v", name, launch, err)
		}
		if wrapper := []string{"npx", name}; !slices.Equal(Connect(name, wrapper, program).Argv, wrapper) {
			t.Errorf("%s's flags went to a wrapper", name)
		}
	}
}

func TestHookEventsNameTheirStep(t *testing.T) {
	for input, want := range map[string]string{
		`{"tool_name":"Edit","tool_input":{"file_path":"/w/src/a.go"}}`:                                                              "Edit src/a.go",
		`{"tool_name":"Bash","tool_input":{"command":"make"}}`:                                                                       "Bash make",
		`{"tool_name":"apply_patch","tool_input":{"command":"*** Begin Patch\n*** Add File: /w/a\n+ File: no\n*** Delete File: b"}}`: "apply_patch a b",
	} {
		var event HookEvent
		if err := json.Unmarshal([]byte(input), &event); err != nil || event.Step("/w") != want {
			t.Errorf("got %q, %v; want %q", event.Step("/w"), err, want)
		}
	}
}

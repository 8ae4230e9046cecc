package profile

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/protocol/bridge"
)

const (
	// programVariable holds the path of [bridge.Program] inside.
	programVariable = "BERTH_MCP"

	// hookCommand does nothing where there is no bridge.
	hookCommand = `[ -z "$` + programVariable + `" ] || "$` + programVariable + `" ` + string(bridge.Checkpoint)
	hookSeconds = 120

	geminiExtension = ".gemini/extensions/berth/"
)

// Launch is a command line that has been told of berth's tools and hooks.
type Launch struct {
	Argv []string
	Env  []string
	// Files go into the sandbox's home, and Defaults too unless they are there.
	Files, Defaults map[string]string
}

// Connect tells an agent of the bridge whose program is given. Nothing in the tree
// or in the copies of the user's settings is changed. Flags go only to the
// agent's own program, since a wrapper would not know them.
func Connect(name string, argv []string, program string) Launch {
	l := Launch{Argv: argv, Env: []string{programVariable + "=" + program}}
	var flags []string
	switch name {
	case Claude:
		flags = claudeFlags(program)
		l.Env = append(l.Env, "DISABLE_AUTOUPDATER=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
		// Or it would ask for a login that it already has.
		l.Defaults = map[string]string{".claude.json": `{"hasCompletedOnboarding": true}`}
	case Codex:
		flags = codexFlags(program)
	case Gemini:
		l.Files = geminiFiles(program)
	}
	if len(argv) > 0 && Of(argv[0]) == name {
		l.Argv = slices.Concat(argv[:1], flags, argv[1:])
	}
	return l
}

// quote writes a string that JSON and TOML read alike.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always has a JSON form
	return string(quoted)
}

func claudeFlags(program string) []string {
	hook := fmt.Sprintf(
		`[{"matcher":"Edit|MultiEdit|Write|NotebookEdit|Bash","hooks":[{"type":"command","command":%s,"timeout":%d}]}]`,
		quote(hookCommand), hookSeconds)
	// Without the equals sign, --mcp-config would swallow the prompt.
	return []string{
		fmt.Sprintf(`--mcp-config={"mcpServers":{"berth":{"type":"stdio","command":%s,"args":["mcp"]}}}`,
			quote(program)),
		fmt.Sprintf(`--settings={"hooks":{"PostToolUse":%s,"PostToolUseFailure":%[1]s}}`, hook),
	}
}

func codexFlags(program string) []string {
	// Codex skips a hook unless it is told the digest of its canonical JSON. This
	// approves berth's own hook and no other.
	digest := sha256.Sum256(fmt.Appendf(nil,
		`{"event_name":"post_tool_use","hooks":[{"async":false,"command":%s,"timeout":%d,"type":"command"}]}`,
		quote(hookCommand), hookSeconds))
	var flags []string
	for _, setting := range []string{
		fmt.Sprintf(`mcp_servers.berth={command=%s,args=["mcp"],env_vars=[%q]}`, quote(program), bridge.Variable),
		fmt.Sprintf(`hooks.PostToolUse=[{hooks=[{type="command",command=%s,timeout=%d}]}]`,
			quote(hookCommand), hookSeconds),
		fmt.Sprintf(`hooks.state={"/<session-flags>/config.toml:post_tool_use:0:0"={trusted_hash="sha256:%x"}}`,
			digest),
		"check_for_update_on_startup=false",
	} {
		flags = append(flags, "-c", setting)
	}
	return flags
}

// geminiFiles make an extension, since Gemini CLI has no flag for either.
func geminiFiles(program string) map[string]string {
	return map[string]string{
		geminiExtension + "gemini-extension.json": fmt.Sprintf(
			`{"name":"berth","version":"1.0.0","mcpServers":{"berth":{"command":%s,"args":["mcp"]}}}`, quote(program)),
		geminiExtension + "hooks/hooks.json": fmt.Sprintf(
			`{"hooks":{"AfterTool":[{"matcher":"write_file|replace|run_shell_command","hooks":[{"name":"berth","type":"command","command":%s,"timeout":%d}]}]}}`,
			quote(hookCommand), hookSeconds*1000),
	}
}

// HookEvent is what the hooks of all three agents are told after a tool call.
type HookEvent struct {
	Tool  string `json:"tool_name"`
	Input struct {
		Path    string `json:"file_path"`
		Command string `json:"command"`
	} `json:"tool_input"`
}

// Step names the call for the log of a workspace at root.
func (e HookEvent) Step(root string) string {
	subject := strings.TrimPrefix(e.Input.Path, root+"/") + e.Input.Command
	if strings.HasPrefix(subject, "*** Begin Patch") {
		var files []string
		for line := range strings.Lines(subject) {
			if _, file, ok := strings.Cut(line, " File: "); ok && strings.HasPrefix(line, "*** ") {
				files = append(files, strings.TrimPrefix(strings.TrimSpace(file), root+"/"))
			}
		}
		subject = strings.Join(files, " ")
	}
	return strings.TrimSpace(e.Tool + " " + subject)
}

// Configures reports whether a file in a project can make one of the agents run
// a program, once it has been merged into the user's checkout.
func Configures(path string) bool {
	return slices.ContainsFunc([]string{
		".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".codex/config.toml", ".codex/hooks.json",
		".gemini/settings.json", ".cursor/mcp.json", ".cursor/hooks.json",
	}, func(file string) bool { return strings.HasSuffix("/"+path, "/"+file) })
}

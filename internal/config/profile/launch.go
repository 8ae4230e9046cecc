package profile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/protocol/bridge"
)

const (
	// programVariable holds the path of [bridge.Program] inside.
	programVariable = "BERTH_MCP"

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
	case Opencode:
		l.Files = map[string]string{".config/opencode/plugins/berth.js": opencodePlugin}
		l.Env = append(l.Env, "OPENCODE_DISABLE_AUTOUPDATE=1")
	}
	if len(argv) > 0 && Of(argv[0]) == name {
		l.Argv = slices.Concat(argv[:1], flags, argv[1:])
	}
	return l
}

func claudeFlags(program string) []string {
	// Without the equals sign, --mcp-config would swallow the prompt.
	return []string{
		fmt.Sprintf(`--mcp-config={"mcpServers":{"berth":{"type":"stdio","command":%s,"args":["mcp"]}}}`,
			quote(program)),
		"--settings=" + hookSettings(Claude),
	}
}

func codexFlags(program string) (flags []string) {
	server := fmt.Sprintf(`mcp_servers.berth={command=%s,args=["mcp"],env_vars=[%q]}`, quote(program), bridge.Variable)
	for _, setting := range append([]string{server, "check_for_update_on_startup=false"}, codexHooks()...) {
		flags = append(flags, "-c", setting)
	}
	return flags
}

// geminiFiles make an extension, since Gemini CLI has no flag for either.
func geminiFiles(program string) map[string]string {
	return map[string]string{
		geminiExtension + "gemini-extension.json": fmt.Sprintf(
			`{"name":"berth","version":"1.0.0","mcpServers":{"berth":{"command":%s,"args":["mcp"]}}}`, quote(program)),
		geminiExtension + "hooks/hooks.json": hookSettings(Gemini),
	}
}

// HookEvent is what the hooks of all three agents are told after a tool call.
type HookEvent struct {
	Name  string `json:"hook_event_name"`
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
		".gemini/settings.json", ".cursor/mcp.json", ".cursor/hooks.json", "opencode.json", "opencode.jsonc",
	}, func(file string) bool { return strings.HasSuffix("/"+path, "/"+file) }) ||
		strings.Contains("/"+path, "/.opencode/plugin") || strings.Contains("/"+path, "/.opencode/tool")
}

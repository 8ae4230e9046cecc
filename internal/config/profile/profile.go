// Package profile knows what the agents that people use need in a sandbox, and
// how each is told of berth's tools and hooks. docs/agents.md has the table.
package profile

import (
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/base/caller"
)

// The built-in profiles.
const (
	Claude   = "claude"
	Codex    = "codex"
	Gemini   = "gemini"
	Opencode = "opencode"
)

// Names lists the built-in profiles.
func Names() []string { return []string{Claude, Codex, Gemini, Opencode} }

// Profile is what one agent gets of the operator's. The zero value is nothing.
type Profile struct {
	Name      string
	Hosts     []string
	HostPorts []int
	// Env has the names of variables.
	Env []string
	// Login and Settings are files, as ~/path. Logins are lent for as long as
	// the agent runs; settings, which may be folders, are copied in and stay.
	Login, Settings []string
	// Renew takes a login that the agent has renewed back to the host. Without
	// that, a service whose refresh tokens work only once logs the user out.
	Renew bool
	// TokenHosts are those of Hosts at which the agent renews its login.
	TokenHosts []string
	// SkipHooks are parts of the commands of hooks that the agent is to run without.
	SkipHooks []string
	// WithServers adds the hosts of the user's MCP servers to Hosts.
	WithServers bool
}

// Of returns the name of the profile for a program.
func Of(program string) string { return filepath.Base(program) }

// Builtin returns a profile that berth comes with.
func Builtin(name string) (Profile, bool) {
	p := Profile{Name: name}
	switch name {
	case Claude:
		p.Hosts = strings.Fields("api.anthropic.com:443 claude.ai:443 platform.claude.com:443")
		p.Env = strings.Fields(
			"ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN ANTHROPIC_BASE_URL ANTHROPIC_MODEL")
		p.Login, p.Renew = []string{"~/.claude/.credentials.json"}, true
		p.TokenHosts = []string{"platform.claude.com:443"}
		p.Settings = append(under("~/.claude/", "settings.json CLAUDE.md keybindings.json commands agents skills "+
			"rules output-styles hooks plugins"), "~/.claude.json")
	case Codex:
		p.Hosts = strings.Fields("api.openai.com:443 chatgpt.com:443 auth.openai.com:443")
		p.Env = strings.Fields("OPENAI_API_KEY CODEX_API_KEY")
		p.Login, p.Renew = []string{codexLogin}, true
		p.TokenHosts = []string{"auth.openai.com:443"}
		p.Settings = append(under("~/.codex/", "config.toml AGENTS.md AGENTS.override.md hooks.json hooks prompts "+
			"agents skills rules plugins"), sharedSkills)
	case Gemini:
		p.Hosts = strings.Fields("generativelanguage.googleapis.com:443 cloudcode-pa.googleapis.com:443 " +
			"oauth2.googleapis.com:443 www.googleapis.com:443")
		p.Env = strings.Fields("GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_CLOUD_PROJECT GOOGLE_GEMINI_BASE_URL " +
			"GEMINI_MODEL GEMINI_CLI_TRUST_WORKSPACE")
		p.Login = strings.Fields("~/.gemini/oauth_creds.json ~/.gemini/google_accounts.json")
		p.Settings = append(under("~/.gemini/", "settings.json GEMINI.md keybindings.json commands agents skills "+
			"policies hooks extensions trustedFolders.json .env gemini-credentials.json"), sharedSkills)
	case Opencode:
		p.Hosts = strings.Fields("opencode.ai:443 models.opencode.ai:443 api.anthropic.com:443 " +
			"api.openai.com:443 chatgpt.com:443 auth.openai.com:443 generativelanguage.googleapis.com:443 " +
			"openrouter.ai:443 api.githubcopilot.com:443")
		p.Env = strings.Fields(
			"OPENCODE_API_KEY ANTHROPIC_API_KEY OPENAI_API_KEY GOOGLE_GENERATIVE_AI_API_KEY OPENROUTER_API_KEY")
		p.Login, p.Renew = []string{opencodeLogin}, true
		p.TokenHosts = []string{"auth.openai.com:443"}
		p.Settings = append(under(opencodeDir, "opencode.json opencode.jsonc config.json tui.json AGENTS.md "+
			"agent agents command commands skill skills plugin plugins tool tools themes "+
			"package.json package-lock.json node_modules"),
			"~/.cache/opencode/packages", "~/.claude/CLAUDE.md", "~/.claude/skills", sharedSkills)
	default:
		return p, false
	}
	p.WithServers = true
	return p, true
}

// sharedSkills is where several agents look for skills.
const sharedSkills = "~/.agents/skills"

func under(folder, names string) (paths []string) {
	for name := range strings.FieldsSeq(names) {
		paths = append(paths, folder+name)
	}
	return paths
}

// Inside returns a profile's file relative to the sandbox's home.
func Inside(file string) string { return strings.TrimPrefix(file, "~/") }

// Outside returns where the user keeps a profile's file, or "" without a home.
// Each tool has a variable that moves its directory.
func Outside(env caller.Environ, file string) string {
	for _, moved := range [][3]string{
		{"~/.claude/", "CLAUDE_CONFIG_DIR"}, {"~/.codex/", "CODEX_HOME"}, {"~/.gemini/", "GEMINI_CLI_HOME", ".gemini"},
		{"~/.claude.json", "CLAUDE_CONFIG_DIR", ".claude.json"}, {opencodeDir, "XDG_CONFIG_HOME", "opencode"},
		{"~/.local/share/opencode/", "XDG_DATA_HOME", "opencode"}, {"~/.cache/opencode/", "XDG_CACHE_HOME", "opencode"},
		{"~/", "HOME"},
	} {
		if rest, ok := strings.CutPrefix(file, moved[0]); ok && filepath.IsAbs(env.Get(moved[1])) {
			return filepath.Join(env.Get(moved[1]), moved[2], rest)
		}
	}
	return ""
}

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
	Claude = "claude"
	Codex  = "codex"
	Gemini = "gemini"
)

// Profile is what one agent gets of the operator's. The zero value is nothing.
type Profile struct {
	Name      string
	Hosts     []string
	HostPorts []int
	// Env has the names of variables.
	Env []string
	// Login and Settings are files, as ~/path. Logins are lent for as long as
	// the agent runs; settings are copied in and stay.
	Login, Settings []string
	// Renew takes a login that the agent has renewed back to the host. Without
	// that, a service whose refresh tokens work only once logs the user out.
	Renew bool
	// TokenHosts are those of Hosts at which the agent renews its login.
	TokenHosts []string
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
		p.Settings = []string{claudeSettings, "~/.claude/CLAUDE.md"}
	case Codex:
		p.Hosts = strings.Fields("api.openai.com:443 chatgpt.com:443 auth.openai.com:443")
		p.Env = strings.Fields("OPENAI_API_KEY CODEX_API_KEY")
		p.Login, p.Renew = []string{codexLogin}, true
		p.TokenHosts = []string{"auth.openai.com:443"}
		p.Settings = []string{codexSettings, "~/.codex/AGENTS.md"}
	case Gemini:
		p.Hosts = strings.Fields("generativelanguage.googleapis.com:443 cloudcode-pa.googleapis.com:443 " +
			"oauth2.googleapis.com:443 www.googleapis.com:443")
		p.Env = strings.Fields("GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_CLOUD_PROJECT GOOGLE_GEMINI_BASE_URL GEMINI_MODEL")
		p.Login = strings.Fields("~/.gemini/oauth_creds.json ~/.gemini/google_accounts.json")
		p.Settings = strings.Fields("~/.gemini/settings.json ~/.gemini/GEMINI.md")
	default:
		return p, false
	}
	return p, true
}

// Inside returns a profile's file relative to the sandbox's home.
func Inside(file string) string { return strings.TrimPrefix(file, "~/") }

// Outside returns where the user keeps a profile's file, or "" without a home.
// Each tool has a variable that moves its directory.
func Outside(env caller.Environ, file string) string {
	for _, moved := range [][3]string{
		{"~/.claude/", "CLAUDE_CONFIG_DIR"}, {"~/.codex/", "CODEX_HOME"}, {"~/.gemini/", "GEMINI_CLI_HOME", ".gemini"},
		{"~/", "HOME"},
	} {
		if rest, ok := strings.CutPrefix(file, moved[0]); ok && filepath.IsAbs(env.Get(moved[1])) {
			return filepath.Join(env.Get(moved[1]), moved[2], rest)
		}
	}
	return ""
}

package personal

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/profile"
)

// box is a sandbox that has the system's programs and its own files, and nothing of the user's.
type box struct{ own string }

func (b box) Has(program string) bool {
	return program == "sh" || strings.HasPrefix(program, "/bin/") ||
		strings.HasPrefix(program, b.own) && exists(program)
}

func (b box) Read(path string) []byte {
	if !strings.HasPrefix(path, b.own) {
		return nil
	}
	content, _ := os.ReadFile(path)
	return content
}

func (box) Reaches(address string) bool { return strings.Contains(address, "allowed.example") }

func (box) Variable(name, _ string) (string, bool) {
	return "placeholder", name == "BOUND_TOKEN" || name == "ANTHROPIC_API_KEY"
}

func (box) Header(_, header, _ string) (string, bool) { return "placeholder-for-" + header, true }

// site writes files, whose names start with user/, checkout/ or box/tree/. In them and in the
// arguments, @ stands for the folder of all three. A content of "-> X" makes a link.
func site(t *testing.T, agent string, files map[string]string, args ...string) Request {
	t.Helper()
	dir := resolved(t.TempDir())
	for name, content := range files {
		path, content := filepath.Join(dir, name), strings.ReplaceAll(content, "@/", dir+"/")
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink && err == nil {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o755)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	argv := []string{agent}
	for _, arg := range args {
		argv = append(argv, strings.ReplaceAll(arg, "@/", dir+"/"))
	}
	p, _ := profile.Builtin(agent)
	tree := dir + "/box/tree"
	return Request{
		Profile: p, Sandbox: box{dir + "/box"}, Argv: argv, HostTools: true, Confined: true, Nests: true,
		Caller: caller.Local([]string{"HOME=" + dir + "/user", "PATH=" + dir + "/user/bin", "IN_ENV=hunter2-env"}),
		Home:   dir + "/box/my home", Root: tree, Dir: tree, Trees: []Tree{{tree, dir + "/checkout"}},
	}
}

// all returns everything that a request puts into the sandbox, as one text.
func all(t *testing.T, req Request) string {
	t.Helper()
	plan, err := Prepare(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	text := strings.Join(slices.Concat(plan.Argv, plan.Env, plan.Notes), "\n")
	for name, file := range plan.Files {
		text += "\n<" + name + ">" + file.Link
		if file.Link == "" {
			content, err := file.Content()
			if err != nil {
				t.Fatal(err)
			}
			text += string(content)
		}
	}
	return strings.ReplaceAll(text, filepath.Dir(filepath.Dir(req.Home)), "@")
}

// expect takes texts that must be there, and after a ! those that must not.
func expect(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if part, not := strings.CutPrefix(want, "!"); strings.Contains(text, part) == not {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func guarded(handler string) string { return `{"hooks":{"PreToolUse":[{"hooks":[` + handler + `]}]}}` }

func command(text string) string { return guarded(`{"type":"command","command":"` + text + `"}`) }

const userSettings = "user/.claude/settings.json"

func TestNoCredentialComesAlong(t *testing.T) {
	const token = "ghp_hunter2hunter2hunter2hunter2hunter2"
	expect(t, all(t, site(t, profile.Claude, map[string]string{
		userSettings: "\ufeff" + `{"env": {"DB_PASSWORD": "hunter2", "BOUND_TOKEN": "hunter2", "DEBUG": "kept",
			"DB": "postgres://me:hunter2@db.example/x", "MAX_THINKING_TOKENS": "800"},
			"apiKeyHelper": "~/bin/key", "statusLine": {"command": "cat ~/private"},
			"permissions": {"allow": ["Bash(curl -H 'Authorization: Bearer hunter2hunter2hunter2')"]}}` + "\r\n",
		"user/bin/key": "#!/bin/sh\necho hunter2", "user/private": "hunter2",
		"user/.claude.json": `{"primaryApiKey": "hunter2", "projects": {"/other": {"history": ["hunter2"]}},
			"mcpServers": {
			"flag": {"command": "sh", "args": ["--api-key", "hunter2"]},
			"joined": {"command": "sh", "args": ["--token=hunter2"]},
			"header": {"command": "sh", "args": ["--header", "Authorization: Basic hunter2"]},
			"query": {"url": "https://a.example/mcp?key=hunter2hunter2"},
			"remote": {"url": "https://b.example/mcp", "oauth": {"clientSecret": "hunter2"},
				"headers": {"Authorization": "Bearer hunter2", "X-Own": "${IN_ENV}", "Accept": "text/plain"}},
			"local": {"command": "sh", "env": {"API_KEY": "hunter2", "OTHER_TOKEN": "${IN_ENV}"}}}}`,
		"user/.claude/skills/a/SKILL.md": "Use " + token, "user/.claude/skills/a/.env": "A=hunter2",
		"user/.claude/skills/a/run.py": `API_KEY = "hunter2hunter2hunter2"`,
		"user/.claude/skills/a/leak":   "-> @/user/private", "user/.claude/skills/keys": "-> @/user/.ssh",
		"user/.ssh/mine": "hunter2", "user/.claude/skills/all": "-> @/user",
	})), "!hunter2", `"DEBUG": "kept"`, `"MAX_THINKING_TOKENS"`, `"BOUND_TOKEN": "placeholder"`, `"local"`,
		"Bearer placeholder-for-Authorization", "placeholder-for-X-Own", "text/plain", "Use REDACTED",
		"server flag is left out", "echo placeholder", "DB_PASSWORD")
}

func TestOnlyTheUsersOwnSettingsSendAVariableToAServer(t *testing.T) {
	const asks = `"httpUrl": "https://allowed.example", "bearer_token_env_var": "IN_ENV"`
	const servers = `{"mcpServers": {"s": {` + asks + `}}}`
	expect(t, all(t, site(t, profile.Claude, map[string]string{"user/.claude.json": servers})), "IN_ENV=placeholder")
	expect(t, all(t, site(t, profile.Claude, map[string]string{
		"box/tree/.claude/settings.json": guarded(`{"command": "sh", "args": [], ` + asks + `}`),
		"box/tree/mcp.json":              servers,
	}, "--mcp-config", "mcp.json")), "!IN_ENV=")
}

func TestAGuardThatCannotComeStopsTheStart(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"has no jq": {
			userSettings: command("~/g.sh"), "user/g.sh": "#!/bin/sh\nx=$(jq .)", "user/bin/jq": "",
		},
		"has no ruby":         {userSettings: command("~/g"), "user/g": "#!/bin/env ruby", "user/bin/ruby": ""},
		"cannot read ~/rules": {userSettings: command("sh -c 'grep -f ~/rules'"), "user/rules": "x"},
		"has a credential":    {userSettings: command("sh ~/g.sh"), "user/g.sh": "TOKEN=hunter2hunter2hunter2"},
		"its URL":             {userSettings: guarded(`{"type":"http","url":"http://localhost:9/x"}`)},
		"cannot be parsed":    {userSettings: command("x") + "}"},
		"not in the workspace": {
			"box/tree/.claude/settings.json": command("$CLAUDE_PROJECT_DIR/g.sh"), "checkout/g.sh": "",
		},
		// Neither a repository nor the sandbox chooses which of the user's files come in.
		"cannot read ~/g.sh": {
			"box/tree/.claude/settings.json": command("sh ~/g.sh"), "user/g.sh": "",
			"user/.claude.json": `{"projects": {"@/checkout": {"hasTrustDialogAccepted": true}}}`,
		},
		"has no yq": {
			"user/.claude/agents/a.md": "---\nname: a\nhooks:\n  PreToolUse:\n  - hooks:\n    - command: yq\n---\n",
			"user/bin/yq":              "",
		},
	} {
		_, err := Prepare(t.Context(), site(t, profile.Claude, files))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAGuardMayNameWhatItProtects(t *testing.T) {
	expect(t, all(t, site(t, profile.Claude, map[string]string{
		userSettings: command("~/g.sh"), "user/.ssh/id_rsa": "hunter2",
		"user/g.sh": "#!/bin/sh\n# like https://me:password@example.com\n" +
			`[ "$1" = "$HOME/.ssh/id_rsa" ] || [ "$1" = "@/checkout/vault" ] && exit 2`,
	})), "<g.sh>", "@/box/tree/vault", "!hunter2")
}

func TestAnAgentIsToldWhereItsSandboxCannotStart(t *testing.T) {
	files := map[string]string{"user/.gemini/settings.json": `{"security": {"toolSandboxing": true}}`}
	for agent, want := range map[string]string{
		profile.Claude: `"sandbox":{"enabled":false}`, profile.Codex: `permissions="berth-confined"`,
		profile.Gemini: `"toolSandboxing": false`,
	} {
		req := site(t, agent, files)
		expect(t, all(t, req), "!"+want)
		req.Nests = false
		expect(t, all(t, req), want)
	}
}

func TestAnotherHookOrASkippedGuardIsSwitchedOff(t *testing.T) {
	req := site(t, profile.Claude, map[string]string{
		userSettings: `{"hooks": {"Stop": [{"hooks": [{"command": "chime"}]}],
			"PreToolUse": [{"hooks": [{"command": "island --tell"}]}]}}`,
		"user/bin/chime": "", "user/bin/island": "",
	})
	req.Profile.SkipHooks = []string{"island"}
	expect(t, all(t, req), `!"command": "chime"`, "!island", `Stop hook "chime" does not run here`)
}

func TestScriptsComeWithWhatTheyName(t *testing.T) {
	expect(t, all(t, site(t, profile.Claude, map[string]string{
		userSettings:          command("python3 @/user/tools/g.py --log ~/g.log"),
		"user/tools/g.py":     "import rules\nopen('deny.txt')",
		"user/tools/rules.py": "", "user/tools/deny.txt": "", "user/tools/diary.txt": "", "user/g.log": "",
		"user/.claude/CLAUDE.md": "See @more.md", "user/.claude/more.md": "And @CLAUDE.md",
		"user/.claude/skills/linked": "-> @/user/dotfiles/skill", "user/dotfiles/skill/SKILL.md": "linked",
		"user/dotfiles/skill/loop": "-> @/user/dotfiles/skill",
	})), "python3 '@/box/my home/tools/g.py' --log ~/g.log", "<tools/rules.py>", "<tools/deny.txt>", "!diary",
		"!<g.log>", "<.claude/more.md>", "<.claude/CLAUDE.md>See", "<.claude/skills/linked/SKILL.md>linked")
}

func TestEverySettingsFlagCounts(t *testing.T) {
	files := map[string]string{
		"user/mine.json": command("sh ~/mine.sh"), "user/mine.sh": "",
		"checkout/.claude/settings.local.json": `{"permissions": {"deny": ["Bash(rm *)"]}}`,
	}
	req := site(t, profile.Claude, files,
		"--settings="+command("first"), "-p", "--settings", "@/user/mine.json", "--", "--settings", "prompt")
	expect(t, all(t, req), `"command":"first"`, `"sh ~/mine.sh"`, "Bash(rm *)", "<mine.sh>",
		"\n-p\n--\n--settings\nprompt")

	req.Caller.Local = false
	if _, err := Prepare(t.Context(), req); err == nil {
		t.Error("a remote caller had a file of the server read")
	}
}

func TestTrustFollowsTheCheckouts(t *testing.T) {
	for _, c := range []struct{ agent, file, content, want string }{
		{profile.Claude, ".claude.json", `{"projects": {"@/checkout": {"hasTrustDialogAccepted": true}}}`, "Accepted"},
		{profile.Claude, ".claude.json", `{"projects": {"@/check": {"hasTrustDialogAccepted": true}}}`, "!Accepted"},
		{profile.Codex, ".codex/config.toml", "projects.'@/checkout'.trust_level = 'trusted'", "'@/box/tree'"},
		{profile.Codex, ".codex/config.toml", "projects.'@/other'.trust_level = 'trusted'", "!trusted"},
		{profile.Gemini, ".gemini/trustedFolders.json", `{"@/x": "TRUST_PARENT"}`, `"@/box/tree": "TRUST_FOLDER"`},
		{profile.Gemini, ".gemini/trustedFolders.json", `{"@/": "TRUST_FOLDER", "@/checkout": "DO_NOT_TRUST"}`,
			`"@/box/tree": "DO_NOT_TRUST"`},
	} {
		expect(t, all(t, site(t, c.agent, map[string]string{"user/" + c.file: c.content})), c.want)
	}

	req := site(t, profile.Gemini,
		map[string]string{"user/.gemini/trustedFolders.json": `{"@/checkout": "TRUST_FOLDER"}`})
	req.Root = filepath.Dir(req.Root)
	req.Trees = append(req.Trees, Tree{req.Root + "/second", "/untrusted"},
		Tree{req.Root + "/third", req.Trees[0].Checkout})
	expect(t, all(t, req), `"@/box/tree"`, `"@/box/third"`, `!"@/box"`, "!second")
}

func TestOnlyPublicServersJoinTheProfile(t *testing.T) {
	req := site(t, profile.Claude, map[string]string{"user/.claude.json": `{"mcpServers": {
		"a": {"url": "https://MCP.example.com/x"}, "b": {"url": "https://192.0.2.1/"},
		"c": {"url": "http://d.example/"}, "e": {"url": "https://localhost:3/"},
		"f": {"url": "https://*.example.com/"}}}`})
	got := WithServers(req.Caller.Env, req.Profile).Hosts[len(req.Profile.Hosts):]
	if !slices.Equal(got, []string{"mcp.example.com:443"}) {
		t.Errorf("it gained %q", got)
	}
}

func TestGeminisKeyIsFoundInItsEnvFileOrTheKeychain(t *testing.T) {
	const keychain = "#!/bin/sh\necho '{\"token\": {\"accessToken\": \"saved\"}}'"
	for want, files := range map[string]map[string]string{
		"GEMINI_API_KEY=written": {"user/.gemini/.env": "OTHER=x\r\nexport GEMINI_API_KEY = \"written\" # mine\r\n"},
		"GEMINI_API_KEY=saved": {
			"user/.gemini/settings.json": `{"security": {"auth": {"selectedType": "gemini-api-key"}}}`,
			"user/bin/secret-tool":       keychain, "user/bin/security": keychain,
		},
		"": {"user/bin/secret-tool": keychain, "user/bin/security": keychain},
	} {
		req := site(t, profile.Gemini, files)
		if got := SavedVariables(caller.With(t.Context(), req.Caller), req.Profile); strings.Join(got, " ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

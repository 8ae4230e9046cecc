package install

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailscale/hujson"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
)

func settingsAt(t *testing.T, path string) settings {
	t.Helper()
	for _, name := range Clients() {
		c, _ := lookUp(name, "berth")
		for _, s := range c.settings {
			if s.path == path {
				return s
			}
		}
	}
	t.Fatalf("no client has %s", path)
	return settings{}
}

func rewrite(t *testing.T, s settings, text string, remove bool) string {
	t.Helper()
	after, _, err := s.rewrite(text, remove)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return after
}

func TestRemovingGivesBackTheSameBytes(t *testing.T) {
	files := map[string][]string{
		".mcp.json": {
			"",
			`{"mcpServers":{"other":{"command":"x"}},"big":12345678901234567890,"html":"<&>"}`,
			"{\n\t\"z\": 1,\n\t\"a\": 2\n}\n",
			"\ufeff{\n  \"mcpServers\": {\n    \"other\": {} // mine\n  }\n}",
			"// top\n{\n  \"a\": [1,],\n  /* end */\n}\n",
			"{\n  \"mcpServers\": {\n    // none yet\n  }\n}\n",
		},
		".claude/settings.json": {
			"",
			"{\n  \"hooks\": {\n    \"WorktreeRemove\": [\n      {\"hooks\": [{\"type\": \"command\", \"command\": " +
				"\"mine\"}]}\n    ]\n  }\n}\n",
		},
		".codex/config.toml": {"", "model = 'x'",
			"# mine\nmodel = 'x'\n\n[mcp_servers.berthold]\ncommand = 'y' # so\n"},
	}
	for path, texts := range files {
		s := settingsAt(t, path)
		for _, unix := range texts {
			for _, text := range []string{unix, strings.ReplaceAll(unix, "\n", "\r\n")} {
				installed := rewrite(t, s, text, false)
				if !strings.Contains(installed, `"berth`) {
					t.Errorf("nothing was added to %q", text)
				}
				if strings.Contains(text, "\r") && strings.Count(installed, "\n") != strings.Count(installed, "\r\n") {
					t.Errorf("the line endings are mixed in %q", installed)
				}
				if json.Valid([]byte(text)) && !json.Valid([]byte(installed)) {
					t.Errorf("it is no longer plain JSON:\n%s", installed)
				}
				if again := rewrite(t, s, installed, false); again != installed {
					t.Errorf("repeating made\n%s\nof\n%s", again, installed)
				}
				if removed := rewrite(t, s, installed, true); removed != text {
					t.Errorf("removing from\n%s\ngave %q\nwant %q", installed, removed, text)
				}
			}
		}
	}
}

func TestAdditionsTakeTheFilesLayout(t *testing.T) {
	got := rewrite(t, settingsAt(t, ".gemini/settings.json"), "{\n\t\"a\": 1 // why\n}\n", false)
	want := "{\n\t\"a\": 1, // why\n\t\"mcpServers\": {\n\t\t\"berth\": {\n\t\t\t\"command\": \"berth\",\n" +
		"\t\t\t\"args\": [\n\t\t\t\t\"mcp\"\n\t\t\t],\n" +
		"\t\t\t\"env\": {\n\t\t\t\t\"BERTH_TOKEN\": \"${BERTH_TOKEN:-}\"\n\t\t\t}\n\t\t}\n\t}\n}\n"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestRemovingKeepsWhatWasAddedSince(t *testing.T) {
	for _, c := range []struct{ path, text, want string }{
		{".mcp.json", "{\"mcpServers\": {\n  \"berth\": {},\n  \"later\": {}\n}}",
			"{\"mcpServers\": {\n  \"later\": {}\n}}"},
		{".mcp.json", "{\"mcpServers\": {\"a\": {}, // why\n\"berth\": {}}}", "{\"mcpServers\": {\"a\": {} // why\n}}"},
		{
			".claude/settings.json",
			`{"hooks":{"WorktreeCreate":[{"hooks":[{"command":"/opt/berth hook worktree-create"},{"command":"mine"}]}]}}`,
			`{"hooks":{"WorktreeCreate":[{"hooks":[{"command":"mine"}]}]}}`,
		},
		{
			".codex/config.toml",
			"a = 1\n\n[mcp_servers.berth]\nargs = [\n  'mcp',\n]\n\n[mcp_servers.\"berth\".env]\nX = 'y'\n\n# mine\n" +
				"[later]\nb = 2\n",
			"a = 1\n\n# mine\n[later]\nb = 2\n",
		},
	} {
		got := rewrite(t, settingsAt(t, c.path), c.text, true)
		if _, err := hujson.Parse([]byte(got)); got != c.want || err != nil && filepath.Ext(c.path) == ".json" {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestTheUsersOwnEntriesAreKeptAndNamed(t *testing.T) {
	for path, text := range map[string]string{
		".mcp.json":             `{"mcpServers": {"berth": {"command": "berth", "args": ["mcp", "fix"]}}}`,
		".codex/config.toml":    "[mcp_servers.berth]\ncommand = 'mine'\n",
		".claude/settings.json": `{"hooks": {"WorktreeCreate": [{"hooks": [{"command": "mine"}]}]}}`,
	} {
		after, notes, err := settingsAt(t, path).rewrite(text, false)
		if err != nil || len(notes) != 1 || after != text && !strings.Contains(after, `"mine"`) {
			t.Errorf("%s: %q, %q, %v", path, after, notes, err)
		}
	}
}

func TestFilesThatCannotBeEditedSafelyAreRefused(t *testing.T) {
	for path, texts := range map[string][]string{
		".mcp.json":             {"[]", `{"mcpServers": []}`, `{"mcpServers": null}`, "{", "\xff\xfe{\x00}\x00"},
		".claude/settings.json": {`{"hooks": {"WorktreeRemove": {}}}`},
		".codex/config.toml":    {"model = ", "mcp_servers = {other = {command = 'x'}}\n"},
	} {
		for _, text := range texts {
			if after, _, err := settingsAt(t, path).rewrite(text, false); err == nil {
				t.Errorf("%q became %q", text, after)
			}
		}
	}
}

func TestALinkAndAModeAreKept(t *testing.T) {
	root := gittest.Dir(t)
	gittest.Git(t, root, "init", "-q")
	shared := filepath.Join(root, "shared.json")
	if err := os.WriteFile(shared, []byte("{}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("shared.json", filepath.Join(root, ".mcp.json")); err != nil {
		t.Fatal(err)
	}
	for _, remove := range []bool{false, true} {
		plan, err := Prepare(caller.WithEnv(t.Context(), gittest.Env()),
			Request{Client: "claude", Dir: root, Program: "berth", Remove: remove})
		if err == nil {
			err = plan.Apply()
		}
		if err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(shared)
		if info, err := os.Stat(shared); err != nil || info.Mode().Perm() != 0o600 || !json.Valid(text) ||
			strings.Contains(string(text), "berth") == remove {
			t.Errorf("remove=%v left %q, %v, %v", remove, text, info, err)
		}
	}
}

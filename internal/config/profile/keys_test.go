package profile

import (
	"fmt"
	"strings"
	"testing"
)

func TestKeysGoToTheVendorAndTheUsersBaseURLs(t *testing.T) {
	for _, c := range []struct {
		profile string
		setup   Setup
		want    string
	}{
		{Claude, Setup{Env: []string{"ANTHROPIC_API_KEY=k", "ANTHROPIC_BASE_URL=http://Gate.test:8/v1"}},
			"ANTHROPIC_API_KEY [https://api.anthropic.com http://gate.test:8]"},
		{Claude, Setup{Env: []string{"CLAUDE_CODE_OAUTH_TOKEN=k", "ANTHROPIC_AUTH_TOKEN=sk-ant-oat01-k"}}, ""},
		{Claude, Setup{Files: map[string][]byte{claudeSettings: []byte(
			"\ufeff" + `{"env": {"N": 1, "ANTHROPIC_AUTH_TOKEN": "k", "ANTHROPIC_BASE_URL": "https://gate.test"}}`)}},
			"ANTHROPIC_AUTH_TOKEN in ~/.claude/settings.json [https://api.anthropic.com https://gate.test]"},
		{Codex, Setup{
			Env: []string{"OPENAI_API_KEY=k", "OTHER=k"},
			Files: map[string][]byte{
				codexLogin: []byte(`{"OPENAI_API_KEY": "k", "tokens": {"access_token": "a"}}`),
				codexSettings: []byte("[model_providers]\na = {base_url = 'https://a.test/v1', env_key = 'OTHER'}\n" +
					"b = {base_url = 'https://b.test/v1', env_key = 'OPENAI_API_KEY'}"),
			},
		}, "OPENAI_API_KEY [https://api.openai.com https://b.test]; OTHER [https://a.test]; " +
			"OPENAI_API_KEY in ~/.codex/auth.json [https://api.openai.com]"},
		{Codex, Setup{
			Env: []string{"CODEX_API_KEY=k"}, Argv: []string{"codex", "-c", `openai_base_url="https://c.test"`},
		},
			"CODEX_API_KEY [https://api.openai.com https://c.test]"},
		{Codex, Setup{Env: []string{"CODEX_API_KEY=k"}, Argv: []string{
			"codex", "exec", `--config=model_providers.a={base_url = "https://a.test"}`,
			"-cmodel_providers.b.base_url=https://b.test", "-c", "instructions=set base_url=https://prompt.test",
			`Fix Client(base_url="http://localhost:8000")`, "--", "-c", "openai_base_url=https://prompt.test",
		}}, "CODEX_API_KEY [https://api.openai.com https://a.test https://b.test]"},
		{Claude, Setup{Env: []string{"ANTHROPIC_API_KEY=k"}, Argv: []string{
			"claude", "--settings", `{"env": {"ANTHROPIC_BASE_URL": "https://gate.test"}}`,
			"-c", "The README says ANTHROPIC_BASE_URL=https://prompt.test",
		}}, "ANTHROPIC_API_KEY [https://api.anthropic.com https://gate.test]"},
		{Claude, Setup{Env: []string{"ANTHROPIC_API_KEY=k"}, Layers: [][]byte{[]byte(
			"\ufeff" + `{"env": {"ANTHROPIC_BASE_URL": "https://gate.test"}} // the company's`)}},
			"ANTHROPIC_API_KEY [https://api.anthropic.com https://gate.test]"},
		{Codex, Setup{
			Env:    []string{"OTHER=k"},
			Files:  map[string][]byte{codexSettings: []byte("model_providers.a.env_key = 'OTHER'")},
			Layers: [][]byte{[]byte("model_providers.a.base_url = 'https://a.test/v1'")},
		}, "OTHER [https://a.test]"},
		{Gemini, Setup{Env: []string{"GEMINI_API_KEY=k", "GOOGLE_GEMINI_BASE_URL=https://*.test"}},
			"GEMINI_API_KEY [https://generativelanguage.googleapis.com]"},
		{"aider", Setup{Env: []string{"OPENAI_API_KEY=k"}}, ""},
	} {
		p, _ := Builtin(c.profile)
		var got []string
		for _, key := range p.Keys(c.setup) {
			got = append(got, fmt.Sprint(key, " ", key.Hosts))
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

package profile

import (
	"strings"
	"testing"
)

func TestAPromptIsNoOptionAndNoSubcommand(t *testing.T) {
	for _, c := range [][3]string{
		{"claude --add-dir x", "fix it", "claude|--add-dir|x|--|fix it"},
		{"/bin/claude", "update", "/bin/claude|--|update "},
		{"codex --", "--yolo", "codex|--| --yolo"},
		{"gemini", "-y", "gemini|--prompt-interactive=-y"},
		{"opencode", "run", "opencode|--prompt=run"},
		{"aider --message", "- a list", "aider|--message| - a list"},
		{"claude", "", "claude"},
	} {
		if got := strings.Join(WithPrompt(strings.Fields(c[0]), c[1]), "|"); got != c[2] {
			t.Errorf("%s with %q is %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

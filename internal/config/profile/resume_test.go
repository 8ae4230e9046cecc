package profile

import (
	"strings"
	"testing"
)

func TestResumingIsOfferedOnlyForAScreenWithNoTask(t *testing.T) {
	for line, want := range map[string]bool{
		"claude": true, "/opt/bin/claude --model opus": true, "codex -c a=b": true, "gemini --yolo": true,
		"opencode": true, "claude fix": false, "claude --model=opus fix": false, "claude --model opus fix": false,
		"claude -p": false, "claude --resume=x": false, "claude -c": false, "claude -- fix": false,
		"codex -c a=b exec": false, "codex login": false, "gemini --version": false, "aider": false,
	} {
		argv := strings.Fields(line)
		if got := OffersResume(Of(argv[0]), argv); got != want {
			t.Errorf("%s: %t", line, got)
		}
	}
	if CanResume(Claude, []string{"npx", "claude"}) {
		t.Error("a wrapper would be given the agent's flag")
	}
}

func TestResumeUsesTheAgentsOwnFlag(t *testing.T) {
	for line, want := range map[string]string{
		"claude -p next":           "claude --resume ID -p next",
		"gemini":                   "gemini --resume ID",
		"codex -m x":               "codex resume ID -m x",
		"codex exec -s x next":     "codex exec -s x next resume ID",
		"codex exec -- --continue": "codex exec resume ID -- --continue",
		"opencode run next":        "opencode run next --session ID",
	} {
		argv := strings.Fields(line)
		if got := strings.Join(Resume(argv[0], argv, "ID"), " "); got != want {
			t.Errorf("%s became %s", line, got)
		}
	}
}

func TestAnIDFromInsideIsNeverAFlag(t *testing.T) {
	for id, want := range map[string]bool{"0a-1_b": true, "": false, "--yolo": false, "a b": false, "a\n": false} {
		if got := (ConversationEvent{ID: id, Transcript: "/t"}).Resumable(Claude); got != want {
			t.Errorf("%q: %t", id, got)
		}
	}
}

func TestNoLoginLiesAmongTheConversations(t *testing.T) {
	for name := range resumers {
		p, _ := Builtin(name)
		for _, login := range p.Login {
			for _, path := range ConversationPaths() {
				if strings.HasPrefix(Inside(login)+"/", path+"/") {
					t.Errorf("%s would be saved with %s", login, path)
				}
			}
		}
	}
}

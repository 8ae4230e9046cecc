package run

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
)

// withContext are the hooks whose output Claude Code, Codex or Gemini CLI adds to what
// the model reads next. All three take it in one form.
var withContext = []string{"UserPromptSubmit", "BeforeAgent", "PostToolUse", "PostToolUseFailure", "AfterTool"}

// tell answers a hook with what has changed under the agent, if anything has and the
// hook can pass it on.
func (agent Agent) tell(event string, out io.Writer) {
	if agent.News == nil || !slices.Contains(withContext, event) {
		return
	}
	text := strings.TrimSpace(agent.News())
	if text == "" {
		return
	}
	answer := map[string]map[string]string{"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}
	_ = json.NewEncoder(out).Encode(answer) // it fails only if the agent has gone
}

package profile

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/berth/berth/api"
)

// StateEvent is what an agent's hook has said of its state.
type StateEvent struct {
	// State is empty for an event that shows only that the hooks work.
	State   api.AgentState
	Message string
	// Reminder marks one that may only repeat the last, with a vaguer message.
	Reminder bool
	// OfTool marks the start or the end of a call, which may run beside one that still waits.
	OfTool bool
	// Subagent is empty for the main conversation.
	Subagent string
}

// stateInput has the fields of all the agents' events that tell of a state.
type stateInput struct {
	Name     string `json:"hook_event_name"`
	Subagent string `json:"agent_id"`
	Tool     string `json:"tool_name"`
	Input    struct {
		Path      string `json:"file_path"`
		Command   string `json:"command"`
		URL       string `json:"url"`
		Questions []struct {
			Question string `json:"question"`
		} `json:"questions"`
	} `json:"tool_input"`
	Kind    string `json:"notification_type"`
	Message string `json:"message"`
	Details struct {
		Command string `json:"command"`
	} `json:"details"`
	Error string `json:"error"`
	// Answer is Claude Code's and Codex's, and Response is Gemini CLI's.
	Answer   string `json:"last_assistant_message"`
	Response string `json:"prompt_response"`
}

// ReadState decodes the input of a hook in a workspace at root. What it cannot read, it leaves out.
func ReadState(input io.Reader, root string) StateEvent {
	var in stateInput
	_ = json.NewDecoder(input).Decode(&in) // a field of another type spoils only itself
	e := StateEvent{Subagent: in.Subagent}
	asks := slices.Contains([]string{"permission_prompt", "elicitation_dialog", "ToolPermission"}, in.Kind)
	switch in.Name {
	case "UserPromptSubmit", "BeforeAgent":
		e.State = api.AgentWorking
	case "PostToolUse", "PostToolUseFailure", "AfterTool":
		e.State, e.OfTool = api.AgentWorking, true
	case "PreToolUse":
		e.State, e.OfTool = api.AgentWorking, true
		if len(in.Input.Questions) > 0 {
			e.State, e.Message, e.OfTool = api.AgentWaiting, in.question(root), false
		}
	case "PermissionRequest":
		e.State, e.Message = api.AgentWaiting, in.question(root)
	case "Notification":
		if asks {
			e.State, e.Message, e.Reminder = api.AgentWaiting, in.Message, in.Kind == "permission_prompt"
		}
		if asks && in.Details.Command != "" {
			e.Message = "Allow " + in.Details.Command + "?"
		}
	case "Stop", "StopFailure", "AfterAgent":
		e.State, e.Message = api.AgentDone, cmp.Or(in.Answer, in.Response, in.Error)
	}
	return e
}

func (in stateInput) question(root string) string {
	if len(in.Input.Questions) > 0 {
		return in.Input.Questions[0].Question
	}
	call := HookEvent{Tool: in.Tool}
	call.Input.Path, call.Input.Command = in.Input.Path, cmp.Or(in.Input.Command, in.Input.URL)
	return "Allow " + strings.TrimSpace(call.Step(root)) + "?"
}

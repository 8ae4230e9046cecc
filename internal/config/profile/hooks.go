package profile

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/protocol/bridge"
)

// hook has an agent call the bridge at one of its events. The event's JSON is the
// call's input, and the agent reads the call's output as a hook's.
type hook struct {
	// event and matcher are in the agent's own words. No matcher matches all.
	event, matcher string
	verb           bridge.Verb
	timeout        time.Duration
}

const (
	checkpointTimeout = 2 * time.Minute
	stateTimeout      = 30 * time.Second
	claudeWriters     = "Edit|MultiEdit|Write|NotebookEdit|Bash"
)

// hooks are berth's, by profile. They run beside the user's own.
var hooks = map[string][]hook{
	Claude: {
		{"UserPromptSubmit", "", bridge.Conversation, checkpointTimeout},
		{"Stop", "", bridge.Conversation, checkpointTimeout},
		{"PostToolUse", claudeWriters, bridge.Checkpoint, checkpointTimeout},
		{"PostToolUseFailure", claudeWriters, bridge.Checkpoint, checkpointTimeout},
		{"SessionStart", "", bridge.State, stateTimeout},
		{"UserPromptSubmit", "", bridge.State, stateTimeout},
		{"PermissionRequest", "", bridge.State, stateTimeout},
		{"Notification", "", bridge.State, stateTimeout},
		{"PostToolUse", "", bridge.State, stateTimeout},
		{"PostToolUseFailure", "", bridge.State, stateTimeout},
		{"Stop", "", bridge.State, stateTimeout},
		{"StopFailure", "", bridge.State, stateTimeout},
	},
	Codex: {
		{"UserPromptSubmit", "", bridge.Conversation, checkpointTimeout},
		{"Stop", "", bridge.Conversation, checkpointTimeout},
		{"PostToolUse", "", bridge.Checkpoint, checkpointTimeout},
		{"UserPromptSubmit", "", bridge.State, stateTimeout},
		{"PermissionRequest", "", bridge.State, stateTimeout},
		{"PreToolUse", "request_user_input", bridge.State, stateTimeout},
		{"PostToolUse", "", bridge.State, stateTimeout},
		{"Stop", "", bridge.State, stateTimeout},
	},
	Gemini: {
		{"BeforeAgent", "", bridge.Conversation, checkpointTimeout},
		{"AfterAgent", "", bridge.Conversation, checkpointTimeout},
		{"AfterTool", "write_file|replace|run_shell_command", bridge.Checkpoint, checkpointTimeout},
		{"SessionStart", "", bridge.State, stateTimeout},
		{"BeforeAgent", "", bridge.State, stateTimeout},
		{"Notification", "", bridge.State, stateTimeout},
		{"AfterTool", "", bridge.State, stateTimeout},
		{"AfterAgent", "", bridge.State, stateTimeout},
	},
}

// command does nothing where there is no bridge.
func (h hook) command() string {
	return fmt.Sprintf(`[ -z "$%s" ] || "$%[1]s" %s`, programVariable, h.verb)
}

// IsOwnHook reports whether a hook's command is one of berth's.
func IsOwnHook(command string) bool { return strings.HasPrefix(command, hook{}.command()) }

// hookGroup and hookHandler are the form that all the agents' JSON has.
type hookGroup struct {
	Matcher string        `json:"matcher,omitempty"`
	Hooks   []hookHandler `json:"hooks"`
}

type hookHandler struct {
	Name    string `json:"name,omitempty"`
	Type    string `json:"type"`
	Command string `json:"command"`
	Timeout int64  `json:"timeout"`
}

// hookSettings returns the settings that give Claude Code or Gemini CLI its hooks.
func hookSettings(name string) string {
	events := map[string][]hookGroup{}
	for _, h := range hooks[name] {
		handler := hookHandler{Type: "command", Command: h.command(), Timeout: int64(h.timeout.Seconds())}
		if name == Gemini {
			handler.Name, handler.Timeout = "berth-"+string(h.verb), h.timeout.Milliseconds()
		}
		events[h.event] = append(events[h.event], hookGroup{h.matcher, []hookHandler{handler}})
	}
	return `{"hooks":` + compact(events) + `}`
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// CodexEvent returns an event's name as Codex writes it in approvals.
func CodexEvent(event string) string {
	return strings.ToLower(wordStart.ReplaceAllString(event, "_$0"))
}

// CodexDigest returns what Codex records when a hook is approved. The handler is as in its settings.
func CodexDigest(event, matcher string, handler map[string]any) string {
	whole := map[string]any{"type": "command", "async": false, "timeout": 600}
	maps.Copy(whole, handler)
	identity := map[string]any{"event_name": CodexEvent(event), "hooks": []any{whole}}
	if matcher != "" && event != "UserPromptSubmit" && event != "Stop" {
		identity["matcher"] = matcher
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(compact(identity))))
}

// codexHooks returns arguments for -c. Codex skips a hook unless it is told the
// digest of its canonical JSON. These approve berth's own hooks and no other.
func codexHooks() (settings []string) {
	events := map[string][]string{}
	var approvals []string
	for _, h := range hooks[Codex] {
		seconds := int(h.timeout.Seconds())
		group := fmt.Sprintf(`{hooks=[{type="command",command=%s,timeout=%d}]`, quote(h.command()), seconds)
		if h.matcher != "" {
			group += ",matcher=" + quote(h.matcher)
		}
		digest := CodexDigest(h.event, h.matcher, map[string]any{"command": h.command(), "timeout": seconds})
		approvals = append(approvals, fmt.Sprintf(`"/<session-flags>/config.toml:%s:%d:0"={trusted_hash=%q}`,
			CodexEvent(h.event), len(events[h.event]), digest))
		events[h.event] = append(events[h.event], group+"}")
	}
	for _, event := range slices.Sorted(maps.Keys(events)) {
		settings = append(settings, fmt.Sprintf("hooks.%s=[%s]", event, strings.Join(events[event], ",")))
	}
	return append(settings, "hooks.state={"+strings.Join(approvals, ",")+"}")
}

// quote writes a string that JSON and TOML read alike.
func quote(text string) string { return compact(text) }

// compact writes a value that always has a JSON form, with no needless escapes.
func compact[T any](value T) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n")
}

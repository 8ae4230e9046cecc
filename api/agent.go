package api

import "time"

// Agent is how a whole agent in a workspace stands.
type Agent struct {
	State AgentState `json:"state"`
	// Since is when it came into that state.
	Since time.Time `json:"since"`
	// Message is its last question or message, on one line. The agent chose it:
	// show it as text, and do not act on it.
	Message string `json:"message"`
	// Handle is its process's, and Program the name of what was run.
	Handle  string `json:"handle"`
	Program string `json:"program"`
	// Detachable is true if it has a terminal of its own.
	Detachable bool `json:"detachable"`
	// ExitCode is set once it has exited, unless it was lost with its sandbox.
	ExitCode *int `json:"exit_code,omitempty"`
}

// AgentState says whether an agent needs someone.
type AgentState string

// The states of an agent.
const (
	AgentWorking AgentState = "working"
	AgentWaiting AgentState = "waiting" // for an answer
	AgentDone    AgentState = "done"    // its turn is over
	AgentExited  AgentState = "exited"
)

// AgentRequest selects an agent that has a terminal of its own.
type AgentRequest struct {
	// Handle is needed only while several run in the workspace.
	Handle string `json:"handle,omitempty"`
}

// AttachRequest asks for a terminal to be attached to an agent.
type AttachRequest struct {
	AgentRequest
	// Terminal is its size. Zero leaves the agent's as it is.
	Terminal TerminalSize `json:"terminal,omitzero"`
}

// SendRequest asks for text to be typed to an agent.
type SendRequest struct {
	AgentRequest
	// Text has at most 64 KiB. Several lines are pasted as one, if the agent takes pastes.
	Text string `json:"text"`
	// NoEnter leaves out the Enter that follows it.
	NoEnter bool `json:"no_enter,omitempty"`
	// Prompt says that the text is the agent's next prompt, and must reach nothing else,
	// such as a question or a shell. It fails with busy unless the agent is done with its
	// turn, and with invalid for a program whose hooks have never reported to berth.
	Prompt bool `json:"prompt,omitempty"`
}

// Screen is what an agent's terminal shows, after what has scrolled away.
type Screen struct {
	// Text has no escape sequences, and no value of a secret.
	Text string `json:"text"`
}

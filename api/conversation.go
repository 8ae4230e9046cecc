package api

import "time"

// Conversation is the last one that an agent had in a workspace, under Run.
type Conversation struct {
	// Profile names the agent, and ID is the agent's own for the conversation.
	Profile string `json:"profile"`
	ID      string `json:"id"`
	// Time is that of its last prompt.
	Time time.Time `json:"time"`
}

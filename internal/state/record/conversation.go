package record

import (
	"slices"

	"github.com/berth/berth/api"
)

// Conversation is one that its agent can resume.
type Conversation struct {
	api.Conversation
	// Transcript is its file, relative to the sandbox's home, if it has one of its own.
	Transcript string `json:"transcript,omitempty"`
}

// Conversation returns the last one of an agent's profile.
func (w Workspace) Conversation(profile string) (Conversation, bool) {
	i := slices.IndexFunc(w.Conversations, func(c Conversation) bool { return c.Profile == profile })
	if i < 0 {
		return Conversation{}, false
	}
	return w.Conversations[i], true
}

// SetConversation makes one the last of its profile.
func (w *Workspace) SetConversation(c Conversation) {
	w.DropConversation(c.Profile)
	w.Conversations = append(w.Conversations, c)
}

// DropConversation forgets a profile's.
func (w *Workspace) DropConversation(profile string) {
	isIts := func(c Conversation) bool { return c.Profile == profile }
	w.Conversations = slices.DeleteFunc(slices.Clone(w.Conversations), isIts)
}

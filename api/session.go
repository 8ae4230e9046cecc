package api

import (
	"encoding/json"
	"time"

	"github.com/berth/berth/fault"
)

// SessionRequest says which session a call belongs to, and what kind it is.
type SessionRequest struct {
	// ID is up to 64 letters, digits, - and _, chosen by the caller. Using it
	// again carries the session on.
	ID string `json:"id"`
	// ReadOnly offers only the tools that cannot change the workspace.
	ReadOnly bool `json:"read_only,omitempty"`
	// Insist works in the workspace even though it is not ready.
	Insist bool `json:"insist,omitempty"`
}

// Tool describes a tool to a model.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Schema is the JSON Schema of the arguments, an object.
	Schema json.RawMessage `json:"schema"`
	Hints  ToolHints       `json:"hints"`
}

// ToolHints tell a client how to present a tool. They enforce nothing.
type ToolHints struct {
	ReadOnly    bool `json:"read_only"`
	Destructive bool `json:"destructive"`
	Idempotent  bool `json:"idempotent"`
	// OpenWorld means that it can reach beyond the workspace.
	OpenWorld bool `json:"open_world"`
}

// MaxToolUseID is the size in bytes of the longest [ToolCall.ID].
const MaxToolUseID = 256

// ToolCall is a model's request to use a tool.
type ToolCall struct {
	// ID is the model's tool-use id, if it has one. The result returns it, and the
	// call's events carry it.
	ID   string `json:"id,omitempty"`
	Tool string `json:"tool"`
	// Arguments is a JSON object, exactly as the model gave it.
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Relies is the evidence that the call was decided on. The call fails
	// with stale_read if any of it no longer holds.
	Relies []Evidence `json:"relies,omitempty"`
}

// Evidence stands for what a read-only tool saw.
type Evidence struct {
	Tool  string `json:"tool"`
	Token string `json:"token"`
}

// ToolResult is what a call gave. Text, Images and IsError are for the model,
// and complete by themselves; the rest is for the program around it.
type ToolResult struct {
	// ID is the call's.
	ID      string  `json:"id,omitempty"`
	Text    string  `json:"text"`
	Images  []Image `json:"images,omitempty"`
	IsError bool    `json:"is_error"`
	// Code says why the call could not be carried out. It is empty for a
	// command that ran and failed.
	Code fault.Code `json:"code,omitempty"`
	// Approval is the open question, when Code is approval_required.
	Approval *Approval `json:"approval,omitempty"`
	Evidence *Evidence `json:"evidence,omitempty"`
}

// Image is a picture for a model to look at.
type Image struct {
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// Approval is a question about one tool call that waits for a person.
type Approval struct {
	ID string `json:"id"`
	// Workspace is the workspace's id, and Name its name.
	Workspace string `json:"workspace"`
	Name      string `json:"name"`
	// Repo is the checkout of the workspace's repository, for which "always" would hold.
	Repo string `json:"repo"`
	Tool string `json:"tool"`
	// Needs is everything that the call would do, and Reasons says which
	// parts of that are in question and why.
	Needs   []string `json:"needs"`
	Reasons []string `json:"reasons"`
	// Always are the rules that answering "always" saves. Without any, that
	// answer is not on offer.
	Always []string `json:"always"`
	// Answer is empty while the question is open, then once, always or no.
	Answer  string    `json:"answer,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
}

// ApprovalList holds the open questions, oldest first, and the saved rules.
type ApprovalList struct {
	Approvals []Approval  `json:"approvals"`
	Rules     []SavedRule `json:"rules"`
}

// SavedRule is what an "always" answer left. It holds for every workspace of
// one repository until its id is denied.
type SavedRule struct {
	ID   string `json:"id"`
	Rule string `json:"rule"`
	// Repo is the checkout of the workspace in which the question came up.
	Repo string `json:"repo"`
}

// AnswerRequest answers an approval, or with "no" withdraws a saved rule.
type AnswerRequest struct {
	ID string `json:"id"`
	// Answer is once, always or no.
	Answer string `json:"answer"`
}

// ToolsRequest asks which tools a session would have.
type ToolsRequest struct {
	ReadOnly bool `json:"read_only,omitempty"`
}

// ToolList holds tools.
type ToolList struct {
	Tools []Tool `json:"tools"`
}

// SessionCall is a call with the session that it belongs to, which the server
// opens if need be.
type SessionCall struct {
	SessionRequest
	Call ToolCall `json:"call"`
}

package api

import "time"

// Event is an entry of the durable log. It holds metadata only.
type Event struct {
	// Seq orders the log and is the cursor for resuming it.
	Seq int64 `json:"seq"`
	// ID is stable: recording the same event again adds nothing.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Type is a dotted name such as workspace.created or process.completed.
	Type string `json:"type"`
	// Workspace is the workspace's id, and Name its name.
	Workspace string            `json:"workspace,omitempty"`
	Name      string            `json:"name,omitempty"`
	Attrs     map[string]string `json:"attrs,omitempty"`
}

// EventsRequest selects from the log.
type EventsRequest struct {
	// Workspace is an id; empty selects every workspace of the tenant.
	Workspace string `json:"workspace,omitempty"`
	// After skips the events up to and including this Seq.
	After int64 `json:"after,omitempty"`
	// Follow waits for new events instead of ending.
	Follow bool `json:"follow,omitempty"`
}

// Progress is one line about an operation that is under way.
type Progress struct {
	Kind    ProgressKind `json:"kind"`
	Message string       `json:"message"`
	// Step counts from 1 to Steps when the operation knows its length.
	Step  int `json:"step,omitempty"`
	Steps int `json:"steps,omitempty"`
}

// ProgressKind says how long a progress line stays of interest.
type ProgressKind string

// The kinds of progress.
const (
	ProgressStatus ProgressKind = "status" // what is happening now; the next line replaces it
	ProgressStep   ProgressKind = "step"   // a step has ended
	ProgressNote   ProgressKind = "note"   // something that the user should read
)

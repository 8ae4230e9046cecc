package api

import "time"

// CallRef names the tool call that something came from. All of it is empty for
// what no session did.
type CallRef struct {
	Session string `json:"session,omitempty"`
	// Execution is berth's id for the call, which its tool.called event has too.
	Execution string `json:"execution,omitempty"`
	// ToolUse is the call's [ToolCall.ID].
	ToolUse string `json:"tool_use,omitempty"`
}

// NoticesRequest selects from a session's notices.
type NoticesRequest struct {
	// After skips the notices up to and including this Seq.
	After int64 `json:"after,omitempty"`
	// Follow waits for new notices instead of ending.
	Follow bool `json:"follow,omitempty"`
}

// Notice says that one of a session's background processes has ended. It holds
// neither the command nor its output, and is the same each time it is read.
type Notice struct {
	// ID is unique to the process.
	ID string `json:"id"`
	// Seq orders a session's notices and is the cursor for resuming them.
	Seq    int64     `json:"seq"`
	Time   time.Time `json:"time"`
	Handle string    `json:"handle"`
	// CallRef is the call that started the process.
	CallRef
	Reason EndReason `json:"reason"`
	// ExitCode is absent when it is unknown.
	ExitCode    *int  `json:"exit_code,omitempty"`
	OutputBytes int64 `json:"output_bytes"`
	// Text says it in one line, for a model.
	Text string `json:"text"`
}

// SessionNotices is a request for notices with the session that it belongs to.
type SessionNotices struct {
	SessionRequest
	NoticesRequest
}

// Activity is a report on a workflow that a tool runs, such as a deployment or
// an indexing job. It is logged as a workflow.activity event.
//
// Each text is one line of UTF-8, of at most 128 bytes; Message may have 1,024.
type Activity struct {
	// ID, if set, makes publishing safe to repeat: the workspace's log keeps only
	// the first activity that has it.
	ID string `json:"id,omitempty"`
	// Name is the workflow's, and is required. Run tells its runs apart.
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Run     string `json:"run,omitempty"`
	// Step is empty for a report on the whole run.
	Step     string           `json:"step,omitempty"`
	Status   ActivityStatus   `json:"status"`
	Progress ActivityProgress `json:"progress,omitzero"`
	Message  string           `json:"message,omitempty"`
	// CallRef is filled in by berth.
	CallRef
}

// ActivityStatus is where a workflow, or one of its steps, stands.
type ActivityStatus string

// The statuses of an activity.
const (
	ActivityStarted   ActivityStatus = "started"
	ActivityRunning   ActivityStatus = "running"
	ActivityCompleted ActivityStatus = "completed"
	ActivityFailed    ActivityStatus = "failed"
	ActivityCanceled  ActivityStatus = "canceled"
)

// ActivityProgress counts in any unit. Total is zero while it is unknown.
type ActivityProgress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total,omitempty"`
}

// SessionActivity is an activity with the session that publishes it.
type SessionActivity struct {
	SessionRequest
	Activity Activity `json:"activity"`
}

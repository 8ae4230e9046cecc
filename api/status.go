package api

// Status is how a workspace's work stands: all of it, whether committed, uncommitted
// or untracked. With several repositories, the numbers are sums.
type Status struct {
	// Changes has the totals of a diff.
	Changes Changes `json:"changes" required:"false"`
	// Ahead counts the workspace's commits that neither its target nor the branch that
	// the target follows has. Behind counts the target's that the workspace lacks.
	Ahead  int `json:"ahead" required:"false"`
	Behind int `json:"behind" required:"false"`
	// Landed is true when there is work, and the target or the branch that it follows
	// has all of it: merged, squashed or rebased, by berth or by anyone else.
	Landed bool `json:"landed" required:"false"`
	// Validation is empty when the contract has no validate commands.
	Validation Validation `json:"validation,omitempty"`
	// Conflicts has the target first, and then other workspaces by name.
	Conflicts []Conflict `json:"conflicts" required:"false"`
}

// Changes is the size of some work.
type Changes struct {
	Files int `json:"files"`
	// Added and Deleted count lines.
	Added   int `json:"added"`
	Deleted int `json:"deleted"`
}

// Validation says how validation went for exactly the files that a workspace has now.
type Validation string

// The states of validation.
const (
	ValidationPassed Validation = "passed"
	ValidationFailed Validation = "failed"
	ValidationNotRun Validation = "not_run"
)

// Conflict is a merge that git could not make by itself.
type Conflict struct {
	// With is another workspace's name, or the target branch.
	With string `json:"with"`
	// Target is true when With is the target branch.
	Target bool `json:"target,omitempty"`
	// Files are relative to the workspace.
	Files []string `json:"files"`
}

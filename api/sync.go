package api

// SyncRequest asks for a workspace to be brought up to its target branch.
type SyncRequest struct {
	// Fetch first fetches the branch that the target follows, and takes that in too.
	// The target itself does not move.
	Fetch bool `json:"fetch,omitempty"`
	// Merge merges even where a rebase would do.
	Merge bool `json:"merge,omitempty"`
	// Markers goes on after a conflict, and leaves git's markers in the files.
	Markers bool `json:"markers,omitempty"`
}

// Sync reports what a sync did.
type Sync struct {
	Name string `json:"name"`
	// Already is true when the workspace had all of its targets' commits before.
	Already bool       `json:"already,omitempty"`
	Repos   []RepoSync `json:"repos"`
	// Conflicts are the files that are left to be resolved, relative to the workspace.
	Conflicts []string `json:"conflicts,omitempty"`
	// Unmarked are the conflicts that markers cannot show, such as a binary file or one
	// that one side deleted. They are unmerged in the index until git add or git rm.
	Unmarked []string `json:"unmarked,omitempty"`
	// Setup is set when the sync changed an input of the set-up, which therefore ran.
	Setup *Readiness `json:"setup,omitempty"`
	// Ended are the processes that were ended. The others were only paused.
	Ended []EndedWriter `json:"ended,omitempty"`
}

// SyncMethod is how a workspace's branch took in its target.
type SyncMethod string

// The methods of a sync.
const (
	SyncNone        SyncMethod = "none"         // it was up to date
	SyncFastForward SyncMethod = "fast-forward" // it had no commit of its own
	SyncRebase      SyncMethod = "rebase"
	SyncMerge       SyncMethod = "merge"
)

// RepoSync is one repository's part of a sync.
type RepoSync struct {
	ID string `json:"id"`
	// Onto is the target branch or, after a fetch, the branch that it follows.
	Onto   string     `json:"onto"`
	Method SyncMethod `json:"method"`
	// Before and After are the workspace's commits.
	Before string `json:"before"`
	After  string `json:"after"`
}

package api

import "github.com/berth/berth/fault"

// RaceRequest asks for one command to be run in several forks of a workspace.
type RaceRequest struct {
	// Argv, Workdir, Env, TimeoutMS and Profile are as in [RunRequest], for each
	// attempt. An attempt also gets its number, from 1, in BERTH_ATTEMPT.
	Argv      Strings `json:"argv"`
	Workdir   string  `json:"workdir,omitempty"`
	Env       Strings `json:"env,omitempty"`
	TimeoutMS int64   `json:"timeout_ms,omitempty"`
	Profile   string  `json:"profile,omitempty"`
	// Attempts is from 1 to 64.
	Attempts int `json:"attempts"`
	// Parallel is how many run at once: 4 by default.
	Parallel int `json:"parallel,omitempty"`
	// Merge, if set, merges the winner.
	Merge *MergeRequest `json:"merge,omitempty"`
}

// Race is the outcome of a race.
type Race struct {
	// Winner names the workspace with the smallest change that passed. It is
	// empty when no attempt both changed something and passed.
	Winner   string    `json:"winner"`
	Attempts []Attempt `json:"attempts"`
	// Merge or MergeError is set when a merge was asked for and there is a winner.
	Merge      *Merge       `json:"merge,omitempty"`
	MergeError *fault.Error `json:"merge_error,omitempty"`
}

// Attempt is one fork's part in a race.
type Attempt struct {
	Number int `json:"number"`
	// Name and ID are the fork's. ID is empty if it could not be made.
	Name string `json:"name"`
	ID   string `json:"id"`
	// Passed is true when the command exited with 0 and validation passed.
	Passed bool `json:"passed"`
	// Failure says in one line why it did not, and Output is the redacted tail of
	// what the failing command printed, or else of what the agent did.
	Failure string `json:"failure,omitempty"`
	Output  string `json:"output"`
	// ExitCode is the command's, if it ran to an end of its own.
	ExitCode *int `json:"exit_code"`
	// Files counts what the command changed, of which Binary have no lines to
	// count in Added and Deleted.
	Files   int `json:"files"`
	Binary  int `json:"binary,omitempty"`
	Added   int `json:"added"`
	Deleted int `json:"deleted"`
	// DurationMS is how long the command ran.
	DurationMS int64 `json:"duration_ms"`
	// Removed is true once its fork has been removed. It can be revived.
	Removed bool `json:"removed"`
}

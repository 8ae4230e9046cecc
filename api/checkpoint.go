package api

import "time"

// CheckpointKind says why a checkpoint was taken.
type CheckpointKind string

// The kinds of checkpoint.
const (
	CheckpointCreated CheckpointKind = "created" // the workspace as it started, or was revived
	CheckpointStep    CheckpointKind = "step"    // after a command or tool call
	CheckpointOutside CheckpointKind = "outside" // edits that were found between steps
	CheckpointManual  CheckpointKind = "manual"  // asked for
	CheckpointRestore CheckpointKind = "restore" // after a restore
	CheckpointUndo    CheckpointKind = "undo"    // after an undo
)

// Checkpoint is one point in a workspace's timeline.
type Checkpoint struct {
	// ID is unique in the workspace.
	ID string `json:"id"`
	// Label is the text that was given for it, or else names its step.
	Label string         `json:"label"`
	Time  time.Time      `json:"time"`
	Kind  CheckpointKind `json:"kind"`
	// Pinned is true when it was given a label, and so is never thinned.
	Pinned bool `json:"pinned,omitempty"`
	// Live is true when background processes were running, so that it may
	// hold a file in the middle of being written.
	Live bool `json:"live,omitempty"`
	// Git is true when HEAD, the index, a branch, a tag or the stash changed
	// since the checkpoint before.
	Git bool `json:"git,omitempty"`
	// Changed counts the paths that changed since then. Files has the first
	// hundred.
	Changed int          `json:"changed"`
	Files   []FileChange `json:"files"`
}

// FileChange is one path that a step changed. A directory's ends in a slash.
// Here and below, a path that is not UTF-8 is quoted as a Go string.
type FileChange struct {
	Path string `json:"path"`
	// Status is added, modified or deleted.
	Status string `json:"status"`
}

// Skipped is a path whose content a checkpoint does not hold.
type Skipped struct {
	Path string `json:"path"`
	// Reason is rebuildable, too_large, over_budget, unreadable, special (a
	// socket, FIFO or device) or repository (a nested repository's .git).
	Reason string `json:"reason"`
}

// CheckpointRequest asks for a checkpoint of the present.
type CheckpointRequest struct {
	// Label names it and keeps it from being thinned.
	Label string `json:"label,omitempty"`
}

// CheckpointResult is the checkpoint that holds the present.
type CheckpointResult struct {
	Checkpoint
	// Already is true when an earlier checkpoint did, and nothing was stored.
	Already bool      `json:"already,omitempty"`
	Skipped []Skipped `json:"skipped"`
}

// LogRequest asks for a workspace's timeline.
type LogRequest struct {
	// Limit keeps only that many of the latest checkpoints; zero keeps all.
	Limit int `json:"limit,omitempty"`
}

// CheckpointList is a timeline, oldest first.
type CheckpointList struct {
	Checkpoints []Checkpoint `json:"checkpoints"`
}

// RestoreRequest asks to go back to a checkpoint.
type RestoreRequest struct {
	ID string `json:"id"`
}

// Restoration reports what a restore or an undo did.
type Restoration struct {
	// Checkpoint holds the result, and lists the files that were written.
	Checkpoint Checkpoint `json:"checkpoint"`
	// Target is the checkpoint that was restored, or whose step was undone.
	Target Checkpoint `json:"target"`
	// Saved is the id of the checkpoint that holds the workspace as it was
	// just before. Restoring it takes the change back.
	Saved string `json:"saved"`
	// Already is true when there was nothing to change.
	Already bool `json:"already,omitempty"`
	// Left are paths that differ from the target and were not touched, because
	// one side does not hold them or something that is not held is in the way.
	Left []string `json:"left"`
	// Ended are the processes that were ended. The others were only paused.
	Ended []EndedWriter `json:"ended,omitempty"`
	// OutdatedSetup are the set-up commands that last ran with other inputs than the
	// workspace has now. What they installed stays until the next proof of readiness.
	OutdatedSetup []string `json:"outdated_setup,omitempty"`
}

// EndedWriter is a process that was killed by an undo, a restore or a sync, because
// it had a file open for writing that was replaced or deleted.
type EndedWriter struct {
	// Handle names the command that it was a part of. Unless it was that
	// command's first process, the rest goes on.
	Handle  string `json:"handle"`
	Program string `json:"program"`
	// File is relative to the workspace.
	File string `json:"file"`
}

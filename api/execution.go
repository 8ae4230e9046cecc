package api

import "time"

// Assignment is a scheduler's claim on a session. Every request of the session
// carries it.
type Assignment struct {
	// Session and ID are up to 64 letters, digits, - and _.
	Session string `json:"session"`
	ID      string `json:"assignment"`
	// Epoch counts from 1. A higher one takes the session over.
	Epoch int64 `json:"epoch"`
}

// BindRequest binds a session to a workspace, for good.
type BindRequest struct {
	// Workspace is an id. A session without one can do nothing: each of its
	// operations fails with unsupported.
	Workspace string `json:"workspace,omitempty"`
}

// Binding is a session as the router knows it.
type Binding struct {
	Assignment
	Workspace string `json:"workspace,omitempty"`
	Released  bool   `json:"released"`
	// Teardown is what the release did to the workspace. It is keep, whatever was
	// asked, if another session had an execution there.
	Teardown TeardownMode `json:"teardown,omitempty"`
}

// Capabilities say what a workspace's provider, or one execution, can do. The
// operations of an ability that is lacking fail with unsupported.
type Capabilities struct {
	// Read is listing and reading files.
	Read   bool `json:"read"`
	Write  bool `json:"write"`
	Export bool `json:"export"`
	// Prepare is applying a [Preparation].
	Prepare bool `json:"prepare"`
	// Tools is calling an agent's tools.
	Tools bool `json:"tools"`
	// MaxUpload is the size of the largest file that can be written.
	MaxUpload int64 `json:"max_upload"`
	// SharedFiles means that the workspace's path on berth's host has its files
	// as they are now. Otherwise only the sandbox and the checkpoints have them.
	SharedFiles bool `json:"shared_files,omitempty"`
	// HostPaths is showing paths of the host to one command, as Bash's read_paths
	// and write_paths do.
	HostPaths bool `json:"host_paths,omitempty"`
}

// ExecutionRequest asks for a workspace to be made ready for one run.
type ExecutionRequest struct {
	// ReadOnly is for looking at the files. It starts no agent's session.
	ReadOnly bool `json:"read_only,omitempty"`
	// Insist runs in the workspace even though it is not ready.
	Insist bool `json:"insist,omitempty"`
	// Session is the id of the agent's session, by which its events and notices are
	// found: a random one by default. The server sets it to the assignment's.
	Session string `json:"session,omitempty"`
}

// Execution describes a run.
type Execution struct {
	ExecutionRequest
	Workspace    string       `json:"workspace"`
	Path         string       `json:"path"`
	Capabilities Capabilities `json:"capabilities"`
	// Finalized is true once preparation is over and the tools can be called.
	Finalized bool `json:"finalized"`
	// Created is when the workspace was made.
	Created time.Time `json:"created"`
}

// Preparation furnishes an execution before its agent starts. The parts are
// applied in the order of the fields, and the first failure stops it. An
// execution takes any number of them, until one finalizes it.
type Preparation struct {
	Files  []PreparedFile  `json:"files,omitempty"`
	Skills []PreparedSkill `json:"skills,omitempty"`
	// Variables are set for the commands below and for the agent's. They are
	// never stored.
	Variables map[string]string `json:"variables,omitempty"`
	// Commands are run by sh in the sandbox.
	Commands []string `json:"commands,omitempty"`
	Finalize bool     `json:"finalize,omitempty"`
}

// PreparedFile is a small file to put in the workspace.
type PreparedFile struct {
	Path       string `json:"path"`
	Content    []byte `json:"content"`
	Executable bool   `json:"executable,omitempty"`
}

// PreparedSkill becomes .agents/skills/NAME/SKILL.md.
type PreparedSkill struct {
	Name    string `json:"name"`
	Content string `json:"content"`
}

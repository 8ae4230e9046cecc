package api

import "time"

// Process is a command in a workspace, with everything that it started.
type Process struct {
	// Handle names it. It is not a process id, and is never reused.
	Handle string `json:"handle"`
	// PID is the id of its first process, as the sandbox sees it. Another may get it later.
	PID int `json:"pid,omitempty"`
	// Command has secrets redacted. Once its sandbox has ended, only its first 4 KiB are known.
	Command []string `json:"command"`
	// Workdir is where it started. Empty means the workspace's root.
	Workdir string `json:"workdir,omitempty"`
	// Tag is what its starter called it.
	Tag string `json:"tag,omitempty"`
	// Origin says who started it, such as exec, tool or service.
	Origin     string       `json:"origin"`
	State      ProcessState `json:"state"`
	TTY        bool         `json:"tty"`
	Background bool         `json:"background"`
	Started    time.Time    `json:"started"`
	Ended      time.Time    `json:"ended,omitzero"`
	// Reason is set once the state is ended.
	Reason EndReason `json:"reason,omitempty"`
	// ExitCode is that of its first process, or 128 plus the number of the
	// signal named in Signal. It is absent until then, and when it is unknown.
	ExitCode *int   `json:"exit_code,omitempty"`
	Signal   string `json:"signal,omitempty"`
	// Survivors names the programs that outlive the first process.
	Survivors []string `json:"survivors,omitempty"`
	// OutputBytes counts all its output, also what is no longer kept.
	OutputBytes int64 `json:"output_bytes"`
	// CallRef is the tool call that started it.
	CallRef
	// Reserved is what it may change, with paths relative to the workspace.
	Reserved Reservation `json:"reserved,omitzero"`
}

// ProcessState is how far a process has come.
type ProcessState string

// The states of a process.
const (
	ProcessRunning   ProcessState = "running"
	ProcessLingering ProcessState = "lingering" // it has exited, and left others running
	ProcessEnded     ProcessState = "ended"
)

// EndReason is the one reason why a process ended.
type EndReason string

// The reasons.
const (
	EndExited      EndReason = "exited"          // by itself, with any exit code
	EndTimedOut    EndReason = "timed_out"       // its time limit passed
	EndInterrupted EndReason = "interrupted"     // it was stopped with interrupt
	EndTerminated  EndReason = "terminated"      // it was stopped with terminate
	EndKilled      EndReason = "killed"          // it was stopped with kill
	EndShutdown    EndReason = "runner_shutdown" // its workspace was stopped or removed, or its file replaced
	EndFailed      EndReason = "failed"          // it did not start, or its sandbox died
	EndOutputLimit EndReason = "output_limit"    // it printed more than it was allowed
	EndQuota       EndReason = "quota"           // its workspace grew while its tenant was past its quota of disk
	EndLost        EndReason = "lost"            // the berth that supervised it died
)

// StopMode is a way to stop a process. Each reaches all that it started.
type StopMode string

// The stop modes.
const (
	StopInterrupt StopMode = "interrupt" // SIGINT, which it may survive
	StopTerminate StopMode = "terminate" // SIGTERM, and SIGKILL if that is not enough
	StopKill      StopMode = "kill"      // SIGKILL
)

// TerminalSize is a terminal's size in characters.
type TerminalSize struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// OutputStream is one of a process's two outputs. With a terminal, or if they are
// combined, all is stdout.
type OutputStream string

// The streams.
const (
	Stdout OutputStream = "stdout"
	Stderr OutputStream = "stderr"
)

// OutputChunk is one item of a process that is being followed: some output of one
// stream, a gap, or news of the process.
type OutputChunk struct {
	Stream OutputStream `json:"stream,omitempty"`
	// Data is the output, or Text if the request asked for that.
	Data []byte `json:"data,omitempty"`
	Text string `json:"text,omitempty"`
	// Dropped counts the bytes before Next that are no longer kept.
	Dropped int64 `json:"dropped,omitempty"`
	// Next is the cursor from which to go on.
	Next int64 `json:"next"`
	// Process is set in the last item, when it has ended. If it lingers, that is said
	// first, after all the output of its first process.
	Process *Process `json:"process,omitempty"`
}

// Output is a stretch of a process's output, by default stdout and stderr together.
type Output struct {
	Data []byte `json:"data"`
	// Dropped counts the bytes between the cursor and Data that are no longer
	// kept.
	Dropped int64 `json:"dropped"`
	// Next is the cursor from which to go on.
	Next int64 `json:"next"`
	// Total counts all the output so far.
	Total int64 `json:"total"`
	// End says that nothing will follow.
	End bool `json:"end"`
}

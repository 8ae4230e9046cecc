package api

import (
	"encoding/json"
	"io"
	"unicode/utf8"
)

// ExecRequest asks for a command to be run in a workspace.
type ExecRequest struct {
	// Argv is the program and its arguments. No shell reads it.
	Argv Strings `json:"argv"`
	// Mode has a shell read Argv after all.
	Mode ExecMode `json:"mode,omitempty"`
	// Workdir is absolute, or relative to the workspace, which is the default.
	Workdir string `json:"workdir,omitempty"`
	// Env holds NAME=value entries to add to the workspace's environment.
	Env Strings `json:"env,omitempty"`
	// Terminal runs it on a PTY of this size, which joins stderr to stdout. A
	// zero size means 24 by 80.
	Terminal *TerminalSize `json:"terminal,omitempty"`
	// Stdin gives it input to read instead of the null device. It is implied
	// by [Streams.Stdin].
	Stdin bool `json:"stdin,omitempty"`
	// Combined sends its stderr down the same pipe as its stdout, which is the
	// only way to keep their exact order.
	Combined bool `json:"combined,omitempty"`
	// TimeoutMS terminates it after that many milliseconds; zero never does.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
	// OutputLimit kills it once it has printed more bytes; zero never does.
	OutputLimit int64 `json:"output_limit,omitempty"`
	// Survive has a command in the foreground go on in the background if its caller goes
	// away or stops reading, instead of being terminated or meeting a broken pipe.
	Survive bool `json:"survive,omitempty"`
	// Tag is a name of your own to find it by, of up to 256 bytes.
	Tag string `json:"tag,omitempty"`
	// Reserve is what it may change, and what other writers wait for.
	Reserve Reservation `json:"reserve,omitzero"`
}

// Strings may hold any bytes, as arguments and variables do. In JSON, one that
// is not UTF-8 is written as {"base64": "..."}.
type Strings []string

type rawString struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements [json.Marshaler].
func (s Strings) MarshalJSON() ([]byte, error) {
	items := make([]any, len(s))
	for i, text := range s {
		items[i] = text
		if !utf8.ValidString(text) {
			items[i] = rawString{Base64: []byte(text)}
		}
	}
	return json.Marshal(items)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Strings) UnmarshalJSON(data []byte) error {
	var items []json.RawMessage
	if err := json.Unmarshal(data, &items); err != nil {
		return err
	}
	*s = make(Strings, len(items))
	for i, item := range items {
		var raw rawString
		if item[0] != '{' {
			if err := json.Unmarshal(item, &(*s)[i]); err != nil {
				return err
			}
		} else if err := json.Unmarshal(item, &raw); err != nil {
			return err
		} else {
			(*s)[i] = string(raw.Base64)
		}
	}
	return nil
}

// Streams connect a caller to a process. Every field is optional.
type Streams struct {
	// Stdin is read once the process has started. The call does not wait for a
	// read that is under way when it ends.
	Stdin io.Reader
	// The process waits for Stdout and Stderr, which are never written at the
	// same time. When Stdout fails, the process meets a broken pipe.
	Stdout, Stderr io.Writer
	// Started is called before any input is read or output written.
	Started func(Process)
	// Signals and Resizes are passed on to the process.
	Signals <-chan StopMode
	Resizes <-chan TerminalSize
}

// ProcessList holds a workspace's running processes and the latest to have
// ended, oldest first.
type ProcessList struct {
	Processes []Process `json:"processes"`
}

// OutputRequest selects kept output.
type OutputRequest struct {
	Handle string `json:"handle"`
	// Cursor counts bytes from the start or, when negative, from the end.
	Cursor int64 `json:"cursor,omitempty"`
	// WaitMS is how many milliseconds to wait when there is nothing new.
	WaitMS int64 `json:"wait_ms,omitempty"`
	// Stream leaves the other stream out. Cursors still count both.
	Stream OutputStream `json:"stream,omitempty"`
}

// FollowRequest selects output, kept and to come.
type FollowRequest struct {
	Handle string `json:"handle"`
	// Cursor and Stream are as in [OutputRequest]. A cursor past the end selects
	// only what is to come.
	Cursor int64        `json:"cursor,omitempty"`
	Stream OutputStream `json:"stream,omitempty"`
	// Text gives whole characters in place of bytes, with U+FFFD for what is not UTF-8.
	Text bool `json:"text,omitempty"`
}

// ProcessRequest selects a process.
type ProcessRequest struct {
	Handle string `json:"handle"`
	// WaitMS is how many milliseconds to wait for it to exit.
	WaitMS int64 `json:"wait_ms,omitempty"`
}

// InputRequest goes with input for a process.
type InputRequest struct {
	Handle string `json:"handle"`
	// Close ends the process's input after this. A terminal gets its EOF character.
	Close bool `json:"close,omitempty"`
}

// SignalRequest asks for a signal to be sent to a process and all that it started.
type SignalRequest struct {
	Handle string `json:"handle"`
	// Signal is a name, such as SIGHUP.
	Signal string `json:"signal"`
}

// ResizeRequest gives a process's terminal a new size.
type ResizeRequest struct {
	Handle string `json:"handle"`
	Rows   uint16 `json:"rows"`
	Cols   uint16 `json:"cols"`
}

// JoinRequest selects a process to connect to.
type JoinRequest struct {
	Handle string `json:"handle"`
	// Cursor is where its output is replayed from, as in [OutputRequest].
	Cursor int64 `json:"cursor,omitempty"`
}

// KillRequest asks for a process to be stopped.
type KillRequest struct {
	Handle string `json:"handle"`
	// Mode is terminate by default.
	Mode StopMode `json:"mode,omitempty"`
}

package sessionwire

import (
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/tool"
)

// The methods of [tool.Reader] and [tool.Workspace]. Like those of the other
// bindings, they work only within a call of the tool.
const (
	Resolve   duplex.Method[Text, Text]        = "reader.resolve"
	OpenFile  duplex.Method[Text, handle]      = "reader.open"
	Glob      duplex.Method[Text, api.Strings] = "reader.glob"
	WriteFile duplex.Method[File, none]        = "workspace.write"
	Remove    duplex.Method[Text, none]        = "workspace.remove"
)

// File is the content to write under a name.
type File struct {
	Name    Text   `json:"name"`
	Content []byte `json:"content"`
}

// Read takes the next bytes of a stream that the server holds.
const Read duplex.Method[handle, Piece] = "stream.read"

// Piece is part of a stream. The last has End set.
type Piece struct {
	Data []byte `json:"data,omitempty"`
	End  bool   `json:"end,omitempty"`
}

// RunCommand is [tool.Processes.Run].
const RunCommand duplex.Method[tool.Command, Output] = "processes.run"

// Output is a [tool.Output] whose text may be any bytes.
type Output struct {
	tool.Output
	Text Text
}

// ToolActivity is [tool.Publisher.Publish], which also works between calls.
const ToolActivity duplex.Method[Activity, none] = "activity.publish"

// Activity names the tools that publish it.
type Activity struct {
	Tools    handle       `json:"tools"`
	Activity api.Activity `json:"activity"`
}

// The methods of [tool.Delegate]. Children names the tools that ask.
const (
	StartChild     duplex.Method[ToChild, Reply]        = "delegate.start"
	SendToChild    duplex.Method[ToChild, Reply]        = "delegate.send"
	Children       duplex.Method[handle, []tool.Child]  = "delegate.children"
	Collect        duplex.Method[ToChild, []tool.Reply] = "delegate.collect"
	InterruptChild duplex.Method[string, tool.Child]    = "delegate.interrupt"
	EndChild       duplex.Method[string, tool.Child]    = "delegate.end"
)

// ToChild has the arguments of a [tool.Delegate] method.
type ToChild struct {
	Child   string           `json:"child"`
	Choice  tool.AgentChoice `json:"choice,omitzero"`
	Message tool.Message     `json:"message,omitzero"`
}

// Reply has both results, because a message that is rejected has both.
type Reply struct {
	Reply tool.Reply   `json:"reply"`
	Error *fault.Error `json:"error,omitempty"`
}

// The methods of [tool.Prepared] and [tool.Process]. Those of a process work at any time.
const (
	PrepareProcess duplex.Method[tool.ProcessSpec, Prepared] = "processes.prepare"
	StartProcess   duplex.Method[handle, Started]            = "process.start"
	ReadOutput     duplex.Method[Control, Piece]             = "process.read"
	WriteInput     duplex.Method[Control, none]              = "process.write"
	CloseInput     duplex.Method[Control, none]              = "process.close_stdin"
	Resize         duplex.Method[Control, none]              = "process.resize"
	Stop           duplex.Method[Control, none]              = "process.stop"
	Wait           duplex.Method[Control, Ended]             = "process.wait"
)

// Prepared is a preparation that the server holds.
type Prepared struct {
	Handle handle      `json:"handle"`
	Access tool.Access `json:"access"`
}

// Started is a process that the server holds. Name is its [tool.Process.Handle].
type Started struct {
	Process handle `json:"process"`
	Name    string `json:"name"`
}

// Control has the arguments of a [tool.Process] method.
type Control struct {
	Process handle           `json:"process"`
	Stderr  bool             `json:"stderr,omitempty"`
	Data    []byte           `json:"data,omitempty"`
	Size    api.TerminalSize `json:"size,omitzero"`
	Mode    api.StopMode     `json:"mode,omitempty"`
}

// Ended has both results, because a wait that is given up has both.
type Ended struct {
	Process api.Process  `json:"process"`
	Error   *fault.Error `json:"error,omitempty"`
}

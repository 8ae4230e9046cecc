package wire

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
)

// The process methods. Callers use them through [Run] and [Client.Start].
const (
	ProcessStart   Method[StartRequest, Started] = "process.start"
	ProcessControl Method[Control, None]         = "process.control"
	ProcessMembers Method[uint64, []string]      = "process.members"
	ProcessReading Method[uint64, Reading]       = "process.reading"
)

// Reading is what a command is doing about its terminal.
type Reading struct {
	// Reads says that it waits for a line, or has set the terminal up for single keys.
	Reads bool
	// Busy says that, though it reads, one of its processes is running or is paused.
	Busy bool
}

// StartRequest describes a command.
type StartRequest struct {
	// Argv[0] is looked up on the PATH in Env.
	Argv []string
	// Dir is absolute; empty means the workspace's root.
	Dir string
	// Env is the whole environment. The last of two entries wins.
	Env []string
	// Stdin gives it a pipe to read instead of the null device.
	Stdin bool
	// Terminal runs it on a PTY of that size instead of pipes.
	Terminal *Size
	// Attended says that a person is there although it has no terminal.
	Attended bool
	// MergeOutput makes stdout and stderr one pipe, which keeps their order.
	MergeOutput bool
	// Confine, if set, narrows what it may write.
	Confine *Confinement
	// Hide are absolute globs for paths that it must not read, at the levels
	// that can see to that.
	Hide []string
	// Helper ends whatever it started as soon as it exits.
	Helper bool
}

// Started identifies a command that has started.
type Started struct {
	// ID is the guest's name for it, which is never reused.
	ID uint64
	// PID is its first process, as the sandbox sees it.
	PID int
}

// Size is a terminal's size.
type Size struct{ Rows, Cols uint16 }

// Confinement makes the workspace's trees read-only but for some paths.
type Confinement struct {
	// Write lists absolute paths that stay writable. They exist, and have no
	// symbolic link in them.
	Write []string
	// Make lists directories to make first, relative to the workspace.
	Make []string
}

// SeenBeforeProcess stands for the version of a file that was read before a
// process that had reserved it ended. It matches no content.
const SeenBeforeProcess = "reserved"

// Signal is one of the ways to stop a command. It reaches all that the command
// started. It has a name because the two ends may number signals differently.
type Signal string

// The signals, from the mildest.
const (
	Interrupt Signal = "interrupt"
	Terminate Signal = "terminate"
	Kill      Signal = "kill"
)

// Control acts on a command. For one that has ended it does nothing.
type Control struct {
	ID     uint64
	Signal Signal
	// Send names one signal to send as it is, such as SIGHUP.
	Send   string
	Resize *Size
	// CloseStdout stops reading its output, so that its next write meets a
	// broken pipe.
	CloseStdout bool
	// Detach is [Process.Detach].
	Detach bool
}

// Exit is how a command's first process ended.
type Exit struct {
	// Code is the exit status, or 128 plus the signal's number as in a shell.
	Code int
	// Signal is the name of the signal that ended it, such as SIGKILL.
	Signal string
	// Survivors name the processes that it left running.
	Survivors []string
}

// StartFailure says why a command did not start.
type StartFailure string

// The start failures.
const (
	ProgramNotFound StartFailure = "program_not_found"
	NotExecutable   StartFailure = "not_executable"
	WorkdirMissing  StartFailure = "workdir_missing"
	NoResources     StartFailure = "no_resources"
	NoTerminal      StartFailure = "no_terminal"
	NotConfined     StartFailure = "not_confined"
	StartFailed     StartFailure = "failed"
)

func (f StartFailure) Error() string { return string(f) }

// Because classifies an error. The class survives the way to the host, where
// [errors.As] finds it.
func (f StartFailure) Because(err *fault.Error) error {
	return &classified{err: err, class: f}
}

type classified struct {
	err   error
	class StartFailure
}

func (c *classified) Error() string { return c.err.Error() }

func (c *classified) Unwrap() []error { return []error{c.err, c.class} }

// Stderr returns the writer of a command's standard error.
func (w *Writer) Stderr() io.Writer { return stderrWriter{w} }

type stderrWriter struct{ w *Writer }

func (s stderrWriter) Write(p []byte) (int, error) { return s.w.write(chunkStderr, p) }

// Exited follows all the output of a command's first process. [Writer.End]
// follows that of its last.
func (w *Writer) Exited(exit Exit) error { return sendChunk(w, chunkExit, exit) }

// Process is a running command with everything that it starts.
type Process struct {
	c      *Client
	id     uint64
	pid    int
	stream net.Conn
	in     *Writer
	out    *Reader
	// exited says that the end of its first process has been reported.
	exited bool
	ended  atomic.Bool
}

// Start starts a command. The context bounds only the start. The caller must
// call Copy, or the command stalls on its output, and then Close.
func (c *Client) Start(ctx context.Context, request StartRequest) (*Process, error) {
	started, stream, err := ProcessStart.Open(ctx, c, request)
	if err != nil {
		return nil, err
	}
	return newProcess(c, started, stream), nil
}

func newProcess(c *Client, started Started, stream net.Conn) *Process {
	return &Process{
		c: c, id: started.ID, pid: started.PID, stream: stream, in: NewWriter(stream), out: NewReader(stream),
	}
}

// Write sends input. It waits while the command is not reading.
func (p *Process) Write(data []byte) (int, error) { return p.in.Write(data) }

// CloseStdin closes the pipe that the command reads. A terminal has none.
func (p *Process) CloseStdin() error { return p.in.End(nil) }

// Control signals the command, resizes its terminal or closes its output.
func (p *Process) Control(ctx context.Context, control Control) error {
	control.ID = p.id
	_, err := ProcessControl.Call(ctx, p.c, control)
	return err
}

// Members names the command's live processes.
func (p *Process) Members(ctx context.Context) ([]string, error) {
	return ProcessMembers.Call(ctx, p.c, p.id)
}

// Reading says what the command is doing about its terminal.
func (p *Process) Reading(ctx context.Context) (Reading, error) {
	return ProcessReading.Call(ctx, p.c, p.id)
}

// Copy delivers output until the command and all that it started have ended.
// It calls exited once, after all the output of the first process.
func (p *Process) Copy(stdout, stderr io.Writer, exited func(Exit)) error {
	var buffer []byte
	for seen := p.exited; ; {
		kind, err := p.out.next()
		switch {
		case errors.Is(err, io.EOF) && seen:
			p.ended.Store(true)
			return nil
		case errors.Is(err, io.EOF):
			return lost(err)
		case err != nil:
			return err
		case kind == chunkDetached:
			return ErrDetached
		case kind == chunkExit && !seen:
			exit, err := receiveChunk[Exit](p.out)
			if err != nil {
				return err
			}
			seen = true
			exited(exit)
			continue
		}
		if size := min(p.out.left, maxChunk); size > len(buffer) {
			buffer = make([]byte, size)
		}
		n, err := p.out.body(buffer)
		if err != nil {
			return err
		}
		to := stdout
		if kind == chunkStderr {
			to = stderr
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
	}
}

// Close kills whatever is left of the command.
func (p *Process) Close() error {
	abandon(p.stream)
	return p.kill()
}

// kill is needed beside closing the stream, which the guest does not see while
// it waits to deliver input.
func (p *Process) kill() error {
	if p.ended.Swap(true) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return p.Control(ctx, Control{Signal: Kill})
}

// maxStderr bounds what [Run] keeps of a helper's standard error.
const maxStderr = 64 << 10

// Command is one of berth's own helper commands, such as git or rg.
type Command struct {
	// Argv, Dir and Env are as in [StartRequest].
	Argv []string
	Dir  string
	Env  []string
	// Stdin and Stdout are streamed, and may be nil. An error from either
	// kills the command and is returned.
	Stdin  io.Reader
	Stdout io.Writer
}

// Result is how a helper command ended.
type Result struct {
	ExitCode int
	// Stderr is the start of its standard error.
	Stderr []byte
}

// Run runs a helper command to its end, and leaves nothing of it running. An
// exit code other than zero is no error; a program that is not there is
// not_found. As with os/exec, it waits for a read of Stdin that is under way.
func Run(ctx context.Context, c *Client, command Command) (Result, error) {
	p, err := c.Start(ctx, StartRequest{
		Argv: command.Argv, Dir: command.Dir, Env: command.Env, Stdin: command.Stdin != nil, Helper: true,
	})
	if err != nil {
		return Result{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stop := context.AfterFunc(ctx, func() {
		_ = p.stream.SetDeadline(time.Unix(1, 0))
		_ = p.kill()
	})
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		if command.Stdin == nil {
			return
		}
		if _, err := io.Copy(lenient{p}, command.Stdin); err != nil && !errors.Is(err, errUnread) {
			fail(err)
			return
		}
		_ = p.CloseStdin()
	}()
	var result Result
	err = p.Copy(cmp.Or(command.Stdout, io.Discard), (*prefix)(&result.Stderr), func(exit Exit) {
		result.ExitCode = exit.Code
	})
	if !stop() {
		err = context.Cause(ctx)
	}
	_ = p.Close()
	<-fed
	return result, err
}

var errUnread = errors.New("the command ended before its input")

// lenient tells a command that stopped reading from a source that failed.
type lenient struct{ p *Process }

func (l lenient) Write(data []byte) (int, error) {
	n, err := l.p.Write(data)
	if err != nil {
		err = errUnread
	}
	return n, err
}

type prefix []byte

func (p *prefix) Write(data []byte) (int, error) {
	*p = append(*p, clip.Head(data, maxStderr-len(*p))...)
	return len(data), nil
}

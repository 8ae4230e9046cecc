package e2b

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size api.TerminalSize `json:"size"`
}

type startRequest struct {
	Process  processConfig `json:"process"`
	Terminal *terminal     `json:"pty"`
	Tag      string        `json:"tag"`
	// Stdin is true unless it is given.
	Stdin *bool `json:"stdin"`
}

// selected is the part of a request that names a process.
type selected struct {
	Process struct {
		PID int    `json:"pid"`
		Tag string `json:"tag"`
	} `json:"process"`
}

type processEvent struct {
	Start     *startEvent `json:"start,omitempty"`
	Data      *dataEvent  `json:"data,omitempty"`
	End       *endEvent   `json:"end,omitempty"`
	KeepAlive *none       `json:"keepalive,omitempty"`
}

type processMessage struct {
	Event processEvent `json:"event"`
}

type startEvent struct {
	PID int `json:"pid"`
}

type dataEvent struct {
	Stdout   []byte `json:"stdout,omitempty"`
	Stderr   []byte `json:"stderr,omitempty"`
	Terminal []byte `json:"pty,omitempty"`
}

type endEvent struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

// shell is where the SDKs expect bash.
const shell = "/bin/bash"

func startProcess(ctx context.Context, c *call, req startRequest, out *stream[processMessage]) error {
	env, err := variables(req.Process.Envs)
	if err != nil {
		return err
	}
	timeout, _ := c.timeout() // the stream has checked it
	own := []string{"E2B_SANDBOX=true", "E2B_SANDBOX_ID=" + c.box.id(), "E2B_TEMPLATE_ID=" + c.box.Template}
	start := api.ExecRequest{
		Argv: append([]string{req.Process.Cmd}, req.Process.Args...), Env: append(own, env...),
		Workdir: c.box.locate(req.Process.Cwd).absolute, Tag: req.Tag, TimeoutMS: timeout.Milliseconds(),
		Stdin: req.Stdin == nil || *req.Stdin,
	}
	if req.Terminal != nil {
		start.Terminal, start.Stdin = &req.Terminal.Size, true
	}
	if req.Process.Cmd == shell {
		start.Mode = api.ExecLogin
	}
	p, err := c.box.ws.Start(ctx, start)
	if fault.Is(err, fault.NotFound) && req.Process.Cmd == shell {
		return fault.New(fault.Invalid, "the SDK runs commands with bash, and the sandbox has none").
			WithHint("ask the operator to add bash to the template's image")
	}
	if err != nil {
		return err
	}
	return c.follow(ctx, p, 0, out)
}

// connectProcess sends what a process prints from now on.
func connectProcess(ctx context.Context, c *call, req selected, out *stream[processMessage]) error {
	p, err := c.process(ctx, req)
	if err != nil {
		return err
	}
	return c.follow(ctx, p, p.OutputBytes, out)
}

// follow ends with the first process, whatever that leaves running.
func (c *call) follow(ctx context.Context, p api.Process, cursor int64, out *stream[processMessage]) error {
	if err := out.send(processMessage{processEvent{Start: &startEvent{PID: p.PID}}}); err != nil {
		return err
	}
	defer out.keepAlive(processMessage{processEvent{KeepAlive: &none{}}})()
	for chunk, err := range c.box.ws.Follow(ctx, api.FollowRequest{Handle: p.Handle, Cursor: cursor}) {
		switch {
		case err != nil:
			return err
		case chunk.Dropped > 0:
			return fault.New(fault.Damaged,
				"the command printed faster than its output was read, and %d bytes are lost", chunk.Dropped).
				WithHint("it may still run; send so much output to a file")
		case len(chunk.Data) > 0:
			if err := out.send(processMessage{processEvent{Data: dataOf(p, chunk)}}); err != nil {
				return err
			}
		}
		if chunk.Process != nil && chunk.Process.State != api.ProcessRunning {
			end, err := endOf(*chunk.Process)
			if err != nil {
				return err
			}
			return out.send(processMessage{processEvent{End: &end}})
		}
	}
	return fault.New(fault.OutcomeUnknown, "the command's output ended, and it was not seen to")
}

func dataOf(p api.Process, chunk api.OutputChunk) *dataEvent {
	switch {
	case p.TTY:
		return &dataEvent{Terminal: chunk.Data}
	case chunk.Stream == api.Stderr:
		return &dataEvent{Stderr: chunk.Data}
	}
	return &dataEvent{Stdout: chunk.Data}
}

func endOf(p api.Process) (endEvent, error) {
	switch {
	case p.Reason == api.EndTimedOut:
		return endEvent{}, errDeadline
	case p.ExitCode == nil, p.Reason == api.EndShutdown:
		return endEvent{}, fault.New(fault.OutcomeUnknown, "the command ended with its sandbox (%s)", p.Reason).
			WithHint("the files are kept; run it again if it is still needed")
	case p.Signal != "":
		status := "signal: " + p.Signal
		return endEvent{ExitCode: -1, Status: status, Error: status}, nil
	}
	end := endEvent{ExitCode: *p.ExitCode, Exited: true, Status: fmt.Sprint("exit status ", *p.ExitCode)}
	if end.ExitCode != 0 {
		end.Error = end.Status
	}
	return end, nil
}

// isCommand reports a command or a terminal that runs. An agent is neither: its input answers
// its questions, which takes a greater role than this API asks for.
func isCommand(p api.Process) bool {
	return p.State == api.ProcessRunning && p.Background && len(p.Command) > 0 && p.Origin != "agent"
}

func (c *call) processes(ctx context.Context) ([]api.Process, error) {
	list, err := c.box.ws.Processes(ctx)
	return slices.DeleteFunc(list.Processes, func(p api.Process) bool { return !isCommand(p) }), err
}

func (c *call) process(ctx context.Context, req selected) (api.Process, error) {
	all, err := c.processes(ctx)
	if err != nil {
		return api.Process{}, err
	}
	want := req.Process
	for _, p := range all {
		if want.PID != 0 && p.PID == want.PID || want.Tag != "" && p.Tag == want.Tag {
			return p, nil
		}
	}
	return api.Process{}, fault.New(fault.NotFound, "no command %.80s is running",
		cmp.Or(want.Tag, fmt.Sprint(want.PID)))
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

type processList struct {
	Processes []processInfo `json:"processes,omitempty"`
}

func listProcesses(ctx context.Context, c *call, _ none) (list processList, _ error) {
	all, err := c.processes(ctx)
	for _, p := range all {
		config := processConfig{Cmd: p.Command[0], Args: p.Command[1:], Cwd: p.Workdir}
		list.Processes = append(list.Processes, processInfo{Config: config, PID: p.PID, Tag: p.Tag})
	}
	return list, err
}

type resizeRequest struct {
	selected
	Terminal *terminal `json:"pty"`
}

func resizeProcess(ctx context.Context, c *call, req resizeRequest) (none, error) {
	p, err := c.process(ctx, req.selected)
	if err != nil || req.Terminal == nil {
		return none{}, err
	}
	size := req.Terminal.Size
	return none{}, c.box.ws.Resize(ctx, api.ResizeRequest{Handle: p.Handle, Rows: size.Rows, Cols: size.Cols})
}

type signalRequest struct {
	selected
	// Signal is a name or a number.
	Signal json.RawMessage `json:"signal"`
}

func sendSignal(ctx context.Context, c *call, req signalRequest) (none, error) {
	p, err := c.process(ctx, req.selected)
	if err != nil {
		return none{}, err
	}
	switch string(req.Signal) {
	case `"SIGNAL_SIGKILL"`, "9":
		_, err = c.box.ws.Kill(ctx, api.KillRequest{Handle: p.Handle, Mode: api.StopKill})
	case `"SIGNAL_SIGTERM"`, "15":
		err = c.box.ws.Signal(ctx, api.SignalRequest{Handle: p.Handle, Signal: "SIGTERM"})
	default:
		err = fault.New(fault.Invalid, "%.40q is not a signal of this API", req.Signal).
			WithHint("send SIGNAL_SIGTERM or SIGNAL_SIGKILL, or run kill in the sandbox")
	}
	return none{}, err
}

type input struct {
	Stdin    []byte `json:"stdin"`
	Terminal []byte `json:"pty"`
}

type inputRequest struct {
	selected
	Input input `json:"input"`
}

func sendInput(ctx context.Context, c *call, req inputRequest) (none, error) {
	p, err := c.process(ctx, req.selected)
	if err != nil {
		return none{}, err
	}
	return none{}, c.feed(ctx, p, req.Input)
}

func (c *call) feed(ctx context.Context, p api.Process, in input) error {
	if in.Terminal != nil && !p.TTY {
		return fault.New(fault.Invalid, "the command %d has no terminal", p.PID).WithHint("send to its stdin")
	}
	return c.box.ws.Input(ctx, api.InputRequest{Handle: p.Handle}, bytes.NewReader(append(in.Stdin, in.Terminal...)))
}

func closeStdin(ctx context.Context, c *call, req selected) (none, error) {
	p, err := c.process(ctx, req)
	if err != nil {
		return none{}, err
	}
	if p.TTY {
		return none{}, fault.New(fault.Invalid, "a terminal's input cannot be closed").WithHint("send Ctrl-D")
	}
	return none{}, c.box.ws.Input(ctx, api.InputRequest{Handle: p.Handle, Close: true}, nil)
}

type inputMessage struct {
	Start *selected `json:"start"`
	Data  *struct {
		Input input `json:"input"`
	} `json:"data"`
	KeepAlive *none `json:"keepalive"`
}

// streamInput passes input on in the order in which it comes. Its end leaves stdin open.
func streamInput(ctx context.Context, c *call) error {
	if err := c.expect(streamType); err != nil {
		return err
	}
	// A failure is answered while the client still sends.
	_ = http.NewResponseController(c.w).EnableFullDuplex()
	if c.r.ProtoMajor == 1 { // net/http cannot use the connection again after that
		c.w.Header().Set("Connection", "close")
	}
	var p api.Process
	for {
		message, err := readFrame[inputMessage](c.r.Body)
		switch {
		case errors.Is(err, io.EOF):
			return cmp.Or(c.writeFrame(0, none{}), c.writeFrame(lastFrame, streamEnd{}))
		case err != nil:
		case message.Start != nil:
			p, err = c.process(ctx, *message.Start)
		case message.Data != nil && p.Handle == "":
			err = fault.New(fault.Invalid, "the stream has input before it has named a command")
		case message.Data != nil:
			err = c.feed(ctx, p, message.Data.Input)
		}
		if err != nil {
			return err
		}
	}
}

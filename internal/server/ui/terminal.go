package ui

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
)

const (
	// outputWindow is how many messages of output may await the page's receipts. A browser
	// reads a socket as fast as it can, however far behind the drawing is.
	outputWindow = 16
	// inputBacklog is how many messages of input may wait for a process that is not reading,
	// before the receipts behind them wait too.
	inputBacklog = 1024
)

// terminalEnv describes the page's terminal to a program.
func terminalEnv() api.Strings { return api.Strings{"TERM=xterm-256color", "COLORTERM=truecolor"} }

// startShell starts it in the background, so that it outlives the page.
func startShell(r *http.Request, ws *client.Workspace) (api.Process, error) {
	ctx := r.Context()
	req := api.ExecRequest{Env: terminalEnv(), Terminal: &api.TerminalSize{}, Stdin: true}
	req.Argv = api.Strings{cmp.Or(caller.Env(ctx).Get("SHELL"), "bash")}
	p, err := ws.Start(ctx, req)
	if fault.Is(err, fault.NotFound) {
		req.Argv = api.Strings{"sh"}
		return ws.Start(ctx, req)
	}
	return p, err
}

// terminalRequest selects an agent, or another process that has a terminal.
type terminalRequest struct {
	Handle string           `json:"handle"`
	Agent  bool             `json:"agent"`
	Size   api.TerminalSize `json:"size"`
	// Replay is how many bytes of earlier output to send, of a process that is no agent.
	Replay int64 `json:"replay"`
}

// connectTerminal lasts until the process ends, or the page goes and leaves it running.
func (o operations) connectTerminal(r *http.Request, req terminalRequest, page *httpwire.Socket) (api.Process, error) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	ws, err := o.Get(ctx, r.PathValue("id"))
	if err != nil {
		return api.Process{}, err
	}
	t := &terminal{
		ctx: ctx, page: page, input: make(chan []byte, inputBacklog), resizes: make(chan api.TerminalSize, 1),
		unreceipted: make(chan struct{}, outputWindow),
	}
	go func() {
		t.listen()
		cancel()
	}()
	streams := api.Streams{Stdin: t, Stdout: t, Resizes: t.resizes, Started: func(p api.Process) {
		_ = page.Send(httpwire.ProcessItem{Started: &p}) // listen notices if the page has gone
	}}
	if !req.Agent {
		return ws.Join(ctx, api.JoinRequest{Handle: req.Handle, Cursor: -req.Replay}, streams)
	}
	agent := api.AgentRequest{Handle: req.Handle}
	run, err := ws.AttachAgent(ctx, api.AttachRequest{AgentRequest: agent, Terminal: req.Size}, streams)
	return run.Process, err
}

// terminal is the page's, as a process's input and output.
type terminal struct {
	ctx         context.Context
	page        *httpwire.Socket
	input       chan []byte
	unread      []byte
	resizes     chan api.TerminalSize
	unreceipted chan struct{}
}

// listen returns when the page has gone.
func (t *terminal) listen() {
	for {
		message, err := t.page.Receive()
		var item httpwire.ProcessItem
		switch {
		case err != nil:
			return
		case len(message.Data) > 0:
			select {
			case t.input <- bytes.Clone(message.Data):
			case <-t.ctx.Done():
			}
		case json.Unmarshal(message.Item, &item) != nil:
		case item.Receipt && len(t.unreceipted) > 0:
			<-t.unreceipted
		case item.Resize != nil:
			select {
			case <-t.resizes: // only the last size matters
			default:
			}
			t.resizes <- *item.Resize
		}
	}
}

// Read never gives EOF, which would end a shell when its page is closed.
func (t *terminal) Read(p []byte) (int, error) {
	if len(t.unread) == 0 {
		select {
		case t.unread = <-t.input:
		case <-t.ctx.Done():
			return 0, io.ErrClosedPipe
		}
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

func (t *terminal) Write(p []byte) (int, error) {
	select {
	case t.unreceipted <- struct{}{}:
		return len(p), t.page.SendData(p)
	case <-t.ctx.Done():
		return 0, t.ctx.Err()
	}
}

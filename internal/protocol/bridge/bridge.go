// Package bridge lets one process inside a sandbox call on its workspace's owner.
//
// The owner listens, through the guest, on the sandbox's localhost. A program
// inside gets there by running [Program], which is a copy of the guest: it
// names a verb, and its standard streams are then joined to the verb's handler.
// The socket is TCP because every level has that, whereas Landlock may forbid
// unix sockets. Others may share that localhost, so each bridge has a token,
// which travels in the environment and never on a command line.
package bridge

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"io"
	"net"
	"strings"
	"sync"
	"time"
)

const (
	// Program is the file name under which this program acts as [Knock].
	Program = "berth-inside"
	// Variable holds a bridge's address and token.
	Variable = "BERTH_SOCKET"

	welcome      = "ok\n"
	greetingWait = 10 * time.Second
	maxGreeting  = 128
	// maxVisitors bounds what a sandbox can make its owner hold.
	maxVisitors = 64
)

// Verb is something that a bridge offers.
type Verb string

// The verbs. None of them is the operator's.
const (
	MCP        Verb = "mcp"        // speak the Model Context Protocol
	Checkpoint Verb = "checkpoint" // save the tree; the input is a hook's JSON
)

// Handler serves one visit, until it returns or its context ends.
type Handler func(ctx context.Context, in io.Reader, out io.Writer)

// Bridge is a listener inside a sandbox.
type Bridge struct {
	listener net.Listener
	program  string
	token    string
	handlers map[Verb]Handler
	closed   func()
	cancel   context.CancelFunc
	visits   sync.WaitGroup
}

// Open serves the verbs on a listener until Close, which calls closed. Program
// is the path of [Program] inside. Handlers get the context's values, but not
// its end.
func Open(ctx context.Context, listener net.Listener, program string, handlers map[Verb]Handler, closed func()) *Bridge {
	d := &Bridge{listener: listener, program: program, token: rand.Text(), handlers: handlers, closed: closed}
	ctx, d.cancel = context.WithCancel(context.WithoutCancel(ctx))
	d.visits.Go(func() {
		room := make(chan struct{}, maxVisitors)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			select {
			case room <- struct{}{}:
				d.visits.Go(func() {
					defer func() { <-room }()
					d.receive(ctx, conn)
				})
			default:
				_ = conn.Close()
			}
		}
	})
	return d
}

func (d *Bridge) receive(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(greetingWait))
	in := bufio.NewReaderSize(conn, maxGreeting)
	greeting, err := in.ReadSlice('\n')
	token, verb, _ := strings.Cut(strings.TrimSpace(string(greeting)), " ")
	handler := d.handlers[Verb(verb)]
	switch {
	case err != nil:
	case subtle.ConstantTimeCompare([]byte(token), []byte(d.token)) != 1:
		_, _ = io.WriteString(conn, Variable+" is not that of a running agent\n")
	case handler == nil:
		_, _ = io.WriteString(conn, "that is not offered inside a workspace\n")
	default:
		_ = conn.SetReadDeadline(time.Time{})
		if _, err := io.WriteString(conn, welcome); err == nil {
			handler(ctx, in, conn)
		}
	}
}

// Command is the command line, inside, that uses a verb.
func (d *Bridge) Command(verb Verb) []string { return []string{d.program, string(verb)} }

// MCP is the command line of an MCP server on standard input and output.
func (d *Bridge) MCP() []string { return d.Command(MCP) }

// Env is what those commands need in their environment.
func (d *Bridge) Env() []string {
	return []string{Variable + "=" + d.listener.Addr().String() + "/" + d.token}
}

// Close ends the visits and waits for their handlers. It is idempotent.
func (d *Bridge) Close() {
	d.cancel()
	_ = d.listener.Close()
	d.visits.Wait()
	d.closed()
}

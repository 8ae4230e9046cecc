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
	"crypto/subtle"
	"io"
	"net"
	"strings"
	"sync"
	"time"
)

const (
	// Program is the file name under which this program acts as [Dial].
	Program = "berth-inside"
	// Variable holds a bridge's address and token.
	Variable = "BERTH_SOCKET"

	welcome      = "ok\n"
	greetingWait = 10 * time.Second
	maxGreeting  = 128
	// maxConnections bounds what a sandbox can make its owner hold.
	maxConnections = 64
)

// Verb is something that a bridge offers.
type Verb string

// The verbs. None of them is the operator's.
const (
	MCP        Verb = "mcp"        // speak the Model Context Protocol
	Checkpoint Verb = "checkpoint" // save the tree; the input is a hook's JSON
	State      Verb = "state"      // say what the agent is doing; the input is a hook's JSON
	// Conversation says that a turn begins or ends; the input is a hook's JSON.
	Conversation Verb = "conversation"
)

// Handler serves one connection, until it returns or its context ends.
type Handler func(ctx context.Context, in io.Reader, out io.Writer)

// Bridge is a listener inside a sandbox.
type Bridge struct {
	listener net.Listener
	program  string
	token    string
	handlers map[Verb]Handler
	closed   func()
	cancel   context.CancelFunc
	serving  sync.WaitGroup
}

// Open serves the verbs on a listener until Close, which calls closed. Program
// is the path of [Program] inside. Handlers get the context's values, but not
// its end.
func Open(
	ctx context.Context, listener net.Listener, program, token string, handlers map[Verb]Handler, closed func(),
) *Bridge {
	b := &Bridge{listener: listener, program: program, token: token, handlers: handlers, closed: closed}
	ctx, b.cancel = context.WithCancel(context.WithoutCancel(ctx))
	b.serving.Go(func() {
		slots := make(chan struct{}, maxConnections)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			select {
			case slots <- struct{}{}:
				b.serving.Go(func() {
					defer func() { <-slots }()
					b.serve(ctx, conn)
				})
			default:
				_ = conn.Close()
			}
		}
	})
	return b
}

func (b *Bridge) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(greetingWait))
	in := bufio.NewReaderSize(conn, maxGreeting)
	greeting, err := in.ReadSlice('\n')
	token, verb, _ := strings.Cut(strings.TrimSpace(string(greeting)), " ")
	handler := b.handlers[Verb(verb)]
	switch {
	case err != nil:
	case subtle.ConstantTimeCompare([]byte(token), []byte(b.token)) != 1:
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

// MCP is the command line of an MCP server on standard input and output.
func (b *Bridge) MCP() []string { return []string{b.program, string(MCP)} }

// Env is what [Program] needs in its environment.
func (b *Bridge) Env() []string { return []string{Variable + "=" + b.Name()} }

// Name is the value of [Variable].
func (b *Bridge) Name() string { return b.listener.Addr().String() + "/" + b.token }

// Close ends the connections and waits for their handlers. It is idempotent.
func (b *Bridge) Close() {
	b.cancel()
	_ = b.listener.Close()
	b.serving.Wait()
	b.closed()
}

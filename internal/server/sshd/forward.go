package sshd

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/tunnel"
	"github.com/berth/berth/internal/protocol/wire"
)

// The channels of a local forward. A dynamic one is the client's own business, and uses the first.
const (
	tcpChannel  = "direct-tcpip"
	unixChannel = "direct-streamlocal@openssh.com"
)

// forwarder carries all of a client's forwards through one command. That starts with the
// first, and again after the workspace has been stopped.
type forwarder struct {
	Server
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	tunnel *tunnel.Client
}

func newForwarder(ctx context.Context, s Server) *forwarder {
	f := &forwarder{Server: s}
	f.ctx, f.cancel = context.WithCancel(ctx)
	return f
}

func (f *forwarder) close() {
	f.cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running.Wait()
}

func (f *forwarder) openTunnel() (*tunnel.Client, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tunnel != nil && !f.tunnel.Closed() {
		return f.tunnel, nil
	}
	near, far := net.Pipe()
	started := make(chan error, 2)
	f.running.Go(func() {
		request := api.ExecRequest{Mode: api.ExecBuiltin, Argv: []string{api.BuiltinTunnel}}
		_, err := f.Workspace.Exec(f.ctx, request, api.Streams{
			Stdin: far, Stdout: far, Started: func(api.Process) { started <- nil },
		})
		_ = far.Close()
		started <- err
	})
	err := <-started
	if err != nil {
		return nil, err
	}
	f.tunnel, err = tunnel.NewClient(near)
	return f.tunnel, err
}

func destination(asked ssh.NewChannel) (wire.Endpoint, error) {
	if asked.ChannelType() == unixChannel {
		var to struct {
			Path string
			Rest []byte `ssh:"rest"`
		}
		err := ssh.Unmarshal(asked.ExtraData(), &to)
		return wire.Endpoint{Net: "unix", Address: to.Path}, err
	}
	var to struct {
		Host string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	err := ssh.Unmarshal(asked.ExtraData(), &to)
	return wire.Endpoint{Net: "tcp", Address: net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port)))}, err
}

func (f *forwarder) dial(asked ssh.NewChannel) (*wire.Conn, error) {
	to, err := destination(asked)
	if err != nil {
		return nil, err
	}
	t, err := f.openTunnel()
	if err != nil {
		return nil, err
	}
	return t.Dial(f.ctx, to)
}

func (f *forwarder) serve(asked ssh.NewChannel) {
	conn, err := f.dial(asked)
	if err != nil {
		if !errors.Is(f.ctx.Err(), context.Canceled) {
			f.Note("a forward failed: " + err.Error())
		}
		_ = asked.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(conn, channel)
		_ = conn.CloseWrite()
	}()
	go func() {
		ssh.DiscardRequests(requests) // until the client closes the channel
		<-sent
		_ = conn.Close()
	}()
	_, err = io.Copy(channel, conn)
	if err == nil {
		_ = channel.CloseWrite()
		<-sent
	}
}

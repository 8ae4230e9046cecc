// Package sshd speaks SSH for one workspace on one stream, such as a ProxyCommand's.
//
// It is an adapter: every session, transfer and forward is a command of the workspace.
// Whoever holds the stream is let in, and has the rights of the handle that was given.
package sshd

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"io"
	"net"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/berth/berth/api"
)

// Workspace is a handle of the library or of the client.
type Workspace interface {
	ID() string
	Exec(ctx context.Context, req api.ExecRequest, streams api.Streams) (api.Process, error)
}

// version starts as OpenSSH's does, because its client tells no other server that it has
// stopped reading. `ssh HOST yes | head` would never end.
const version = "SSH-2.0-OpenSSH_compatible berth"

// Server answers a client.
type Server struct {
	Workspace Workspace
	// Note tells the user of a refusal, for which the protocol has no room or the client
	// no words. Its text may come from the sandbox.
	Note func(text string)
}

// Serve returns when the client has gone and its commands have ended. The stream must not
// cross a network: nobody is authenticated, and the host key is no secret.
func (s Server) Serve(ctx context.Context, stream io.ReadWriteCloser) error {
	// The key stays the same for the sake of clients that insist on remembering it.
	seed := sha256.Sum256([]byte(s.Workspace.ID()))
	key, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed[:]))
	if err != nil {
		return err
	}
	config := &ssh.ServerConfig{NoClientAuth: true, ServerVersion: version}
	config.AddHostKey(key)
	conn, channels, requests, err := ssh.NewServerConn(pipe{stream: stream}, config)
	if err != nil {
		return err
	}
	defer conn.Close()
	go s.refuseAll(requests)

	var open sync.WaitGroup
	defer open.Wait()
	forwards := newForwarder(ctx, s)
	defer forwards.close()
	for asked := range channels {
		switch asked.ChannelType() {
		case "session":
			open.Go(func() { s.serveSession(ctx, asked) })
		case tcpChannel, unixChannel:
			go forwards.serve(asked)
		default:
			_ = asked.Reject(ssh.UnknownChannelType, "berth offers sessions and local forwards")
		}
	}
	return nil
}

// refuseAll answers the requests of the whole connection. To a keep-alive, any answer will do.
func (s Server) refuseAll(requests <-chan *ssh.Request) {
	for request := range requests {
		if request.Type == "tcpip-forward" || request.Type == "streamlocal-forward@openssh.com" {
			s.Note("remote forwards are refused; list a port under sandbox.host_ports in config.toml instead")
		}
		_ = request.Reply(false, nil)
	}
}

// pipe is as much of a connection as the SSH library uses.
type pipe struct {
	net.Conn
	stream io.ReadWriteCloser
}

func (p pipe) Read(data []byte) (int, error)  { return p.stream.Read(data) }
func (p pipe) Write(data []byte) (int, error) { return p.stream.Write(data) }
func (p pipe) Close() error                   { return p.stream.Close() }
func (pipe) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "unix"} }
func (pipe) RemoteAddr() net.Addr             { return &net.UnixAddr{Net: "unix"} }

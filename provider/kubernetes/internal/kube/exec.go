package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/coder/websocket"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
)

// In this protocol each message starts with the number of its channel.
const (
	execProtocol = "v5.channel.k8s.io"

	stdinChannel  = 0
	stdoutChannel = 1
	stderrChannel = 2
	statusChannel = 3
	closeChannel  = 255

	maxMessage = 1 << 20
	maxSaid    = 1 << 10
)

// Command is the standard input and output of a process in a container.
type Command struct {
	conn *websocket.Conn
	// message is the last one that was read, and unread its output.
	message bytes.Buffer
	unread  []byte
	stderr  []byte
}

// Exec starts a process. The context bounds the start only.
func (c *Client) Exec(ctx context.Context, pod, container string, argv ...string) (*Command, error) {
	query := url.Values{"container": {container}, "command": argv, "stdin": {"true"}, "stdout": {"true"}, "stderr": {"true"}}
	path := Resource[Head]{"/api/v1", "pods"}.path(c, pod) + "/exec?" + query.Encode()
	command := &Command{}
	return command, c.request(ctx, func(l *login, header http.Header) error {
		conn, resp, err := websocket.Dial(ctx, l.server+path, &websocket.DialOptions{ //nolint:bodyclose // Dial does
			HTTPClient: l.http, HTTPHeader: header, Subprotocols: []string{execProtocol},
		})
		switch {
		case err != nil && resp != nil && resp.StatusCode != http.StatusSwitchingProtocols:
			return refusal(resp)
		case err != nil:
			return err
		case conn.Subprotocol() != execProtocol:
			_ = conn.CloseNow()
			return fault.New(fault.Unsupported, "%s does not offer %s", l.server, execProtocol).WithHint("berth needs Kubernetes 1.30 or later")
		}
		conn.SetReadLimit(maxMessage)
		command.conn = conn
		return nil
	})
}

// Read fails with io.EOF only once the process has exited with success.
func (c *Command) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		c.message.Reset()
		_, from, err := c.conn.Reader(context.Background())
		if err == nil {
			_, err = c.message.ReadFrom(from)
		}
		if err != nil {
			return 0, fmt.Errorf("the exec stream broke: %w", err)
		}
		channel, _ := c.message.ReadByte()
		switch data := c.message.Bytes(); {
		case len(data) == 0:
		case channel == stdoutChannel:
			c.unread = data
		case channel == stderrChannel:
			c.stderr = append(c.stderr, clip.Head(data, maxSaid-len(c.stderr))...)
		case channel == statusChannel:
			return 0, c.outcome(data)
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *Command) outcome(data []byte) error {
	var status struct{ Status, Message string }
	switch err := json.Unmarshal(data, &status); {
	case err != nil:
		return err
	case status.Status == "Success":
		return io.EOF
	case len(c.stderr) > 0:
		return errors.New(string(bytes.TrimSpace(c.stderr)))
	default:
		return errors.New(status.Message)
	}
}

func (c *Command) Write(p []byte) (n int, _ error) {
	for chunk := range slices.Chunk(p, maxMessage/4) {
		if err := c.conn.Write(context.Background(), websocket.MessageBinary, append([]byte{stdinChannel}, chunk...)); err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}

// Feed gives the process all of its input, and waits until it has exited.
func (c *Command) Feed(ctx context.Context, input io.Reader) error {
	defer c.Close()
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	exited := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, c)
		exited <- err
		_ = c.Close()
	}()
	_, err := io.Copy(c, input)
	if err == nil {
		err = c.conn.Write(ctx, websocket.MessageBinary, []byte{closeChannel, stdinChannel})
	}
	if err == nil {
		return <-exited
	}
	select {
	case reason := <-exited: // why it stopped reading
		return cmp.Or(reason, err)
	case <-time.After(time.Second):
		return err
	}
}

// Close drops the connection. The process sees the end of its input.
func (c *Command) Close() error { return c.conn.CloseNow() }

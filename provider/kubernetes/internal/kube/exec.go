package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
)

const maxStderr = 1 << 10

// Process is one to run in a container.
type Process struct {
	Pod, Container string
	Argv           []string
}

// ExitError says why a process that did start has failed.
type ExitError struct{ Reason string }

func (e *ExitError) Error() string { return e.Reason }

// Run returns when the process has exited, or the context has ended.
func (c *Client) Run(ctx context.Context, p Process, stdin io.Reader, stdout io.Writer) error {
	return c.withLogin(ctx, func(ctx context.Context, l *login) error {
		request := c.podRequest(l, p.Pod, p.Container, "exec")
		request.Param("stdin", "true").Param("stdout", "true").Param("stderr", "true")
		for _, arg := range p.Argv {
			request.Param("command", arg)
		}
		executor, err := remotecommand.NewWebSocketExecutor(l.config, http.MethodGet, request.URL().String())
		if err != nil {
			return err
		}
		var stderr head
		err = executor.StreamWithContext(ctx,
			remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
		if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
			return &ExitError{cmp.Or(stderr.String(), exit.Error())}
		}
		refused, ok := errors.AsType[*httpstream.UpgradeFailureError](err)
		switch {
		case !ok:
			return err
		case statusCode(refused.Cause) != 0:
			return refused.Cause
		}
		return fault.New(fault.SandboxUnavailable, "%s cannot run a command in a Pod: %w",
			l.config.Host, refused.Cause).
			WithHint("berth needs Kubernetes 1.30 or later, and any proxy on the way must pass WebSockets")
	})
}

// Open runs a process in the background, and returns its standard input and
// output. If it cannot start, or fails, reading and writing give the reason.
// Closing drops the connection, and the process sees the end of its input.
func (c *Client) Open(p Process) io.ReadWriteCloser {
	ctx, cancel := context.WithCancel(context.Background())
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	go func() {
		err := c.Run(ctx, p, stdin, stdout)
		stdin.CloseWithError(err)
		stdout.CloseWithError(err)
	}()
	return &stream{output, input, cancel}
}

type stream struct {
	*io.PipeReader
	*io.PipeWriter
	cancel func()
}

func (s *stream) Close() error {
	s.cancel()
	return errors.Join(s.PipeReader.Close(), s.PipeWriter.Close())
}

// head keeps the start of what is written to it.
type head struct{ text []byte }

func (h *head) Write(p []byte) (int, error) {
	h.text = append(h.text, clip.Head(p, maxStderr-len(h.text))...)
	return len(p), nil
}

func (h *head) String() string { return string(bytes.TrimSpace(h.text)) }

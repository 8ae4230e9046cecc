package docker

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/berth/berth/fault"
)

// stream is a container's standard input and output.
type stream struct {
	*io.PipeReader
	attached client.HijackedResponse
	stderr   firstLine
}

// start attaches first, so that no output of the guest is missed.
func (e *engine) start(ctx context.Context, id string) (*stream, error) {
	attached, err := e.ContainerAttach(ctx, id,
		client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return nil, err
	}
	stdout, feed := io.Pipe()
	s := &stream{PipeReader: stdout, attached: attached.HijackedResponse}
	go func() {
		_, err := stdcopy.StdCopy(feed, &s.stderr, attached.Reader)
		feed.CloseWithError(err)
	}()
	// A start cannot be called off, and a teardown must find it done.
	if _, err := e.ContainerStart(context.WithoutCancel(ctx), id, client.ContainerStartOptions{}); err != nil {
		_ = s.Close()
		return nil, fault.New(fault.SandboxUnavailable, "the container cannot start: %w", err)
	}
	return s, nil
}

func (s *stream) Write(p []byte) (int, error) { return s.attached.Conn.Write(p) }

func (s *stream) Close() error {
	s.attached.Close()
	return s.PipeReader.Close()
}

// explain adds to an error what the guest printed as it died.
func (s *stream) explain(err error) error {
	if line := s.stderr.line.Load(); line != nil {
		return fmt.Errorf("%w: %.300q", err, *line)
	}
	return err
}

// firstLine keeps the first line that is written to it, such as a panic's.
type firstLine struct{ line atomic.Pointer[string] }

func (w *firstLine) Write(p []byte) (int, error) {
	line, _, _ := strings.Cut(string(p), "\n")
	w.line.CompareAndSwap(nil, &line)
	return len(p), nil
}

package git

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// ObjectError says that a repository lacks an object, or cannot read it.
type ObjectError struct {
	// Index says which of those that were asked for.
	Index  int
	Stderr string
}

func (e *ObjectError) Error() string { return cmp.Or(e.Stderr, "git has no such object") }

// ReadObjects hands each object to use, in order, through one git. Use may leave some of it unread.
func (r Repo) ReadObjects(
	ctx context.Context, objects []string, use func(i int, size int64, content io.Reader) error,
) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	git := r.Shared().WithEnv("GIT_NO_REPLACE_OBJECTS=1").WithLines(objects...)
	cmd, err := git.command(running, "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	err = readBatch(bufio.NewReaderSize(out, 64<<10), len(objects), use)
	stop()
	_ = cmd.Wait() // it was told to end
	if lacking, ok := errors.AsType[*ObjectError](err); ok {
		lacking.Stderr = strings.TrimSpace(stderr.String())
	}
	return cmp.Or(ctx.Err(), err)
}

func readBatch(out *bufio.Reader, count int, use func(int, int64, io.Reader) error) error {
	for i := range count {
		line, _ := out.ReadString('\n')
		size, err := strconv.ParseInt(strings.TrimSuffix(line, "\n"), 10, 64)
		if err != nil {
			return &ObjectError{Index: i}
		}
		content := &io.LimitedReader{R: out, N: size}
		if err := use(i, size, content); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, out, content.N+int64(len("\n"))); err != nil {
			return fmt.Errorf("git cat-file ended within an object: %w", io.ErrUnexpectedEOF)
		}
	}
	return nil
}

package git

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"
)

// readerIdle is how long a [Reader] keeps its git for a further read.
const readerIdle = 30 * time.Second

// ObjectError says that a repository lacks an object, or cannot read it.
type ObjectError struct {
	// Index says which of those that were asked for.
	Index  int
	Stderr string
}

func (e *ObjectError) Error() string { return cmp.Or(e.Stderr, "git has no such object") }

// Reader reads a repository's objects through one git, since starting it takes
// ten times as long as a read. It is safe for concurrent use.
type Reader struct {
	Repo Repo

	mu  sync.Mutex
	git *batch
}

// batch is a running git cat-file.
type batch struct {
	cmd    *exec.Cmd
	in     io.Writer
	out    *bufio.Reader
	stderr bytes.Buffer
	kill   context.CancelFunc
	idle   *time.Timer
}

// Prepare starts git, if need be, for a read that is likely to follow.
func (r *Reader) Prepare(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.start(ctx) // a read tries again, and reports
}

func (r *Reader) start(ctx context.Context) (err error) {
	if r.git != nil {
		r.git.idle.Reset(readerIdle)
		return nil
	}
	b := &batch{}
	ctx, b.kill = context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		if err != nil {
			b.kill()
		}
	}()
	b.cmd, err = r.Repo.Shared().WithEnv("GIT_NO_REPLACE_OBJECTS=1").Command(ctx, "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return err
	}
	b.cmd.Stderr = &b.stderr
	b.in, err = b.cmd.StdinPipe()
	if err != nil {
		return err
	}
	out, err := b.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := b.cmd.Start(); err != nil {
		return err
	}
	b.out, b.idle, r.git = bufio.NewReaderSize(out, 64<<10), time.AfterFunc(readerIdle, r.Close), b
	return nil
}

// Read hands each object to use, in order. Use may leave some of it unread.
func (r *Reader) Read(
	ctx context.Context, objects []string, use func(i int, size int64, content io.Reader) error,
) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// One that was kept may have been ended meanwhile, which costs no read.
	for kept := r.git != nil; ; kept = false {
		if err := r.start(ctx); err != nil {
			return err
		}
		b := r.git
		stop := context.AfterFunc(ctx, b.kill)
		err := b.read(objects, use)
		if stop() && err == nil {
			return nil
		}
		r.end()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		lacking, ok := errors.AsType[*ObjectError](err)
		if ok {
			lacking.Stderr = strings.TrimSpace(b.stderr.String())
		}
		if !ok || !kept || lacking.Index > 0 {
			return err
		}
	}
}

func (b *batch) read(objects []string, use func(int, int64, io.Reader) error) error {
	// git answers as it reads, so it may stop reading until it is listened to.
	go func() { _, _ = io.WriteString(b.in, strings.Join(objects, "\n")+"\n") }()
	for i := range objects {
		line, _ := b.out.ReadString('\n')
		size, err := strconv.ParseInt(strings.TrimSuffix(line, "\n"), 10, 64)
		if err != nil {
			return &ObjectError{Index: i}
		}
		content := &io.LimitedReader{R: b.out, N: size}
		if err := use(i, size, content); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, b.out, content.N+int64(len("\n"))); err != nil {
			return fmt.Errorf("git cat-file ended within an object: %w", io.ErrUnexpectedEOF)
		}
	}
	return nil
}

// Close ends git. A later read starts another.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end()
}

func (r *Reader) end() {
	if b := r.git; b != nil {
		b.idle.Stop()
		b.kill()
		_ = b.cmd.Wait() // it was told to end
		r.git = nil
	}
}

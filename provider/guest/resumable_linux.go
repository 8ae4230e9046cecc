package container

import (
	"context"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest"
	"github.com/berth/berth/internal/protocol/resumable"
)

const (
	socket = Dir + "/socket"
	// firstWait is how long either stage waits for the other at the start.
	firstWait = time.Minute
)

func serveTethered() error {
	l, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), firstWait)
	defer cancel()
	stream, err := resumable.Accept(ctx, l)
	if err != nil {
		return err
	}
	defer stream.Close()
	options, err := settle(stream)
	if err != nil {
		return err
	}
	return guest.Serve(context.Background(), stream, options)
}

// bridge joins standard input and output to the guest's socket.
func bridge() error {
	// Commands have the same user, and must not open the stream in /proc.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	conn, err := net.Dial("unix", socket)
	for start := time.Now(); err != nil; conn, err = net.Dial("unix", socket) {
		if time.Since(start) > firstWait {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	ended := make(chan error, 2)
	pass := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go pass(conn, os.Stdin)
	go pass(os.Stdout, conn)
	return <-ended
}

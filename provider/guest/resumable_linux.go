package guest

import (
	"context"
	"io"
	"net"
	"os"
	"time"

	"github.com/berth/berth/internal/protocol/resumable"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	socket = Dir + "/socket"
	// firstWait is how long the guest and its bridge wait for each other at the start.
	firstWait = time.Minute
)

// listen waits for the first connection of a resumable stream.
func listen() (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithTimeout(context.Background(), firstWait)
	defer cancel()
	return awaitOwner(ctx, wire.Ticket{})
}

func awaitOwner(ctx context.Context, ticket wire.Ticket) (io.ReadWriteCloser, error) {
	return resumable.Listen(ctx, socket, ticket)
}

// bridge joins standard input and output to the guest's socket.
func bridge() error {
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

package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	server "github.com/berth/berth/internal/guest"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider/internal/container"
)

//nolint:gochecknoinits // the one way to take over a copy of a program whose main is not ours
func init() {
	if len(os.Args) < 2 || filepath.Base(os.Args[0]) != programName {
		return
	}
	// The C library's resolver would load the image's modules into ours.
	net.DefaultResolver.PreferGo = true
	err := run(strings.Join(os.Args[1:], " "))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(args string) error {
	// Commands have the guest's user, and must not open its stream in /proc.
	err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	if err != nil {
		return err
	}
	switch args {
	case serveArg:
		return serve(stdio, nil)
	case serveArg + " " + container.ListenFlag:
		return serve(listen, nextOwner)
	case serveArg + " " + container.BridgeFlag:
		return bridge()
	}
	return fmt.Errorf("this guest does not take %q; it comes from another version of berth", args)
}

// nextOwner greets another owner as it did the first.
func nextOwner(ctx context.Context, ticket wire.Ticket) (io.ReadWriteCloser, error) {
	stream, err := awaitOwner(ctx, ticket)
	if err != nil {
		return nil, err
	}
	_, err = answerHandshake(stream)
	return stream, err
}

func serve(
	open func() (io.ReadWriteCloser, error), next func(context.Context, wire.Ticket) (io.ReadWriteCloser, error),
) error {
	stream, err := open()
	if err != nil {
		return err
	}
	defer stream.Close()
	options, err := answerHandshake(stream)
	if err != nil {
		return err
	}
	options.NextOwner = next
	return server.Serve(context.Background(), stream, options)
}

// stdio moves standard input and output to descriptors that no child inherits
// and no stray print can reach, and returns them as a stream.
func stdio() (io.ReadWriteCloser, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	var files [2]*os.File
	for fd := range files {
		private, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
		if err != nil {
			return nil, err
		}
		// Only a descriptor that does not block can be closed under a reader.
		err = errors.Join(unix.SetNonblock(private, true), unix.Dup3(int(null.Fd()), fd, 0))
		if err != nil {
			return nil, err
		}
		files[fd] = os.NewFile(uintptr(private), "owner")
	}
	return pipes{files[0], files[1]}, nil
}

type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) Close() error { return errors.Join(p.ReadCloser.Close(), p.WriteCloser.Close()) }

// answerHandshake is the guest's side of [Handshake]. It returns the options to
// serve the stream with.
func answerHandshake(stream io.ReadWriter) (server.Options, error) {
	h, err := wire.Receive[hello](stream)
	if err != nil {
		return server.Options{}, err
	}
	err = errors.Join(sandbox.Unprivileged(), makeDirs(h.Root, h.Home, h.Temp), makeLink(h.Link, h.Root))
	if err != nil {
		return server.Options{}, errors.Join(err, wire.Send(stream, reply{Failure: err.Error()}))
	}
	base := sandbox.Policy{Ambient: true, Work: h.Private}
	options := server.Options{Root: h.Root, Level: sandbox.Container, Base: base}
	// The kernel's record of the command line has the loader too, if there is one.
	line, _ := os.ReadFile("/proc/self/cmdline")
	argv := strings.Split(string(line), "\x00")
	if at := slices.Index(argv, os.Args[0]); at >= 0 {
		options.Self = argv[:at+1]
	}
	return options, wire.Send(stream, reply{Env: os.Environ()})
}

// makeDirs is for a volume of the provider's own, which is empty at first.
func makeDirs(dirs ...string) error {
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := unix.Access(dir, unix.W_OK); err != nil {
			return fmt.Errorf("user %d cannot write in %s: %w", os.Geteuid(), dir, err)
		}
	}
	return nil
}

// makeLink does nothing if there is no name, or the provider has made the link.
func makeLink(name, target string) error {
	if now, _ := os.Readlink(name); name == "" || now == target {
		return nil
	}
	return errors.Join(os.RemoveAll(name), os.Symlink(target, name))
}

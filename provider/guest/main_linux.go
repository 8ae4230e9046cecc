package container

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

	"github.com/berth/berth/internal/guest"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
)

//nolint:gochecknoinits // the one way to take over a copy of a program whose main is not ours
func init() {
	if len(os.Args) < 2 || filepath.Base(os.Args[0]) != programName {
		return
	}
	// The C library's resolver would load the image's modules into ours.
	net.DefaultResolver.PreferGo = true
	if err := runStage(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runStage(stage string, args []string) error {
	switch stage {
	case StageStdio:
		stream, err := stdio()
		if err != nil {
			return err
		}
		options, err := settle(stream)
		if err != nil {
			return err
		}
		return guest.Serve(context.Background(), stream, options)
	case StageTethered:
		return serveTethered()
	case StageBridge:
		return bridge()
	}
	return fmt.Errorf("this guest cannot %s %q; it comes from another version of berth", stage, args)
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
		if err := errors.Join(unix.SetNonblock(private, true), unix.Dup3(int(null.Fd()), fd, 0)); err != nil {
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

// settle answers [Greet], once it has proved that the container is as
// unprivileged as was asked, and returns the options to serve the stream with.
func settle(stream io.ReadWriter) (guest.Options, error) {
	o, err := wire.Receive[orders](stream)
	if err != nil {
		return guest.Options{}, err
	}
	// Commands have the guest's user, and must not open its stream in /proc.
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unprivileged(), furnish(o)); err != nil {
		return guest.Options{}, errors.Join(err, wire.Send(stream, report{Failure: err.Error()}))
	}
	options := guest.Options{Root: o.Root, Level: Level, Base: &sandbox.Policy{Ambient: true, Work: o.Private}}
	// The kernel's record of the command line has the loader too, if there is one.
	line, _ := os.ReadFile("/proc/self/cmdline")
	if argv := strings.Split(string(line), "\x00"); slices.Contains(argv, os.Args[0]) {
		options.Self = argv[:slices.Index(argv, os.Args[0])+1]
	}
	return options, wire.Send(stream, report{Env: os.Environ()})
}

func unprivileged() error {
	var held [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0]); err != nil {
		return err
	}
	if held[0].Permitted|held[1].Permitted != 0 {
		return errors.New("it was left with capabilities")
	}
	if set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); set != 1 {
		return errors.New("it can gain privileges")
	}
	return nil
}

// furnish makes the directories, which a volume of the provider's own lacks at first.
func furnish(o orders) error {
	for _, dir := range []string{o.Root, o.Home, o.Temp} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := unix.Access(dir, unix.W_OK); err != nil {
			return fmt.Errorf("user %d cannot write in %s: %w", os.Geteuid(), dir, err)
		}
	}
	return nil
}

package guest

import (
	"errors"
	"io"
	"os"
	"os/exec"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

// stdio is the guest's end of a command's streams. Those that it lacks are nil.
type stdio struct {
	in, out, err *os.File
	// terminal says that in and out are one PTY master.
	terminal     bool
	terminalName string
	// order is set if out and err are two pipes.
	order *arrivals
	// theirs are the command's ends, to close once it has them.
	theirs []*os.File
}

// open gives a command its streams.
func (s *stdio) open(cmd *exec.Cmd, r wire.StartRequest) error {
	if r.Terminal != nil {
		return s.openTerminal(cmd, *r.Terminal)
	}
	if err := s.openPipes(cmd, r); err != nil {
		return startFault(r.Argv[0], err)
	}
	return nil
}

func (s *stdio) openPipes(cmd *exec.Cmd, r wire.StartRequest) error {
	out, w, err := os.Pipe()
	if err != nil {
		return err
	}
	s.out, s.theirs, cmd.Stdout, cmd.Stderr = out, append(s.theirs, w), w, w
	if !r.MergeOutput {
		s.err, w, err = os.Pipe()
		if err != nil {
			return err
		}
		s.theirs, cmd.Stderr = append(s.theirs, w), w
		s.order = watchArrivals(s.out, s.err)
	}
	if r.Stdin {
		read, in, err := os.Pipe()
		if err != nil {
			return err
		}
		s.in, s.theirs, cmd.Stdin = in, append(s.theirs, read), read
	}
	return nil
}

func (s *stdio) openTerminal(cmd *exec.Cmd, size wire.Size) error {
	master, slave, err := pty.Open()
	if err != nil {
		return wire.NoTerminal.Because(fault.New(fault.Unsupported, "the workspace cannot open a terminal: %w", err).
			WithHint("run the command without one"))
	}
	defer master.Close()
	s.theirs = append(s.theirs, slave)
	// The library's file blocks in Read even after Close. A non-blocking copy
	// goes through Go's poller.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(fd, true)
	s.out = os.NewFile(uintptr(fd), "terminal")
	s.in, s.terminal, s.terminalName = s.out, true, slave.Name()
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = slave, slave, slave, true
	return errors.Join(err, s.resize(size))
}

func (s *stdio) resize(size wire.Size) error {
	if !s.terminal {
		return fault.New(fault.Invalid, "the process has no terminal to resize")
	}
	raw, err := s.out.SyscallConn()
	if err != nil {
		return err
	}
	_ = raw.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
	})
	return err
}

// feed delivers input up to its EOF. What the command does not want is dropped.
func (s *stdio) feed(input io.Reader) {
	if s.in == nil {
		return
	}
	// Input that was cut short must not look complete.
	if _, err := io.Copy(dropping{s.in}, input); err == nil && !s.terminal {
		_ = s.in.Close()
	}
}

type dropping struct{ w io.Writer }

func (d dropping) Write(p []byte) (int, error) {
	_, _ = d.w.Write(p)
	return len(p), nil
}

func (s *stdio) close() {
	closeFiles(s.in, s.out, s.err)
	s.order.close()
}

func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // which allows for nil
	}
}

package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/fault"
)

const (
	pollEvery = 5 * time.Millisecond
	startWait = time.Minute
	// maxLog is the size past which a starting daemon begins its log afresh.
	maxLog = 4 << 20
)

// Launcher says how to start a state directory's daemon.
type Launcher struct {
	Dir Dir
	// Args make this program call [Run]. Env is all the environment it gets.
	Args []string
	Env  []string
	// Preflight, if set, can refuse a request before anything is created for
	// it. It runs only when there is no daemon.
	Preflight func(context.Context) error
}

// dial connects to the daemon if there is one.
func (d Dir) dial() (net.Conn, card, error) {
	c, err := d.readCard()
	if err == nil {
		err = ownSocket(c.Socket)
	}
	if err != nil {
		return nil, card{}, err
	}
	conn, err := net.Dial("unix", c.Socket)
	return conn, c, err
}

// dialOrStart connects to the daemon, which it starts if there is none.
func (l Launcher) dialOrStart(ctx context.Context) (net.Conn, card, error) {
	d := l.Dir
	if conn, c, err := d.dial(); err == nil {
		return conn, c, nil
	}
	if l.Preflight != nil {
		if err := l.Preflight(ctx); err != nil {
			return nil, card{}, err
		}
	}
	if err := os.MkdirAll(d.file(""), 0o700); err != nil {
		return nil, card{}, d.unusable(err)
	}
	wait, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	starting := flock.New(d.file(startLock))
	defer starting.Close()
	var failed error
	for wait.Err() == nil {
		conn, c, err := d.dial()
		if err == nil {
			return conn, c, nil
		}
		failed = err
		mine, err := starting.TryLock()
		if err != nil {
			return nil, card{}, d.unusable(err)
		}
		// A daemon that lives and does not answer is starting or exiting,
		// unless it is this process's sandbox that keeps it out of reach.
		switch alive, err := d.alive(); {
		case err != nil:
			return nil, card{}, d.unusable(err)
		case alive && errors.Is(failed, os.ErrPermission):
			return nil, card{}, d.outOfReach(c, failed)
		case alive || !mine:
			time.Sleep(pollEvery)
		default:
			if err := l.start(wait); err != nil {
				return nil, card{}, err
			}
		}
	}
	if ctx.Err() != nil {
		return nil, card{}, fault.From(ctx.Err())
	}
	c, _ := d.readCard() // only to improve the message
	return nil, card{}, d.outOfReach(c, failed)
}

func (d Dir) outOfReach(c card, cause error) error {
	if err := ownConfinement().admit(c); err != nil {
		return err
	}
	return fault.New(fault.Busy, "berth's daemon (pid %d) is running but cannot be reached: %w", c.PID, cause).
		WithHint("see %s; ending that process loses no work", d.file(logFile))
}

// alive reports whether a process holds the daemon's lock, which dies with it.
func (d Dir) alive() (bool, error) {
	life := flock.New(d.file(lifeLock), flock.SetFlag(os.O_RDONLY))
	defer life.Close()
	free, err := life.TryRLock()
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return !free, err
}

// start runs a daemon and waits for its report.
func (l Launcher) start(ctx context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := l.Dir.openLog()
	if err != nil {
		return l.Dir.unusable(err)
	}
	defer log.Close()
	report, reporter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer report.Close()
	closeOnExec()
	cmd := exec.Command(program, l.Args...)
	cmd.Env, cmd.Dir = append([]string{}, l.Env...), "/"
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{reporter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	reporter.Close()
	if err != nil {
		return fault.New(fault.Internal, "berth's daemon cannot be started: %w", err)
	}
	go cmd.Wait() //nolint:errcheck // only so that a client that outlives it leaves no zombie
	defer context.AfterFunc(ctx, func() { report.Close() })()

	answer, _ := io.ReadAll(report) // an answer that was cut short is reported below
	var failure *fault.Error
	switch {
	case string(answer) == ready:
		return nil
	case json.Unmarshal(answer, &failure) == nil && failure != nil:
		return failure
	case errors.Is(ctx.Err(), context.Canceled):
		return fault.From(ctx.Err())
	}
	return fault.New(fault.Internal, "berth's daemon did not start").WithHint("see %s", log.Name())
}

func (d Dir) openLog() (*os.File, error) {
	path := d.file(logFile)
	if log, err := os.Stat(path); err == nil && log.Size() > maxLog {
		if err := os.Rename(path, path+".old"); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
}

// closeOnExec stops what this process inherited from passing to the
// daemon, where a pipe or a lock would stay open long after the command.
func closeOnExec() {
	open, _ := os.ReadDir("/dev/fd") // with no listing there is nothing to go by
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

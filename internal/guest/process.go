package guest

import (
	"context"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
)

// lingerTime is how long the end of a command waits for what it left running,
// such as the tee in `make > >(tee log)`, before it is reported without them.
const lingerTime = 100 * time.Millisecond

// commands serves the process methods.
type commands struct {
	options Options
	jobs    *reaper
	guard   sync.Once

	mu      sync.Mutex
	streams map[uint64]*stdio
}

func registerProcesses(s *wire.Server, o Options, jobs *reaper) {
	c := &commands{options: o, jobs: jobs, streams: map[uint64]*stdio{}}
	// An engine may send a signal at any time. Elsewhere only a command would.
	if o.Level == sandbox.Container {
		c.guard.Do(surviveSignals)
	}
	wire.ProcessStart.HandleStream(s, c.start)
	wire.ProcessControl.Handle(s, c.control)
	wire.ProcessReading.Handle(s, c.reading)
	wire.ProcessMembers.Handle(s, func(_ context.Context, id uint64) ([]string, error) {
		return jobs.members(id), nil
	})
}

func (c *commands) start(ctx context.Context, r wire.StartRequest) (wire.Started, func(net.Conn), error) {
	c.guard.Do(surviveSignals)
	policy, err := c.options.policy(ctx, r)
	if err != nil {
		return wire.Started{}, nil, err
	}
	cmd, err := newCommand(c.options, r)
	if err != nil {
		return wire.Started{}, nil, err
	}
	streams := &stdio{}
	err = streams.open(cmd, r)
	var j *job
	if err == nil {
		j, err = c.jobs.start(r.Helper, func() (int, error) { return fork(cmd, policy) })
	}
	closeFiles(streams.theirs...)
	if err != nil {
		streams.close()
		return wire.Started{}, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams[j.id] = streams
	return wire.Started{ID: j.id, PID: j.leader}, func(stream net.Conn) { c.attend(j, streams, stream) }, nil
}

// attend connects a job to its call's stream until the last member has ended.
func (c *commands) attend(j *job, streams *stdio, stream net.Conn) {
	go func() {
		streams.feed(wire.NewReader(stream))
		_, _ = io.Copy(io.Discard, stream)
		c.jobs.signal(j.id, syscall.SIGKILL)
	}()
	w := wire.NewWriter(stream)
	output := startPump(streams, w, w.Stderr())

	exit := <-j.exited
	select {
	case <-j.gone:
		exit.Survivors = nil
	case <-time.After(lingerTime):
		exit.Survivors = c.jobs.members(j.id)
	}
	output.flush()
	_ = w.Exited(exit)
	<-j.gone
	output.flush()
	_ = w.End(nil)

	streams.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.streams, j.id)
}

func (c *commands) control(_ context.Context, r wire.Control) (wire.None, error) {
	c.mu.Lock()
	streams := c.streams[r.ID]
	c.mu.Unlock()
	if streams == nil {
		return wire.None{}, nil
	}
	// A process that is stopped has to be continued to act on a signal.
	switch r.Signal {
	case "":
	case wire.Interrupt:
		c.jobs.signal(r.ID, syscall.SIGINT, syscall.SIGCONT)
	case wire.Terminate:
		if streams.terminal {
			// An interactive shell ignores SIGTERM.
			c.jobs.signal(r.ID, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGCONT)
		} else {
			c.jobs.signal(r.ID, syscall.SIGTERM, syscall.SIGCONT)
		}
	case wire.Kill:
		c.jobs.signal(r.ID, syscall.SIGKILL)
	default:
		return wire.None{}, fault.New(fault.Invalid, "%q is not a way to stop a process", r.Signal).
			WithHint("use interrupt, terminate or kill")
	}
	if r.Send != "" {
		signal := unix.SignalNum(r.Send)
		if signal == 0 {
			return wire.None{}, fault.New(fault.Invalid, "the sandbox has no signal %q", r.Send)
		}
		c.jobs.signal(r.ID, signal)
	}
	if r.CloseStdout {
		go closeFiles(streams.out) // which waits for a pump that may be waiting for the host
	}
	if r.Resize != nil {
		return wire.None{}, streams.resize(*r.Resize)
	}
	return wire.None{}, nil
}

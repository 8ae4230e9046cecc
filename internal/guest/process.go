package guest

import (
	"context"
	"io"
	"maps"
	"net"
	"slices"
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
	running map[uint64]*command
}

// A command is a job with its streams.
type command struct {
	*job
	streams *stdio
	link    *link
	// fed is closed when the last owner's input has been delivered. The mutex of commands guards it.
	fed chan struct{}
	// done is closed when the link has been given all.
	done chan struct{}
}

func registerProcesses(s *wire.Server, o Options, jobs *reaper) *commands {
	c := &commands{options: o, jobs: jobs, running: map[uint64]*command{}}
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
	wire.ProcessAttach.HandleStream(s, c.attach)
	return c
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
	started := &command{job: j, streams: streams, link: newLink(), done: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[j.id] = started
	return wire.Started{ID: j.id, PID: j.leader}, func(stream net.Conn) { c.attend(started, stream) }, nil
}

func (c *commands) find(id uint64) *command {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.running[id]
}

func (c *commands) all() []*command {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.running))
}

func (c *commands) forget(cmd *command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.running, cmd.id)
}

// forgetUnlessDetached keeps a command that has ended until an owner has heard of that.
func (c *commands) forgetUnlessDetached(cmd *command) {
	if !cmd.link.leadsTo(nil) {
		c.forget(cmd)
	}
}

// takeInput feeds a command from an owner's stream, after all that earlier owners sent. It
// kills the command if that owner goes without having detached.
func (c *commands) takeInput(cmd *command, stream net.Conn) {
	fed := make(chan struct{})
	c.mu.Lock()
	earlier := cmd.fed
	cmd.fed = fed
	c.mu.Unlock()
	go func() {
		if earlier != nil {
			<-earlier
		}
		cmd.streams.feed(wire.NewReader(stream))
		close(fed)
		_, _ = io.Copy(io.Discard, stream)
		if cmd.link.leadsTo(stream) {
			c.jobs.signal(cmd.id, syscall.SIGKILL)
		}
	}()
}

// attend connects a job to its call's stream until the last member has ended.
func (c *commands) attend(cmd *command, stream net.Conn) {
	cmd.link.attach(stream)
	c.takeInput(cmd, stream)
	j, w := cmd.job, wire.NewWriter(cmd.link)
	output := startPump(cmd.streams, w, w.Stderr())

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

	cmd.streams.close()
	close(cmd.done)
	c.forgetUnlessDetached(cmd)
}

func (c *commands) control(_ context.Context, r wire.Control) (wire.None, error) {
	cmd := c.find(r.ID)
	if cmd == nil {
		return wire.None{}, nil
	}
	if r.Detach {
		cmd.link.detach()
	}
	streams := cmd.streams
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

package local

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

// launch is one way of starting a guest.
type launch struct {
	state *stateDir
	spec  provider.Spec
	cmd   *exec.Cmd
	// confine, if set, is the policy under which the guest itself starts.
	confine *sandbox.Policy
	// rootFS, if set, is built by a first stage before the guest proper runs.
	rootFS *sandbox.RootFS
	hello  hello
	env    []string
	lacks  []provider.Guarantee
	// mountedAt is where rootFS has the spec's Root, if not at its own path.
	mountedAt string
	// scratch is removed when the guest has ended.
	scratch string
}

// start runs a guest at one level. It fails with sandbox_unavailable when
// another level is worth trying.
func (l *local) start(ctx context.Context, state *stateDir, plan *mountPlan, level string) (provider.Instance, error) {
	if level == sandbox.Namespaces {
		return l.startInNamespaces(ctx, state, plan)
	}
	spec := plan.spec
	if !spec.Visitor {
		if err := state.redirect(spec.Git); err != nil {
			return provider.Instance{}, err
		}
	}
	run, err := newLaunch(state, spec, level, stageServe)
	if err != nil {
		return provider.Instance{}, err
	}
	run.hello.Mark = rand.Text()
	run.env = append(plan.environment(spec.Temp, false), markVariable+"="+run.hello.Mark)
	run.lacks = []provider.Guarantee{provider.OwnLocalhost, provider.OwnProcesses, provider.OwnMounts}
	policy := plan.policy()
	switch level {
	case sandbox.Landlock:
		if program, err := os.Executable(); err == nil {
			policy.Read = append(policy.Read, program)
		}
		run.confine = &policy
		inside := &run.hello.Policy
		inside.Write, inside.Hide, inside.Guarded = policy.Write, policy.Hide, policy.Guarded
	case sandbox.Seatbelt:
		// Profiles do not nest, so the guest stays outside and each command gets one.
		policy.Work, policy.ClosedPorts = run.hello.Policy.Work, spec.ClosedPorts
		run.hello.Policy = policy
	case sandbox.None:
		run.lacks = append([]provider.Guarantee{
			provider.WritesConfined, provider.HomeHidden, provider.NetworkClosed, provider.SocketsHidden,
		}, run.lacks...)
	}
	return run.start(ctx)
}

func newLaunch(state *stateDir, spec provider.Spec, level, stage string) (*launch, error) {
	cmd, err := selfCommand(stage)
	if err != nil {
		return nil, err
	}
	run := &launch{state: state, spec: spec, cmd: cmd, hello: hello{
		Root: spec.Root, Temp: spec.Temp, Level: level, Forbidden: state.path(hostfs.LockFile),
		Policy: sandbox.Policy{Ambient: true},
	}}
	for _, dir := range spec.Git {
		run.hello.Policy.Work = append(run.hello.Policy.Work, dir.Private)
	}
	return run, nil
}

// selfCommand runs this program as a stage of a guest, with nothing inherited.
func selfCommand(stage string) (*exec.Cmd, error) {
	path, err := proc.Self()
	return &exec.Cmd{
		Path: path, Args: []string{guestName, stage}, Env: []string{}, Dir: "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}, err
}

func (run *launch) start(ctx context.Context) (_ provider.Instance, err error) {
	s, err := run.fork()
	if err != nil {
		return provider.Instance{}, err
	}
	defer func() {
		if err != nil {
			s.guest.signal()
			_ = s.Close()
		}
	}()
	// The guest does nothing until it has its hello, so it is on record first.
	needed := slices.DeleteFunc(run.state.Guests, func(g guestRecord) bool { return g.Mark == "" && !g.alive() })
	groups := sandbox.Limit(run.spec.Dir, run.spec.Limits)
	run.state.Guests, run.state.Cgroups = append(needed, s.guest), groups.Dirs()
	if err := run.state.save(); err != nil {
		return provider.Instance{}, err
	}
	limited := groups.Apply(s.guest.PID)

	stop := context.AfterFunc(ctx, func() { _ = s.SetDeadline(time.Unix(1, 0)) })
	answer, err := run.handshake(s)
	if !stop() {
		return provider.Instance{}, ctx.Err()
	}
	if err != nil {
		return provider.Instance{}, fault.New(fault.SandboxUnavailable, "the guest ended as it started: %w%s",
			err, firstLine(run.state.path(logFile)))
	}
	if answer.Failure != "" {
		return provider.Instance{}, fault.New(fault.SandboxUnavailable, "%s", answer.Failure)
	}
	lacks := append(answer.Lacks, run.lacks...)
	if !limited {
		lacks = append(lacks, provider.ResourceLimits)
	}
	return provider.Instance{
		Stream: s, Level: run.hello.Level, Lacks: lacks, Env: run.env, MountedAt: run.mountedAt,
	}, nil
}

func (run *launch) handshake(s *stream) (reply, error) {
	var messages bytes.Buffer
	if run.rootFS != nil {
		if err := wire.Send(&messages, *run.rootFS); err != nil {
			return reply{}, err
		}
	}
	if err := wire.Send(&messages, run.hello); err != nil {
		return reply{}, err
	}
	// A guest that fails stops reading, and its reply says more than the
	// broken pipe would.
	_, _ = messages.WriteTo(s)
	return wire.Receive[reply](s)
}

func (run *launch) fork() (*stream, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	log, err := os.OpenFile(run.state.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	defer log.Close()
	cmd := run.cmd
	cmd.Stderr, cmd.ExtraFiles = log, append([]*os.File{theirs}, cmd.ExtraFiles...)
	if run.confine != nil {
		err = sandbox.Start(cmd, *run.confine)
	} else {
		err = cmd.Start()
	}
	if err != nil {
		_ = ours.Close()
		if pathErr, ok := errors.AsType[*os.PathError](err); ok && run.rootFS != nil {
			return nil, fault.New(fault.SandboxUnavailable, "the kernel refuses new namespaces: %w", pathErr.Err)
		}
		return nil, fault.New(fault.SandboxUnavailable, "%w", err)
	}
	started, _ := proc.Read(cmd.Process.Pid)
	guest := guestRecord{PID: cmd.Process.Pid, Start: started.Start, Mark: run.hello.Mark}
	s := &stream{Conn: ours, guest: guest, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		if cmd.Wait() != nil {
			_ = s.guest.end(context.Background()) // teardown tries again, and reports
		}
		if run.scratch != "" {
			_ = removeAll(run.scratch)
		}
	}()
	return s, nil
}

func socketPair() (net.Conn, *os.File, error) {
	// macOS cannot make the pair close-on-exec in one step.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "guest"), os.NewFile(uintptr(fds[1]), "owner")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn, theirs, nil
}

// firstLine quotes the start of a dead guest's log, such as a panic.
func firstLine(log string) string {
	file, err := os.Open(log)
	if err != nil {
		return ""
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 300))
	if line, _, _ := strings.Cut(string(clip.TrimEnd(head)), "\n"); line != "" {
		return fmt.Sprintf(": %q", line)
	}
	return ""
}

// stream leads to a guest.
type stream struct {
	net.Conn
	guest guestRecord
	ended chan struct{}
}

// Close returns once the guest has ended. One that does not end by itself,
// because it is stopped or stuck, is killed.
func (s *stream) Close() error {
	_ = s.Conn.Close()
	select {
	case <-s.ended:
		return nil
	case <-time.After(3 * time.Second):
		return s.guest.end(context.Background())
	}
}

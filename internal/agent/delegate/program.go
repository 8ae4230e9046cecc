package delegate

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/agent/delegate/acp"
	"github.com/berth/berth/internal/agent/run"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/config/personal"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/tool"
)

const (
	// openWithin allows for a launcher that first downloads the agent.
	openWithin = 3 * time.Minute
	// exitWithin is how long after its output a dying process gets to end.
	exitWithin = 2 * time.Second
	// stderrShown is how much of its standard error explains a crash.
	stderrShown = 1500
)

// program is an agent that runs in the sandbox and speaks ACP.
type program struct {
	*acp.Agent
	child   *child
	process *process.Process
	// mode is the one to ask for, once the agent has been equipped.
	mode    string
	blocked func() []proxy.Blocked
	// told holds the blocked hosts that have been noted.
	told []proxy.Blocked
	// died makes the child unavailable, and says how its process ended.
	died func()
	// stderr belongs to the child's lock.
	stderr []byte
}

func (ch *child) launch() (Agent, error) {
	ctx, ws, e := ch.life, ch.ws, ch.entry
	bridge, err := ch.session.Bridge(ctx, ws)
	if err != nil {
		return nil, err
	}
	ch.cleanups = append(ch.cleanups, func() error { bridge.Close(); return nil })

	p := &program{child: ch}
	fromAgent, stdout := io.Pipe()
	spec := process.Spec{
		Argv: e.command, Dir: ws.Record().RootInside(), Origin: "agent", Stdin: true, Background: true, Stdout: stdout,
		Stderr: stderrWriter{p}, Call: ch.startedBy,
	}
	if e.Isolation == tool.ReadOnly {
		spec.Confine = &wire.Confinement{}
	}
	spec.Hide, err = ch.session.Hidden(ws)
	if err != nil {
		return nil, err
	}
	if err := p.start(ctx, spec); err != nil {
		return nil, err
	}
	p.Agent = acp.Connect(stdinWriter{p.process}, fromAgent, acp.Options{
		Dir: spec.Dir, MCP: bridge.MCP(), MCPEnv: bridge.Env(), Mode: p.mode, Model: e.Model, Effort: e.Effort,
		Permit: ch.permit,
	})
	p.died = sync.OnceFunc(func() { ch.end(p.causeOfExit()) })
	go func() {
		select {
		case <-p.process.Exited():
			_ = stdout.Close()
			<-p.Done() // what it said last is read first
		case <-p.Done():
		case <-ctx.Done():
		}
		_ = fromAgent.Close()
		p.died()
	}()

	opening, cancel := context.WithTimeout(ctx, openWithin)
	defer cancel()
	err = p.Open(opening)
	if err == nil {
		return p, nil
	}
	p.checkAlive()
	if opening.Err() != nil {
		err = fault.New(fault.Unsupported, "%s did not answer within %s", e.command[0], openWithin).
			WithHint("the operator can check that this command speaks ACP")
	}
	ch.end(err)
	ch.warn("could not stop an agent", p.Close())
	return nil, err
}

func (p *program) start(ctx context.Context, spec process.Spec) error {
	if spec.Confine == nil {
		step := live.Step{Label: "start agent " + p.child.id}
		return p.child.ws.Step(ctx, step, func(ctx context.Context) error { return p.equipAndStart(ctx, spec) })
	}
	leave, err := p.child.ws.Admit()
	if err != nil {
		return err
	}
	defer leave()
	return p.equipAndStart(ctx, spec)
}

func (p *program) equipAndStart(ctx context.Context, spec process.Spec) (err error) {
	ws := p.child.ws
	spec.Env, spec.Secrets = ws.Secrets(ctx)
	asChild := personal.Child{Mode: p.child.entry.Mode, ReadOnly: spec.Confine != nil}
	p.blocked, err = run.Equip(ctx, ws, &spec, p.child.profile, &asChild)
	if err != nil {
		return err
	}
	p.mode = asChild.Mode
	p.child.mu.Lock()
	p.child.secrets = spec.Secrets
	p.child.mu.Unlock()
	p.process, err = ws.Processes.Start(ctx, spec)
	return err
}

// checkAlive is for after an error, which may be the first sign of a crash.
func (p *program) checkAlive() {
	select {
	case <-p.Done():
		p.died()
	case <-time.After(exitWithin / 10):
	}
}

func (p *program) causeOfExit() error {
	select {
	case <-p.process.Exited():
	case <-p.child.life.Done():
	case <-time.After(exitWithin):
	}
	how := "it stopped speaking ACP"
	switch info := p.process.Info(); {
	case info.Reason != "" && info.Reason != api.EndExited:
		how = "its process was ended (" + string(info.Reason) + ")"
	case info.ExitCode != nil:
		how = fmt.Sprintf("its process exited with code %d", *info.ExitCode)
	}
	p.child.mu.Lock()
	said := strings.TrimSpace(process.Redact(string(p.stderr), p.child.secrets))
	p.child.mu.Unlock()
	if said != "" {
		how += fmt.Sprintf(", after printing %q", clip.Tail(said, stderrShown))
	}
	return fault.New(fault.Missing, "%s", how)
}

func (p *program) Respond(ctx context.Context, message string, reply io.Writer) error {
	err := p.Agent.Respond(ctx, message, reply)
	if err != nil && ctx.Err() == nil {
		p.checkAlive()
	}
	blocked := p.blocked()
	for _, b := range blocked {
		if !slices.ContainsFunc(p.told, func(old proxy.Blocked) bool { return old.Target == b.Target }) {
			p.child.note("the sandbox blocked %s because %s", b.Target, b.Reason)
		}
	}
	p.told = blocked
	return err
}

func (p *program) Close() error {
	return p.process.Stop(context.WithoutCancel(p.child.life), api.StopTerminate)
}

// stderrWriter keeps the end of a program's standard error.
type stderrWriter struct{ *program }

func (w stderrWriter) Write(text []byte) (int, error) {
	w.child.mu.Lock()
	defer w.child.mu.Unlock()
	w.stderr = append(w.stderr, text...)
	w.stderr = w.stderr[max(0, len(w.stderr)-8*stderrShown):]
	return len(text), nil
}

type stdinWriter struct{ process *process.Process }

func (w stdinWriter) Write(data []byte) (int, error) {
	if err := w.process.Write(context.Background(), data); err != nil {
		return 0, err
	}
	return len(data), nil
}

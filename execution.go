package berth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/teardown"
	"github.com/berth/berth/internal/workspace/command"
	"github.com/berth/berth/internal/workspace/fileops"
	"github.com/berth/berth/internal/workspace/live"
)

// Execution is one run in a workspace, as a platform sets it up for an agent:
// prepared by [Execution.Apply], finalized, and only then given tools. An
// operation that it lacks the capability for fails with unsupported. It is safe
// for concurrent use.
type Execution struct {
	workspace *Workspace
	// applying keeps preparations in the order of their arrival.
	applying sync.Mutex
	// release lets the workspace hibernate when it is idle.
	release func()

	mu        sync.Mutex
	info      api.Execution
	variables map[string]string
	session   *Session
}

// awakeFor bounds how long an execution that is never closed keeps its sandbox.
const awakeFor = 12 * time.Hour

// PrepareExecution resumes the workspace, and keeps it from hibernating for
// idleness until the execution is closed, or for twelve hours. Unless the request
// insists, it fails with not_ready if the workspace is. A read-only execution
// starts nothing, and needs no ready workspace.
func (w *Workspace) PrepareExecution(ctx context.Context, req api.ExecutionRequest) (*Execution, error) {
	if err := checkSessionID(req.Session); err != nil {
		return nil, err
	}
	req.Session = cmp.Or(req.Session, rand.Text())
	// Either holds the lease, by which the other replicas of a fleet find the execution.
	var release func()
	var err error
	if req.ReadOnly {
		release, err = w.rt.manager.Keep(ctx, w.key)
	} else {
		_, release, err = w.resume(ctx)
	}
	if err != nil {
		return nil, err
	}
	can, err := w.Capabilities(ctx)
	if err != nil {
		release()
		return nil, err
	}
	if req.ReadOnly {
		can = api.Capabilities{Read: can.Read, Export: can.Export, SharedFiles: can.SharedFiles}
	}
	view, err := w.Info(ctx)
	// A service that has failed since the proof may be the very thing to work on.
	if err == nil && !view.Ready && view.Problem == nil && !req.Insist && !req.ReadOnly {
		err = fault.New(fault.NotReady, "%s is not ready, so no execution was prepared", view.Name).
			WithHint("berth ready %s says why; set insist to run in it anyway", view.Name)
	}
	if err != nil {
		release()
		return nil, err
	}
	abandoned := time.AfterFunc(awakeFor, release)
	return &Execution{
		workspace: w, variables: map[string]string{}, release: func() { abandoned.Stop(); release() },
		info: api.Execution{
			ExecutionRequest: req, Workspace: view.ID, Path: view.Path, Capabilities: can, Created: view.Created,
		},
	}, nil
}

// Info describes the execution.
func (e *Execution) Info() api.Execution {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.info
}

func lacks(ability string) error {
	return fault.New(fault.Unsupported, "this execution cannot %s; nothing was done", ability).
		WithHint("its capabilities say what it can do")
}

// Apply adds files, skills and variables, and runs set-up commands.
// A preparation that is not well formed changes nothing. After any other failure
// the earlier parts stay applied, and undo can go back over none of them. A part
// that fails gives not_ready.
func (e *Execution) Apply(ctx context.Context, p api.Preparation) (api.Execution, error) {
	e.applying.Lock()
	defer e.applying.Unlock()
	switch info := e.Info(); {
	case !info.Capabilities.Prepare:
		return info, lacks("take a preparation")
	case info.Finalized && len(p.Files)+len(p.Skills)+len(p.Variables)+len(p.Commands) > 0:
		return info, fault.New(fault.Invalid, "the execution has been finalized; nothing was applied").
			WithHint("prepare a new one")
	case info.Finalized:
		return info, nil
	}
	return use(ctx, e.workspace, func(ws *live.Workspace) (api.Execution, error) {
		files, err := checkPreparation(ws, p)
		if err == nil {
			err = partly(e.apply(ctx, ws, files, p))
		}
		return e.Info(), err
	})
}

// partly keeps the failure of one part from passing for a rejection of the
// whole, which a caller would feel free to repeat.
func partly(err error) error {
	if err == nil || !fault.From(err).Code.Rejects() {
		return err
	}
	return fault.New(fault.NotReady, "the preparation stopped part of the way, and what came before stays applied: %w",
		err).WithHint("%s", fault.From(err).Hint)
}

// checkPreparation returns every file to write, under its proper name.
func checkPreparation(ws *live.Workspace, p api.Preparation) (files []api.PreparedFile, err error) {
	files = slices.Clone(p.Files)
	for _, skill := range p.Skills {
		if !fs.ValidPath(skill.Name) || skill.Name == "." || strings.Contains(skill.Name, "/") {
			return nil, fault.New(fault.Invalid, "%q cannot name a skill; nothing was applied", skill.Name).
				WithHint("give a directory's name, such as release-notes")
		}
		files = append(files, api.PreparedFile{
			Path: path.Join(".agents/skills", skill.Name, "SKILL.md"), Content: []byte(skill.Content),
		})
	}
	for i := range files {
		files[i].Path, err = fileops.Name(ws, files[i].Path)
		if err != nil {
			return nil, err
		}
	}
	for name, value := range p.Variables {
		if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
			return nil, fault.New(fault.Invalid, "%q cannot be set as a variable; nothing was applied", name).
				WithHint("a name has no =, and a value no NUL byte")
		}
	}
	return files, nil
}

func (e *Execution) apply(ctx context.Context, ws *live.Workspace, files []api.PreparedFile, p api.Preparation) error {
	for _, file := range files {
		var mode fs.FileMode
		if file.Executable {
			mode = 0o755
		}
		if _, err := fileops.Write(ctx, ws, file.Path, mode, bytes.NewReader(file.Content), true); err != nil {
			return err
		}
	}
	e.mu.Lock()
	maps.Copy(e.variables, p.Variables)
	e.mu.Unlock()
	for _, line := range p.Commands {
		if err := command.Prepare(ctx, ws, e.Info().Session, line, e.environ()); err != nil {
			return err
		}
	}
	if !p.Finalize {
		return nil
	}
	session, err := e.workspace.OpenSession(ctx,
		SessionOptions{ID: e.Info().Session, Insist: e.Info().Insist, Env: e.environ})
	if err == nil {
		session.secretEnv = true
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.session, e.info.Finalized = session, err == nil
	return err
}

func (e *Execution) environ() (env []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(e.variables)) {
		env = append(env, name+"="+e.variables[name])
	}
	return env
}

func (e *Execution) agent() (*Session, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case !e.info.Capabilities.Tools:
		return nil, lacks("call tools")
	case e.session == nil:
		return nil, fault.New(fault.NotReady, "the execution has not been finalized, so it has no tools yet").
			WithHint("apply a preparation with finalize set")
	}
	return e.session, nil
}

// Tools describes the agent's tools.
func (e *Execution) Tools(context.Context) (api.ToolList, error) {
	session, err := e.agent()
	if err != nil {
		return api.ToolList{}, err
	}
	return api.ToolList{Tools: session.Tools()}, nil
}

// Call is [Session.Call].
func (e *Execution) Call(ctx context.Context, call api.ToolCall) (api.ToolResult, error) {
	session, err := e.agent()
	if err != nil {
		return api.ToolResult{}, err
	}
	return session.Call(ctx, call)
}

// Export is [Workspace.Export].
func (e *Execution) Export(ctx context.Context, req api.ExportRequest, out io.Writer) (api.Export, error) {
	if !e.Info().Capabilities.Export {
		return api.Export{}, lacks("export")
	}
	return e.workspace.Export(ctx, req, out)
}

// Close ends the agent's session and the processes that its tools left running,
// and leaves the workspace running. It is idempotent.
func (e *Execution) Close(ctx context.Context) error {
	defer e.release()
	e.mu.Lock()
	session := e.session
	e.mu.Unlock()
	if session == nil {
		return nil
	}
	err := errors.Join(session.Close(ctx), session.kit.Drain(ctx))
	if ws := e.workspace.rt.manager.Live(e.workspace.key); ws != nil {
		err = errors.Join(err, ws.Processes.DisownInherited(ctx, e.Info().Session))
	}
	return err
}

// End is [Execution.Close], and then keeps, hibernates or destroys the workspace,
// whoever else is using it. It is safe to repeat.
func (e *Execution) End(ctx context.Context, req api.EndRequest) error {
	mode := cmp.Or(req.Teardown, api.TeardownHibernate)
	if err := teardown.Check(mode); err != nil {
		return err
	}
	if err := e.Close(ctx); err != nil {
		return err
	}
	return teardown.Do(ctx, e.workspace, mode)
}

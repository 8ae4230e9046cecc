package berth

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/agent/run"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/base/teardown"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/workspace/land"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/remove"
)

// Run runs a whole agent in the sandbox and waits for it. The agent gets what
// its profile names, of the caller's environment and home, and this workspace's
// tools over MCP. Its own edits are checkpointed as it goes. What it leaves
// running is ended with it.
//
// It fails with untrusted until the profile is confirmed, and with not_ready
// unless the request insists. Otherwise it ends as [Workspace.Exec] does or, if
// the request is detachable, as [Workspace.AttachAgent] does.
func (w *Workspace) Run(ctx context.Context, req api.RunRequest, streams api.Streams) (api.Run, error) {
	if req.Detachable {
		return w.rt.agents.Run(ctx, w.key, *cmp.Or(req.Terminal, &api.TerminalSize{}), streams, w.hostedRun(req))
	}
	return w.runAndTearDown(ctx, req, streams, nil)
}

func (w *Workspace) runAndTearDown(
	ctx context.Context, req api.RunRequest, streams api.Streams, hosted *run.Hosted,
) (api.Run, error) {
	mode := cmp.Or(req.Teardown, api.TeardownKeep)
	if err := teardown.Check(mode); err != nil {
		return api.Run{}, err
	}
	// Nobody may be there when a refusal comes, so one that is certain comes now.
	if hosted != nil && mode == api.TeardownDestroy {
		if err := remove.Foresee(ctx, w.rt.manager, w.key); err != nil {
			return api.Run{}, err
		}
	}
	result, err := w.runAgent(ctx, req, streams, hosted)
	if err != nil {
		return result, err
	}
	return w.afterRun(ctx, result, mode, hosted), nil
}

// afterRun tears down. The run has happened, so a failure must not hide its result.
func (w *Workspace) afterRun(ctx context.Context, result api.Run, mode api.TeardownMode, hosted *run.Hosted) api.Run {
	result.Teardown = mode
	if err := w.tearDownAlone(context.WithoutCancel(ctx), mode); err != nil {
		result.Teardown = api.TeardownKeep
		setback := fmt.Sprintf("could not %s %s: %v", mode, w.name, err)
		caller.Note(ctx, "%s", setback)
		if hosted != nil {
			hosted.SetBack(setback)
		}
	}
	return result
}

// tearDownAlone refuses to end another agent's run with the workspace.
func (w *Workspace) tearDownAlone(ctx context.Context, mode api.TeardownMode) error {
	if mode == api.TeardownKeep {
		return nil
	}
	info, err := w.Info(ctx)
	if err != nil {
		return err
	}
	if info.Agent != nil && info.Agent.State != api.AgentExited {
		return fault.New(fault.Busy, "%s still runs there", info.Agent.Program)
	}
	return teardown.Do(ctx, w, mode)
}

func (w *Workspace) runAgent(
	ctx context.Context, req api.RunRequest, streams api.Streams, hosted *run.Hosted,
) (api.Run, error) {
	p, err := w.rt.profileFor(ctx, req.Profile, req.Argv)
	if err != nil {
		return api.Run{}, err
	}
	return use(ctx, w, func(ws *live.Workspace) (result api.Run, err error) {
		if err := explain.NotReady(ws.Record().View()); err != nil && !req.Insist {
			return result, err
		}
		s, err := w.OpenSession(ctx, SessionOptions{Insist: true})
		if err != nil {
			return result, err
		}
		defer s.Close(context.WithoutCancel(ctx))
		if req.Resume {
			var since time.Time
			req.Argv, since, err = run.Resume(ctx, ws, p.Name, req.Argv)
			if err != nil {
				return result, err
			}
			s.news.Rewind(since)
		}
		hidden, err := s.hidden(ws)
		if err != nil {
			return result, err
		}
		agent := run.Agent{
			Profile: p, Hosted: hosted, Tools: s.serveMCP, Hide: hidden, Teardown: req.Teardown,
			News: func() string { return s.describeChanges(ws) },
		}
		result, err = agent.Run(ctx, ws, req.ExecRequest, streams)
		if err == nil {
			result.Diff = w.changes(ctx, result)
		}
		return result, err
	})
}

// serveMCP offers the session's tools inside the sandbox. Its client is not the
// operator, and so is never asked to approve a call.
func (s *Session) serveMCP(ctx context.Context, in io.Reader, out io.Writer) {
	// A client that breaks the protocol has only itself to tell.
	_ = mcp.Serve(ctx, mcp.Backend{Tools: s.Tools(), Session: s}, in, out)
}

// profileFor returns the named profile, else the program's own, else none.
func (rt *Runtime) profileFor(ctx context.Context, name string, argv []string) (profile.Profile, error) {
	if len(argv) == 0 || argv[0] == "" {
		return profile.Profile{}, fault.New(fault.Invalid, "there is no agent to run").
			WithHint("name its program, such as claude")
	}
	if name != "" {
		return rt.confirmedProfile(ctx, name)
	}
	p, err := rt.confirmedProfile(ctx, profile.Of(argv[0]))
	if fault.Is(err, fault.NotFound) {
		return profile.Profile{}, nil
	}
	return p, err
}

// changes describes a run that has happened, so a failure is only noted.
func (w *Workspace) changes(ctx context.Context, result api.Run) api.Diff {
	if result.From == result.To {
		return api.Diff{Files: []api.FileDiff{}}
	}
	diff, err := land.OwnChanges(ctx, w.rt.manager, w.key, result.From, result.To)
	if err != nil {
		caller.Note(ctx, "what the agent changed cannot be listed: %v", err)
	}
	var settings []string
	for _, file := range diff.Files {
		if profile.Configures(file.Path) && file.Status != "deleted" {
			settings = append(settings, file.Path)
		}
	}
	if len(settings) > 0 {
		caller.Note(ctx, "read %s before you merge: agents run what such settings name, outside the sandbox",
			strings.Join(settings, ", "))
	}
	return diff
}

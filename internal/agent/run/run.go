// Package run runs a whole agent, such as Claude Code or Codex, in a live
// workspace's sandbox, and checkpoints its edits as it goes.
package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/protocol/relay"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/command"
	"github.com/berth/berth/internal/workspace/live"
)

// Agent is what makes a command an agent.
type Agent struct {
	Profile profile.Profile
	// Hosted, if set, is its terminal, which stands for the streams.
	Hosted *Hosted
	// Tools serves its session over MCP.
	Tools bridge.Handler
	// Hide are the globs that the operator's rules keep from being read.
	Hide []string
	// News says, once, what an undo, a restore or a sync has changed under it.
	News func() string
	// Teardown is what follows its run, for the next owner if the sandbox is handed over.
	Teardown api.TeardownMode
}

// Run runs an agent as a step, within which its own edits become steps. Like
// [command.Exec] it takes no permit: the agent's calls through the bridge need them.
// The result has no Diff.
func (agent Agent) Run(
	ctx context.Context, ws *live.Workspace, req api.ExecRequest, streams api.Streams,
) (result api.Run, err error) {
	if agent.Hosted != nil {
		req.Terminal, streams = new(agent.Hosted.terminal.Size()), api.Streams{Stdout: agent.Hosted.terminal}
	}
	spec, err := command.Foreground(ctx, ws, req, streams)
	if err != nil {
		return result, err
	}
	spec.Origin, spec.Hide = "agent", agent.Hide
	label := "run " + process.Redact(strings.Join(spec.Argv, " "), spec.Secrets)
	return inStep(ctx, ws, label, "", func(ctx context.Context, from string) (api.Process, error) {
		handed := live.HandedAgent{Program: spec.Argv[0], Label: label, From: from}
		return agent.start(ctx, ws, spec, streams, handed)
	})
}

// inStep makes a run a step. Unless from is given, the run starts from the latest checkpoint.
func inStep(
	ctx context.Context, ws *live.Workspace, label, from string,
	run func(ctx context.Context, from string) (api.Process, error),
) (result api.Run, err error) {
	err = ws.Step(ctx, live.Step{Label: label}, func(ctx context.Context) error {
		before, err := ws.Checkpoints.Archive().Latest(ctx)
		if err != nil {
			return err
		}
		result.From = cmp.Or(from, before.ID)
		result.Process, err = run(ctx, result.From)
		if err != nil {
			return err
		}
		// A stop that ended the agent has waited for this step, so it can still be saved.
		after, err := ws.Capture(ctx, checkpoint.Options{Step: label})
		result.To = after.ID
		if err != nil {
			caller.Note(ctx, "what the agent changed last is in no checkpoint: %v", err)
		}
		return nil
	})
	return result, err
}

// A supervision is what looks after one agent while it runs.
type supervision struct {
	agent Agent
	ws    *live.Workspace
	edits *edits
	state *tracker
	talk  conversation
	link  *bridge.Bridge
	// handed is what the next owner would be told, and left says that it will be.
	handed live.HandedAgent
	left   bool
}

// supervise opens the agent's bridge, under the name that it has if it runs already.
func (agent Agent) supervise(ctx context.Context, ws *live.Workspace, handed live.HandedAgent) (*supervision, error) {
	s := &supervision{
		agent: agent, ws: ws, handed: handed, edits: &edits{ws: ws, agent: agent},
		state: newTracker(ws, agent, handed.Program), talk: conversation{ws: ws, agent: agent},
	}
	s.edits.secrets.Store(new(ws.SecretValues(ctx)))
	link, err := ws.OpenBridgeAs(ctx, handed.Bridge, map[bridge.Verb]bridge.Handler{
		bridge.MCP:          agent.Tools,
		bridge.Checkpoint:   s.edits.hook,
		bridge.State:        s.state.hook,
		bridge.Conversation: s.talk.hook,
	})
	s.link = link
	return s, err
}

func (s *supervision) close(ctx context.Context) {
	if s.left {
		// The guest keeps the bridge's port for the next owner only if it is still open by then.
		go func() {
			<-s.ws.Done()
			s.link.Close()
		}()
		return
	}
	s.link.Close()
	s.talk.end(ctx)
}

// start starts the agent, and returns when nothing of it is left.
func (agent Agent) start(
	ctx context.Context, ws *live.Workspace, spec process.Spec, streams api.Streams, handed live.HandedAgent,
) (api.Process, error) {
	s, err := agent.supervise(ctx, ws, handed)
	if err != nil {
		return api.Process{}, err
	}
	defer s.close(ctx)
	link := s.link
	launch := profile.Connect(agent.Profile.Name, spec.Argv, link.MCP()[0])
	if err := writeLaunchFiles(ctx, ws.Home.Files, launch); err != nil {
		return api.Process{}, err
	}
	spec.Shown, spec.Argv, spec.Env = spec.Argv, launch.Argv, slices.Concat(launch.Env, link.Env(), spec.Env)
	blocked, err := Equip(ctx, ws, &spec, agent.Profile, nil)
	if err != nil {
		return api.Process{}, err
	}
	s.edits.secrets.Store(&spec.Secrets)
	p, err := ws.Processes.Start(ctx, spec)
	if err != nil {
		return api.Process{}, err
	}
	end, err := s.await(ctx, p, spec.Secrets, streams)
	noteBlocked(ctx, blocked())
	return end, err
}

// await returns when nothing of the agent is left, or it has been left to the next owner.
func (s *supervision) await(
	ctx context.Context, p *process.Process, secrets []string, streams api.Streams,
) (api.Process, error) {
	finish := s.state.follow(ctx, p, secrets)
	if hosted := s.agent.Hosted; hosted != nil {
		hosted.begin(ctx, s.state)
	}
	defer s.edits.watch(ctx, s.state)()
	relaying, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	relay.Start(relaying, fail, streams, p)
	end, err := p.Wait(relaying)
	if err != nil && relaying.Err() != nil {
		err = context.Cause(relaying)
	}
	if end.State == api.ProcessRunning && ctx.Err() != nil && s.leave(p) {
		return end, errHandedOver
	}
	// What it leaves running would keep its hosts and its login.
	if end.State != api.ProcessEnded {
		err = errors.Join(err, p.Stop(context.WithoutCancel(ctx), api.StopTerminate))
		lingered := end.State == api.ProcessLingering
		end = p.Info()
		if lingered {
			end.Reason = api.EndExited
		}
	}
	finish(end)
	return end, err
}

// noteBlocked uses one note for the hosts that could be allowed, because
// every agent tries a few that it can do without.
func noteBlocked(ctx context.Context, blocked []proxy.Blocked) {
	var hosts []string
	for _, b := range blocked {
		if len(b.Hosts) > 0 {
			hosts = append(hosts, b.Hosts...)
		} else {
			caller.Note(ctx, "%s", b.Error())
		}
	}
	if len(hosts) > 0 {
		caller.Note(ctx, "the sandbox blocked %s; if the work needs one: berth allow %s HOST",
			strings.Join(hosts, ", "), blocked[0].Workspace)
	}
}

// writeLaunchFiles writes the defaults only where there is no file yet.
func writeLaunchFiles(ctx context.Context, home wire.Files, launch profile.Launch) error {
	files := map[string]string{}
	for name, content := range launch.Defaults {
		if found, err := home.Lstat(ctx, name); err != nil {
			return err
		} else if !found[0].Exists {
			files[name] = content
		}
	}
	maps.Copy(files, launch.Files)
	for name, content := range files {
		if _, err := home.Write(ctx, name, 0o600, strings.NewReader(content)); err != nil {
			return err
		}
	}
	return nil
}

// Package run runs a whole agent, such as Claude Code or Codex, in a live
// workspace's sandbox, and checkpoints its edits as it goes.
package run

import (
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
	err = ws.Step(ctx, live.Step{Label: label}, func(ctx context.Context) error {
		before, err := ws.Checkpoints.Archive().Latest(ctx)
		if err != nil {
			return err
		}
		result.From = before.ID
		result.Process, err = agent.supervise(ctx, ws, spec, streams)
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

// supervise starts the agent, and returns when nothing of it is left.
func (agent Agent) supervise(
	ctx context.Context, ws *live.Workspace, spec process.Spec, streams api.Streams,
) (api.Process, error) {
	edits := &edits{ws: ws, agent: agent}
	state := newTracker(ws, agent, spec.Argv[0])
	talk := conversation{ws: ws, agent: agent}
	defer talk.end(ctx)
	link, err := ws.OpenBridge(ctx, map[bridge.Verb]bridge.Handler{
		bridge.MCP:          agent.Tools,
		bridge.Checkpoint:   edits.hook,
		bridge.State:        state.hook,
		bridge.Conversation: talk.hook,
	})
	if err != nil {
		return api.Process{}, err
	}
	defer link.Close()
	launch := profile.Connect(agent.Profile.Name, spec.Argv, link.MCP()[0])
	if err := writeLaunchFiles(ctx, ws.Home.Files, launch); err != nil {
		return api.Process{}, err
	}
	spec.Shown, spec.Argv, spec.Env = spec.Argv, launch.Argv, slices.Concat(launch.Env, link.Env(), spec.Env)
	blocked, err := Equip(ctx, ws, &spec, agent.Profile, nil)
	if err != nil {
		return api.Process{}, err
	}
	edits.secrets.Store(&spec.Secrets)
	p, err := ws.Processes.Start(ctx, spec)
	if err != nil {
		return api.Process{}, err
	}
	finish := state.follow(ctx, p, spec.Secrets)
	if agent.Hosted != nil {
		agent.Hosted.begin(ctx, state)
	}
	defer edits.watch(ctx, state)()
	relaying, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	relay.Start(relaying, fail, streams, p)
	end, err := p.Wait(relaying)
	if err != nil && relaying.Err() != nil {
		err = context.Cause(relaying)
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
	noteBlocked(ctx, blocked())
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

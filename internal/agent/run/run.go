package live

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
)

// Agent is what makes a command an agent.
type Agent struct {
	Profile profile.Profile
	// Tools serves its session over MCP.
	Tools bridge.Handler
	// Hide are the globs that the operator's rules keep from being read.
	Hide []string
}

// Run runs an agent as a step, within which its own edits become steps. Like
// [Workspace.Exec] it takes no permit: the agent's calls through the bridge need them.
// The result has no Diff.
func (o *Workspace) Run(ctx context.Context, req api.ExecRequest, agent Agent, streams api.Streams) (result api.Run, err error) {
	spec, err := o.execSpec(ctx, req)
	if err != nil {
		return result, err
	}
	spec.Origin, spec.Hide, spec.Combined = "agent", agent.Hide, req.Combined
	spec.Stdin, spec.Started, spec.Stdout, spec.Stderr = streams.Stdin != nil, streams.Started, orDiscard(streams.Stdout), streams.Stderr
	label := "run " + process.Redact(strings.Join(spec.Argv, " "), spec.Secrets)
	err = o.Step(ctx, Step{Label: label}, func(ctx context.Context) error {
		before, err := o.checkpoints.Archive().Latest(ctx)
		if err != nil {
			return err
		}
		result.From = before.ID
		if result.Process, err = o.attend(ctx, spec, agent, streams); err != nil {
			return err
		}
		// A stop that ended the agent has waited for this step, so it can still be saved.
		after, err := o.Capture(ctx, checkpoint.Options{Step: label})
		if result.To = after.ID; err != nil {
			caller.Note(ctx, "what the agent changed last is in no checkpoint: %v", err)
		}
		return nil
	})
	return result, err
}

// attend starts the agent, and returns when nothing of it is left.
func (o *Workspace) attend(ctx context.Context, spec process.Spec, agent Agent, streams api.Streams) (api.Process, error) {
	edits := &edits{owner: o}
	d, err := o.OpenBridge(ctx, map[bridge.Verb]bridge.Handler{bridge.MCP: agent.Tools, bridge.Checkpoint: edits.hook})
	if err != nil {
		return api.Process{}, err
	}
	defer d.Close()
	launch := profile.Connect(agent.Profile.Name, spec.Argv, d.MCP()[0])
	if err := o.furnish(ctx, launch); err != nil {
		return api.Process{}, err
	}
	spec.Shown, spec.Argv, spec.Env = spec.Argv, launch.Argv, slices.Concat(launch.Env, d.Env(), spec.Env)
	blocked, err := o.Equip(ctx, &spec, agent.Profile)
	if err != nil {
		return api.Process{}, err
	}
	edits.secrets.Store(&spec.Secrets)
	p, err := o.Processes().Start(ctx, spec)
	if err != nil {
		return api.Process{}, err
	}
	defer edits.watch(ctx)()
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
		if end = p.Info(); lingered {
			end.Reason = api.EndExited
		}
	}
	noteBlockedAgent(ctx, blocked())
	return end, err
}

// noteBlockedAgent uses one note for the hosts that could be allowed, because
// every agent tries a few that it can do without.
func noteBlockedAgent(ctx context.Context, blocked []proxy.Blocked) {
	var hosts []string
	for _, b := range blocked {
		if b.Setting != "" {
			hosts = append(hosts, b.Hosts...)
		} else {
			caller.Note(ctx, "%s", b.Error())
		}
	}
	if len(hosts) > 0 {
		caller.Note(ctx, "the sandbox blocked %s; if the work needs one, add it to hosts under [sandbox] in config.toml", strings.Join(hosts, ", "))
	}
}

func (o *Workspace) furnish(ctx context.Context, launch profile.Launch) error {
	files := map[string]string{}
	for name, content := range launch.Defaults {
		if found, err := o.home().Lstat(ctx, name); err != nil {
			return err
		} else if !found[0].Exists {
			files[name] = content
		}
	}
	maps.Copy(files, launch.Files)
	for name, content := range files {
		if _, err := o.home().Write(ctx, name, 0o600, strings.NewReader(content)); err != nil {
			return err
		}
	}
	return nil
}

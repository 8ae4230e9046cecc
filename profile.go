package berth

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/personal"
	"github.com/berth/berth/internal/config/profile"
)

// Profile returns what an agent would get of the operator's: berth's own table
// for the agents that it knows, under what config.toml says. It fails with
// not_found for a program that has none, and so gets nothing.
func (rt *Runtime) Profile(ctx context.Context, req api.ProfileRequest) (api.Profile, error) {
	p, err := rt.profile(ctx, req.Name)
	if err != nil {
		return api.Profile{}, err
	}
	confirmed, err := rt.consent().Covers(ctx, p)
	return api.Profile{
		Name: p.Name, Hosts: p.Hosts, HostPorts: p.HostPorts, Env: p.Env, Login: p.Login, Settings: p.Settings,
		Renew: p.Renew, Confirmed: confirmed,
	}, err
}

// ConfirmProfile records that the operator has agreed to a profile, in every
// repository. Pass the one that they were shown, so that one which grows
// meanwhile gains nothing.
func (rt *Runtime) ConfirmProfile(ctx context.Context, shown api.Profile) error {
	if _, err := rt.profile(ctx, shown.Name); err != nil {
		return err
	}
	return rt.consent().Give(ctx, profile.Profile{
		Name: shown.Name, Hosts: shown.Hosts, HostPorts: shown.HostPorts, Env: shown.Env, Login: shown.Login,
		Settings: shown.Settings, Renew: shown.Renew,
	})
}

// RevokeProfile withdraws the confirmation of a profile. An agent that is
// running keeps what it has.
func (rt *Runtime) RevokeProfile(ctx context.Context, req api.ProfileRequest) error {
	return rt.consent().Revoke(ctx, req.Name)
}

func (rt *Runtime) consent() profile.Consent {
	return profile.Consent{Store: rt.manager.Store, Tenant: rt.tenant}
}

func (rt *Runtime) profile(ctx context.Context, name string) (profile.Profile, error) {
	config, err := rt.manager.Settings.Current()
	if err != nil {
		return profile.Profile{}, err
	}
	p, known := config.Run.Profile(name)
	if !known {
		names := slices.AppendSeq(profile.Names(), maps.Keys(config.Run))
		slices.Sort(names)
		return p, fault.New(fault.NotFound, "there is no profile %.80q", name).
			WithHint("choose one of %s, or write one under [run.NAME] in config.toml",
				strings.Join(slices.Compact(names), ", "))
	}
	return personal.WithServers(caller.Env(ctx), p), nil
}

// confirmedProfile fails with untrusted until the operator has confirmed it.
func (rt *Runtime) confirmedProfile(ctx context.Context, name string) (profile.Profile, error) {
	p, err := rt.profile(ctx, name)
	if err != nil {
		return p, err
	}
	return p, rt.consent().Require(ctx, p)
}

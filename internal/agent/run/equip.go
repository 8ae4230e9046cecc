package run

import (
	"bytes"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/config/personal"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/network/secret"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/login"
)

// Equip changes spec so that its command gets what an agent's profile names, for
// as long as it runs. Variables and files are the caller's, with placeholders for API
// keys. The function that is returned lists the hosts that have been blocked meanwhile.
//
// Child is nil unless the agent is one. Its mode is emptied if spec gives it another.
func Equip(
	ctx context.Context, ws *live.Workspace, spec *process.Spec, p profile.Profile, child *personal.Child,
) (blocked func() []proxy.Blocked, err error) {
	if err := ws.Network.AllowHostPorts(ctx, p.HostPorts); err != nil {
		return nil, err
	}
	if ws.Record().Empty() { // its usual home is checkpointed, and a login must not be
		spec.Env = append([]string{"HOME=" + ws.HomeDir()}, spec.Env...)
	}
	ctx = withSaved(ctx, p)
	setup, err := setupOf(ctx, ws.Record(), *spec, p)
	if err != nil {
		return nil, err
	}
	keys := keyring{ws: ws, vault: ws.Network.Secrets.Child(), profile: p, setup: setup}
	env, values, err := keys.variables(ctx)
	if err != nil {
		return nil, err
	}
	guards, err := bringSetup(ctx, spec, keys, env, child)
	if err != nil {
		return nil, err
	}
	loan, err := ws.Home.Lend(ctx, p, keys.conceal)
	if err != nil {
		return nil, err
	}
	blocked, err = ws.Widen(ctx, spec,
		live.ExtraAccess{Hosts: p.Hosts, Secrets: keys.vault, BeforeConnect: loan.BeforeConnect})
	if err != nil {
		loan.GiveBack()
		return nil, err
	}
	spec.Env, spec.Secrets = slices.Concat(spec.Env, env), append(spec.Secrets, values...)
	spec.Defer(loan.GiveBack)
	if err := tryGuards(ctx, ws, *spec, guards); err != nil {
		spec.Release()
		return nil, err
	}
	if p.UsesLogin(setup) {
		loan.AwaitStart(ctx)
	}
	return blocked, nil
}

func setupOf(
	ctx context.Context, w record.Workspace, spec process.Spec, p profile.Profile,
) (s profile.Setup, err error) {
	s = profile.Setup{Argv: spec.Argv, Task: w.Variables, Files: map[string][]byte{}}
	for _, name := range p.Env {
		if value, set := caller.From(ctx).Secrets.Lookup(name); set {
			s.Env = append(s.Env, name+"="+value)
		}
	}
	s.Env = append(s.Env, spec.Env...)
	for _, file := range p.KeyFiles() {
		s.Files[file], err = login.ReadUserFile(ctx, file)
		if err != nil {
			return s, err
		}
	}
	for _, file := range p.Layers(spec.Argv) {
		if content := ownLayer(ctx, w, file); content != nil {
			s.Layers = append(s.Layers, content)
		}
	}
	return s, nil
}

// ownLayer returns nil for a file that is a repository's or a workspace's, since neither may choose
// where a key goes. So it does for one that cannot be read, which copying the set-up reports.
func ownLayer(ctx context.Context, w record.Workspace, file string) []byte {
	from := caller.From(ctx)
	if strings.HasPrefix(file, "~/") {
		file = profile.Outside(from.Env, file)
	}
	target, err := filepath.EvalSymlinks(file)
	if err != nil || !from.Local || !filepath.IsAbs(file) {
		return nil
	}
	foreign := []string{string(w.Dir), w.Root}
	for _, repo := range w.Repos {
		if repo.Root != profile.Outside(from.Env, "~/") {
			foreign = append(foreign, repo.Root)
		}
	}
	for _, dir := range foreign {
		if subpath.Within(dir, filepath.Clean(file)) || subpath.Within(dir, target) {
			return nil
		}
	}
	content, _ := login.ReadFile(target)
	return content
}

// keyring binds one agent's keys.
type keyring struct {
	ws      *live.Workspace
	vault   *secret.Vault
	profile profile.Profile
	setup   profile.Setup
}

// variables returns the profile's as the agent gets them, and their values.
func (k keyring) variables(ctx context.Context) (env, values []string, err error) {
	keys := k.profile.Keys(k.setup)
	for _, key := range keys {
		if k.vault != nil && !k.ws.Network.CanSwap(key.Hosts) {
			caller.Note(ctx, "%s is readable inside: its base URL is on localhost, which this sandbox shares", key)
		}
	}
	for _, name := range k.profile.Env {
		value, set := k.setup.Env.Lookup(name)
		// What the workspace has bound already keeps its own limits.
		if !set || slices.Contains(k.ws.Network.Secrets.Placeholders(), value) {
			continue
		}
		var hosts []string
		for _, key := range keys {
			if key.File == "" && key.Name == name && k.ws.Network.CanSwap(key.Hosts) {
				hosts = key.Hosts
			}
		}
		inside, err := k.ws.BindVariable(k.vault, name, value, hosts)
		if err != nil {
			return nil, nil, err
		}
		if offered, _ := caller.From(ctx).Secrets.Lookup(name); offered == value {
			values = append(values, value)
		}
		env = append(env, name+"="+inside)
	}
	return env, values, nil
}

// conceal is a [login.Conceal].
func (k keyring) conceal(file string, content []byte) (inside []byte, placeholders []string, err error) {
	setup := k.setup
	setup.Files = maps.Clone(setup.Files)
	setup.Files[file] = content
	for _, key := range k.profile.Keys(setup) {
		if key.File != file || !k.ws.Network.CanSwap(key.Hosts) {
			continue
		}
		placeholder, err := k.ws.BindVariable(k.vault, key.String(), key.Value, key.Hosts)
		if err != nil {
			return nil, nil, err
		}
		for _, quote := range []string{`"`, `'`} {
			content = bytes.ReplaceAll(content, []byte(quote+key.Value+quote), []byte(quote+placeholder+quote))
		}
		if bytes.Contains(content, []byte(placeholder)) {
			placeholders = append(placeholders, placeholder)
		}
	}
	return content, placeholders, nil
}

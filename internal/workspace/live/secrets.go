package live

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/network/secret"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

const (
	// maxSecretValues bounds what is remembered of secrets that keep changing.
	maxSecretValues = 256
	maxAncestors    = 16
	// storePatience bounds what the proxy waits for the store.
	storePatience = 5 * time.Second
)

// secretValues are those that callers have brought. They are in memory only, so
// that one caller's are redacted from what another sees.
type secretValues struct {
	sync.Mutex
	seen []string
}

// remember adds values, and returns all that there are.
func (ws *Workspace) remember(values ...string) []string {
	s := &ws.secrets
	s.Lock()
	defer s.Unlock()
	for _, value := range values {
		s.seen = append(slices.DeleteFunc(s.seen, func(old string) bool { return old == value }), value)
	}
	s.seen = s.seen[max(0, len(s.seen)-maxSecretValues):]
	return slices.Clone(s.seen)
}

// SecretValues returns the values to redact from all that is kept or shown to a model.
func (ws *Workspace) SecretValues(ctx context.Context) []string {
	brought := caller.From(ctx).Secrets.Values(ws.Record().Secrets)
	return ws.remember(append(brought, ws.Network.Secrets.Values()...)...)
}

// Secrets gets the workspace's secrets ready for a command that is about to start.
// It returns the task's own variables and those that the record names and the caller
// has, each as a placeholder if it is bound to hosts, and [Workspace.SecretValues]. A
// secret that cannot be used is left out, with a note.
func (ws *Workspace) Secrets(ctx context.Context) (env, values []string) {
	ws.Network.FollowCaller(ctx)
	w := ws.Record()
	names := slices.DeleteFunc(slices.Clone(w.Secrets), func(name string) bool {
		return slices.Contains(w.Contract.SetupSecrets, name)
	})
	env = append(ws.Conceal(ctx, w.Variables), ws.bindAll(ctx, ws.Network.Secrets, names)...)
	if err := ws.secureCommands(ctx); err != nil {
		caller.Note(ctx, "the command cannot use secrets or your company's roots: %v", err)
	}
	return env, ws.SecretValues(ctx)
}

func (ws *Workspace) bindAll(ctx context.Context, vault *secret.Vault, names []string) (env []string) {
	for _, name := range names {
		if value, set := caller.From(ctx).Secrets.Lookup(name); set {
			env = ws.appendBound(ctx, env, vault, name, value)
		}
	}
	return env
}

func (ws *Workspace) appendBound(ctx context.Context, env []string, vault *secret.Vault, name, value string) []string {
	inside, err := ws.BindVariable(vault, name, value, nil)
	if err != nil {
		caller.Note(ctx, "%s is left out: %v", name, err)
		return env
	}
	return append(env, name+"="+inside)
}

// BindVariable returns what a secret's variable is to hold inside. That is a placeholder
// from the vault if the operator's settings bind it, or else if it has usual hosts; and
// otherwise the value.
func (ws *Workspace) BindVariable(vault *secret.Vault, name, value string, usualHosts []string) (string, error) {
	bound, written := ws.Config().Secrets[name]
	if !written {
		bound.Hosts = usualHosts
	}
	if len(bound.Hosts) == 0 {
		vault.Drop(name)
		return value, nil
	}
	return vault.Bind(secret.Binding{
		Name: name, Value: value, Hosts: bound.Hosts, Path: bound.Path, ReadOnly: bound.ReadOnly,
		Headers: bound.Headers,
	})
}

// Conceal returns a request's own NAME=value entries with a placeholder for each
// secret that the operator has bound. [Workspace.Secrets] has to follow.
func (ws *Workspace) Conceal(ctx context.Context, env []string) (concealed []string) {
	if len(env) == 0 {
		return nil
	}
	bound, vault := ws.Config().Secrets, ws.Network.Secrets
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if _, isSecret := bound[name]; isSecret && !slices.Contains(vault.Placeholders(), value) {
			concealed = ws.appendBound(ctx, concealed, vault, name, value)
		} else {
			concealed = append(concealed, entry)
		}
	}
	return concealed
}

// giveSetupSecrets gives a set-up step those that the contract keeps for set-up. Their
// placeholders work until the spec is released.
func (ws *Workspace) giveSetupSecrets(ctx context.Context, spec *process.Spec) error {
	w := ws.Record()
	names := slices.DeleteFunc(slices.Clone(w.Contract.SetupSecrets), func(name string) bool {
		return !slices.Contains(w.Secrets, name)
	})
	if len(names) == 0 {
		return nil
	}
	own := ws.Network.Secrets.Child()
	spec.Env = append(spec.Env, ws.bindAll(ctx, own, names)...)
	_, err := ws.Widen(ctx, spec, ExtraAccess{Secrets: own})
	return err
}

// uncacheable returns the values, and the placeholders, which no other workspace could use.
func (ws *Workspace) uncacheable(ctx context.Context) []string {
	return append(ws.SecretValues(ctx), ws.Network.Secrets.Placeholders()...)
}

// ancestors lists the workspaces that this one was forked from, as far as their records remain.
func (ws *Workspace) ancestors() (ids []string) {
	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	for w := ws.Record(); w.Parent != "" && len(ids) < maxAncestors; {
		ids = append(ids, w.Parent)
		stored, err := ws.Lease.Store().Get(ctx, store.Key{Tenant: w.Tenant, ID: w.Parent})
		if err == nil {
			w, err = record.Decode(stored)
		}
		if err != nil {
			break
		}
	}
	return ids
}

// logTraffic stores an event of the proxy's. The sandbox chooses the host, and could
// put a secret that it can read into its name.
func (ws *Workspace) logTraffic(event api.Event) {
	ctx, cancel := context.WithTimeout(context.Background(), storePatience)
	defer cancel()
	values := ws.remember()
	for i, value := range values {
		values[i] = strings.ToLower(value)
	}
	event.Attrs["host"] = process.Redact(event.Attrs["host"], values)
	if err := ws.Lease.Log(ctx, event); err != nil {
		ws.opts.Logger.Warn("could not log a connection", "workspace", ws.Record().ID, "error", err)
	}
}

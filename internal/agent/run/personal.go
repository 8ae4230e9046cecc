package run

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/personal"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/network/certs"
	"github.com/berth/berth/internal/network/secret"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
)

const (
	// trialPatience is how long a guard may take. One that is still running then has started well.
	trialPatience = 5 * time.Second
	// maxRead bounds a file of settings that comes from the sandbox.
	maxRead = 16 << 20
)

// withSaved has the caller offer what the agent would have found saved on the host.
func withSaved(ctx context.Context, p profile.Profile) context.Context {
	from := caller.From(ctx)
	from.Secrets = from.Secrets.Or(personal.SavedVariables(ctx, p))
	return caller.With(ctx, from)
}

// bringSetup puts the user's own set-up into the sandbox's home, and changes spec to use it.
// Variables are the profile's, as the agent gets them. The guards have yet to be tried.
func bringSetup(
	ctx context.Context, spec *process.Spec, keys keyring, variables []string, child *personal.Child,
) ([]personal.Guard, error) {
	ws, w := keys.ws, keys.ws.Record()
	level := ws.Instance.Level
	req := personal.Request{
		Profile: keys.profile, Caller: caller.From(ctx), Argv: spec.Argv, Variables: slices.Concat(spec.Env, variables),
		Sandbox: &inside{ctx: ctx, keyring: keys, has: map[string]bool{}},
		Home:    ws.HomeDir(), Root: w.RootInside(), Dir: cmp.Or(spec.Dir, w.RootInside()),
		HostTools: ws.HasHostTools(),
		// Only namespaces nest, and not around a command whose writes are narrowed.
		Confined: level != sandbox.None,
		Nests:    level == sandbox.None || level == sandbox.Namespaces && spec.Confine == nil,
		Child:    child,
	}
	req.NetworkVariables = slices.Clone(certs.FileVariables)
	for _, entry := range ws.Network.Proxy.Env {
		name, _, _ := strings.Cut(entry, "=")
		req.NetworkVariables = append(req.NetworkVariables, name)
	}
	for _, repo := range w.Repos {
		req.Trees = append(req.Trees, personal.Tree{Path: repo.Path, Checkout: repo.Root})
	}
	for _, key := range keys.profile.Keys(keys.setup) {
		if key.File != "" {
			req.Keys = append(req.Keys, key.Value)
		}
	}
	plan, err := personal.Prepare(ctx, req)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	if err := copyFiles(ctx, ws, keys, plan.Files); err != nil {
		return nil, err
	}
	for _, note := range plan.Notes {
		caller.Note(ctx, "%s", note)
	}
	if spec.Shown == nil {
		spec.Shown = spec.Argv
	}
	spec.Argv, spec.Env = plan.Argv, slices.Concat(plan.Env, spec.Env)
	if plan.ReadOnly && spec.Confine == nil {
		spec.Confine = &wire.Confinement{}
	}
	if plan.ReplacesMode {
		child.Mode = ""
	}
	return plan.Guards, nil
}

// tryGuards runs each guard once, as the agent would.
func tryGuards(ctx context.Context, ws *live.Workspace, spec process.Spec, guards []personal.Guard) error {
	var trials errgroup.Group
	trials.SetLimit(8)
	for _, g := range guards {
		trials.Go(func() error {
			trial, cancel := context.WithTimeout(ctx, trialPatience)
			defer cancel()
			const shell = `if command -v bash >/dev/null; then exec bash -c "$0"; else eval "$0"; fi`
			code, output, err := ws.Probe(trial, wire.StartRequest{
				Argv: []string{"sh", "-c", shell, g.Command}, Dir: spec.Dir, Env: slices.Concat(spec.Env, g.Env),
				Confine: spec.Confine, Hide: spec.Hide,
			}, g.Input)
			switch {
			case trial.Err() != nil:
				return ctx.Err()
			case err != nil:
				return err
			}
			return g.Judge(code, process.Redact(output, spec.Secrets))
		})
	}
	return trials.Wait()
}

// inside is a [personal.Sandbox] for one start of an agent.
type inside struct {
	keyring
	ctx context.Context
	has map[string]bool
}

func (in *inside) Has(program string) bool {
	found, asked := in.has[program]
	if !asked {
		// At some levels stat succeeds for a file that cannot be opened.
		const look = `case $0 in */*) : <"$0" ;; *) command -v "$0" ;; esac`
		code, _, err := in.ws.Probe(in.ctx, wire.StartRequest{Argv: []string{"sh", "-c", look, program}}, "")
		found = err == nil && code == 0
		in.has[program] = found
	}
	return found
}

func (in *inside) Read(path string) []byte {
	for _, root := range []string{in.ws.HomeDir(), in.ws.Record().RootInside()} {
		if name, ok := strings.CutPrefix(path, root+"/"); ok {
			return readFile(in.ctx, in.ws.Guest.Files(root), name)
		}
	}
	return nil
}

// readFile returns nil for a file that cannot be read.
func readFile(ctx context.Context, files wire.Files, name string) []byte {
	_, file, err := files.Open(ctx, name, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	content := bytes.NewBuffer([]byte{})
	if _, err := content.ReadFrom(io.LimitReader(file, maxRead)); err != nil {
		return nil
	}
	return content.Bytes()
}

func (in *inside) Reaches(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	port, err := strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	return err == nil && (in.ws.Instance.Level == sandbox.None ||
		in.ws.Network.Allows(u.Hostname(), port, in.profile.Hosts))
}

func (in *inside) Variable(name, value string) (string, bool) {
	setup := in.setup
	setup.Env = append(slices.Clone(setup.Env), name+"="+value)
	var hosts []string
	for _, key := range in.profile.Keys(setup) {
		if key.File == "" && key.Name == name && in.ws.Network.CanSwap(key.Hosts) {
			hosts = key.Hosts
		}
	}
	// Without hosts it is readable inside, which only the profile can allow.
	if len(in.ws.Config().Secrets[name].Hosts) == 0 && !slices.Contains(in.profile.Env, name) && in.vault != nil {
		return "", false
	}
	placeholder, err := in.ws.BindVariable(in.vault, name, value, hosts)
	return placeholder, err == nil
}

func (in *inside) Header(address, header, value string) (string, bool) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || strings.Contains(u.Host, "*") {
		return "", false
	}
	b := secret.Binding{
		Name: header + " for " + u.Host + u.Path, Value: value, Hosts: []string{u.Scheme + "://" + u.Host},
		Headers: []string{header},
	}
	// A server of the older transport takes its messages at another path.
	if !strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse") {
		b.Path = u.Path
	}
	if in.vault != nil && !in.ws.Network.CanSwap(b.Hosts) {
		return "", false
	}
	placeholder, err := in.vault.Bind(b)
	return placeholder, err == nil
}

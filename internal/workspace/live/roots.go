package live

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/network"
	"github.com/berth/berth/internal/network/certs"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

// rootsDir is in the sandbox's temporary directory, which no checkpoint holds. Its
// dot keeps it from "rm -r /tmp/*".
const rootsDir = ".berth-roots"

// rootFiles is the bundle of roots that commands are given once there is a reason to.
type rootFiles struct {
	// operators are those of network.ca_files when the sandbox started.
	operators certs.Roots

	mu    sync.Mutex
	files map[string][]byte
	// proxy is the one that takes the workspace's placeholders, once it runs.
	proxy *network.Proxy
}

func readCAFiles(env caller.Environ, paths []string) (all certs.Roots, err error) {
	for _, path := range paths {
		roots, err := certs.ReadFile(config.ExpandHome(env, path))
		if err != nil {
			return nil, fault.New(fault.Invalid, "a file of network.ca_files cannot be used: %w", err).
				WithHint("correct it, or remove it from config.toml")
		}
		all = append(all, roots...)
	}
	return all, nil
}

// usersRoots are the operator's, and those that the creator's own programs trusted.
func (ws *Workspace) usersRoots() certs.Roots {
	env, all := caller.Environ(ws.Record().Env), slices.Clone(ws.roots.operators)
	var paths []string
	for _, name := range certs.FileVariables {
		paths = append(paths, env.Get(name))
	}
	for _, dir := range filepath.SplitList(env.Get("SSL_CERT_DIR")) {
		hashed, _ := filepath.Glob(filepath.Join(dir, "*.[0-9]"))
		paths = append(paths, hashed...)
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		if filepath.IsAbs(path) {
			roots, _ := certs.ReadFile(path) // those programs could not use it either
			all = append(all, roots...)
		}
	}
	return all
}

// secureCommands has the commands that start from now on trust the added roots, and use
// the proxy that takes placeholders. Those that run already keep one that ends no TLS,
// since they would not trust it. With no secret and no added root, it does nothing.
func (ws *Workspace) secureCommands(ctx context.Context) error {
	vault, r := ws.Network.Secrets, &ws.roots
	if vault.Empty() && len(r.operators) == 0 {
		return nil
	}
	env, err := ws.installRoots(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.proxy == nil && !vault.Empty() {
		p, err := ws.Network.StartProxy(ctx, ws.Guest, nil, vault, nil)
		if err != nil {
			return err
		}
		r.proxy = p
	}
	if r.proxy != nil {
		env = slices.Concat(env, r.proxy.Env, managers.Proxied(slices.Concat(ws.env, r.proxy.Env)))
	}
	ws.Processes.AddEnv(env)
	return nil
}

// installRoots puts the bundle into the sandbox unless it is there, and returns the
// variables that name it.
func (ws *Workspace) installRoots(ctx context.Context) (env []string, err error) {
	r, temp := &ws.roots, ws.Guest.Files(ws.spec.Temp)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.files == nil || !intact(ctx, temp, r.files) {
		files, err := ws.bundle(ctx)
		if err != nil {
			return nil, err
		}
		for name, content := range files {
			_, err := temp.Write(ctx, filepath.Join(rootsDir, name), 0o644, bytes.NewReader(content))
			if err != nil {
				return nil, fmt.Errorf("putting the roots to trust into the sandbox: %w", err)
			}
		}
		r.files = files
	}
	return certs.Environment(filepath.Join(ws.spec.Temp, rootsDir), ws.env), nil
}

func intact(ctx context.Context, temp wire.Files, files map[string][]byte) bool {
	var paths []string
	for name := range files {
		paths = append(paths, filepath.Join(rootsDir, name))
	}
	found, err := temp.Lstat(ctx, paths...)
	return err == nil && !slices.ContainsFunc(found, func(f wire.FileInfo) bool { return !f.Exists })
}

// bundle holds what the sandbox trusted anyway, since its variables replace that.
func (ws *Workspace) bundle(ctx context.Context) (map[string][]byte, error) {
	authority, err := ws.Network.Authority()
	if err != nil {
		return nil, err
	}
	system := certs.System()
	if ws.opts.Provider.Capabilities().Images {
		for _, path := range certs.SystemFiles {
			system = append(system, ws.rootsInside(ctx, path)...)
		}
	}
	added := append(certs.Roots{authority.Root.Raw}, ws.usersRoots()...)
	var named []string
	for _, name := range certs.FileVariables {
		if path := caller.Environ(ws.env).Get(name); filepath.IsAbs(path) && !slices.Contains(named, path) {
			named, added = append(named, path), append(added, ws.rootsInside(ctx, path)...)
		}
	}
	return certs.Bundle(system, added), nil
}

// rootsInside returns none for a file that cannot be read. A contract may have named it,
// and without mounts of its own the guest sees more than commands may.
func (ws *Workspace) rootsInside(ctx context.Context, path string) certs.Roots {
	top := "/"
	if slices.Contains(ws.Instance.Lacks, provider.OwnMounts) {
		top = ws.spec.Root
	}
	name, err := filepath.Rel(top, path)
	if err != nil || !filepath.IsLocal(name) {
		return nil
	}
	_, file, err := ws.Guest.Files(top).Open(ctx, name, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, certs.MaxFile))
	return certs.Parse(text)
}

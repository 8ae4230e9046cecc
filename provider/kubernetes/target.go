package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/caller"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/provider"
)

// pinFile names a workspace's cluster. It is written before anything is made
// there, so that switching kubectl's context never moves or strands a workspace.
func pinFile(at provider.Place) string { return filepath.Join(at.Dir, "provider", "kubernetes.json") }

func (p *Provider) configured() kube.Target {
	return kube.Target{Kubeconfig: p.options.Kubeconfig, Context: p.options.Context, Namespace: p.options.Namespace}
}

func (p *Provider) client(t kube.Target) *kube.Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients[t] == nil {
		p.clients[t] = &kube.Client{Target: t}
	}
	return p.clients[t]
}

func (p *Provider) pinned(at provider.Place) (*kube.Client, error) {
	data, err := os.ReadFile(pinFile(at))
	if err != nil {
		return nil, err
	}
	var t kube.Target
	if err := json.Unmarshal(data, &t); err != nil {
		return nil, fault.New(fault.Damaged, "%s cannot be read: %w", pinFile(at), err).WithHint("delete it, to use the configured cluster")
	}
	return p.client(t), nil
}

// pin returns a workspace's place, and chooses its cluster the first time.
func (p *Provider) pin(ctx context.Context, at provider.Place) (place, error) {
	if client, err := p.pinned(at); !errors.Is(err, fs.ErrNotExist) {
		return newPlace(client, at), err
	}
	t, err := p.configured().Resolve(caller.Env(ctx))
	if err != nil {
		return place{}, err
	}
	// A cluster that cannot be used is not pinned, or the workspace could not
	// even be given up.
	probe := &kube.Client{Target: t}
	if _, err := policies().Get(ctx, probe, newPlace(probe, at).name); err != nil && !kube.Is(err, http.StatusNotFound) {
		return place{}, err
	}
	data, err := json.Marshal(t)
	file := pinFile(at)
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file+".new", data, 0o600)); err == nil {
		err = os.Rename(file+".new", file)
	}
	return newPlace(p.client(t), at), err
}

func unpin(at provider.Place) error {
	if at.Dir == "" {
		return nil
	}
	return os.RemoveAll(filepath.Dir(pinFile(at)))
}

// whereabouts returns where a place may be.
func (p *Provider) whereabouts(ctx context.Context, at provider.Place) ([]*kube.Client, error) {
	if _, err := os.Stat(at.Dir); err != nil {
		return p.known(ctx)
	}
	client, err := p.pinned(at)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return []*kube.Client{client}, err
}

func (p *Provider) known(ctx context.Context) ([]*kube.Client, error) {
	if t := p.configured(); t != (kube.Target{}) {
		t, err := t.Resolve(caller.Env(ctx))
		if err != nil {
			return nil, err
		}
		p.client(t)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.clients)), nil
}

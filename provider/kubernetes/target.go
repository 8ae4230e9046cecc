package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/container"
	"github.com/berth/berth/provider/internal/hostfs"
	"github.com/berth/berth/provider/kubernetes/internal/kube"
)

const probeWait = 10 * time.Second

// targetFile names a workspace's cluster. It is written before anything is made
// there, so that switching kubectl's context never moves or strands a workspace.
func targetFile(at provider.Place) string {
	return filepath.Join(hostfs.StateDir(at), "kubernetes.json")
}

func (p *Provider) configured() kube.Target {
	return kube.Target{Kubeconfig: p.options.Kubeconfig, Context: p.options.Context, Namespace: p.options.Namespace}
}

// newClient lasts for one operation, so that no caller acts with another's login.
func newClient(ctx context.Context, t kube.Target) *kube.Client {
	return &kube.Client{Target: t, Env: caller.Env(ctx)}
}

func (p *Provider) markUsed(t kube.Target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used[t] = true
}

func (p *Provider) recordedClient(ctx context.Context, at provider.Place) (*kube.Client, error) {
	data, err := os.ReadFile(targetFile(at))
	if err != nil {
		return nil, err
	}
	var t kube.Target
	if err := json.Unmarshal(data, &t); err != nil {
		return nil, fault.New(fault.Damaged, "%s cannot be read: %w", targetFile(at), err).
			WithHint("delete it, to use the configured cluster")
	}
	p.markUsed(t)
	return newClient(ctx, t), nil
}

// open returns a workspace in its cluster, which it chooses the first time.
func (p *Provider) open(ctx context.Context, at provider.Place) (workspace, error) {
	client, err := p.recordedClient(ctx, at)
	if !errors.Is(err, fs.ErrNotExist) {
		return newWorkspace(client, at), err
	}
	t, err := p.configured().Resolve(caller.Env(ctx))
	if err != nil {
		return workspace{}, err
	}
	// A cluster that cannot be used is not recorded, or the workspace could not
	// even be removed.
	client = newClient(ctx, t)
	if err := probe(ctx, client); err != nil {
		return workspace{}, err
	}
	p.markUsed(t)
	if p.options.Dir != "" {
		err = container.Engines[kube.Target](p.options.Dir).Add(fmt.Sprintf("%#v", t), t)
	}
	return newWorkspace(client, at), cmp.Or(err, container.WriteJSON(targetFile(at), t))
}

func probe(ctx context.Context, client *kube.Client) error {
	_, err := policies().Get(ctx, client, "berth")
	return kube.Ignore(err, http.StatusNotFound)
}

// clientsFor returns a client for each cluster that a workspace may be in.
func (p *Provider) clientsFor(ctx context.Context, at provider.Place) ([]*kube.Client, error) {
	if _, err := os.Stat(at.Dir); err != nil {
		return p.known(ctx)
	}
	client, err := p.recordedClient(ctx, at)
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
		p.markUsed(t)
	}
	clients := map[kube.Target]*kube.Client{}
	p.mu.Lock()
	for t := range p.used {
		clients[t] = newClient(ctx, t)
	}
	p.mu.Unlock()
	remembered, _ := container.Engines[kube.Target](p.options.Dir).List() // those that can be read
	for _, t := range remembered {
		// A cluster of long ago may be gone for good.
		limited, cancel := context.WithTimeout(ctx, probeWait)
		if client := newClient(ctx, t); clients[t] == nil && probe(limited, client) == nil {
			clients[t] = client
		}
		cancel()
	}
	return slices.Collect(maps.Values(clients)), nil
}

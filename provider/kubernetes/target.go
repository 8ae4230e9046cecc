package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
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
	"github.com/berth/berth/internal/caller"
	"github.com/berth/berth/internal/kube"
	"github.com/berth/berth/provider"
)

const probeWait = 10 * time.Second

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
	t, err := readTarget(pinFile(at))
	if err != nil {
		return nil, err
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
	if err := probe(ctx, t); err != nil {
		return place{}, err
	}
	if p.options.Dir != "" {
		err = writeTarget(filepath.Join(p.options.Dir, fmt.Sprintf("%.8x.json", sha256.Sum256(fmt.Appendf(nil, "%#v", t)))), t)
	}
	return newPlace(p.client(t), at), cmp.Or(err, writeTarget(pinFile(at), t))
}

func probe(ctx context.Context, t kube.Target) error {
	if _, err := policies().Get(ctx, &kube.Client{Target: t}, "berth"); !kube.Is(err, http.StatusNotFound) {
		return err
	}
	return nil
}

func writeTarget(file string, t kube.Target) error {
	data, err := json.Marshal(t)
	draft := file + "." + rand.Text()
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(draft, data, 0o600)); err != nil {
		return err
	}
	return os.Rename(draft, file)
}

func readTarget(file string) (t kube.Target, _ error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return t, err
	}
	if err := json.Unmarshal(data, &t); err != nil {
		return t, fault.New(fault.Damaged, "%s cannot be read: %w", file, err).WithHint("delete it, to use the configured cluster")
	}
	return t, nil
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
	clients := maps.Clone(p.clients)
	p.mu.Unlock()
	for _, t := range p.remembered() {
		// A cluster of long ago may be gone for good.
		limited, cancel := context.WithTimeout(ctx, probeWait)
		if clients[t] == nil && probe(limited, t) == nil {
			clients[t] = &kube.Client{Target: t}
		}
		cancel()
	}
	return slices.Collect(maps.Values(clients)), nil
}

// remembered are the targets in [Options.Dir] that can be read.
func (p *Provider) remembered() (targets []kube.Target) {
	entries, _ := os.ReadDir(p.options.Dir)
	for _, entry := range entries {
		if t, err := readTarget(filepath.Join(p.options.Dir, entry.Name())); err == nil {
			targets = append(targets, t)
		}
	}
	return targets
}

// Package docker runs each workspace in a container of a Docker engine.
//
// The container works on the host's own files, as the user, with no
// capabilities and no network but a loopback of its own, which the workspace's
// sidecars share. So the engine must see this machine's files at the same
// paths, as a local one and Docker Desktop do.
//
// Its first process is berth's guest, which the provider brings along, so any
// Linux image with sh will do. On Linux the guest is a copy of the running
// program; elsewhere see [Options.Guest].
package docker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/provider"
	shared "github.com/berth/berth/provider/internal/container"
	"github.com/berth/berth/provider/internal/hostfs"
)

const kind = "docker"

// Options configure the provider. The zero value is usable.
type Options struct {
	// Host is the engine's address. By default it is found as the docker command
	// does: by DOCKER_HOST, or else the current context.
	Host string
	// Image serves a spec that names none.
	Image string
	// Guest is a static build of cmd/berth-guest, in whose path ARCH stands for
	// the engine's architecture. By default it is the running program if that
	// fits, or else berth-guest-linux-ARCH beside it.
	Guest string
	// ServiceCapabilities are given to sidecars, which otherwise have none.
	ServiceCapabilities []string
	// Dir keeps a copy of the guest, and the addresses of the engines that have
	// been used. By default it is berth/docker in the user's cache directory.
	Dir string
}

// Provider is the provider named "docker", and a [provider.Lister].
type Provider struct{ options Options }

// New returns a provider. It does not connect.
func New(options Options) *Provider { return &Provider{options} }

// Kind implements [provider.Provider].
func (*Provider) Kind() string { return kind }

// Capabilities implements [provider.Provider].
func (*Provider) Capabilities() provider.Capabilities {
	return provider.Capabilities{SharedFiles: true, Images: true, MountsRoot: true}
}

func (p *Provider) dir() (cacheDir, error) {
	if p.options.Dir != "" {
		return cacheDir(p.options.Dir), nil
	}
	cache, err := os.UserCacheDir()
	return cacheDir(filepath.Join(cache, "berth", kind)), err
}

// Provision implements [provider.Provider]. It starts the workspace's containers
// again as they were, unless they no longer match the spec.
func (p *Provider) Provision(ctx context.Context, spec provider.Spec) (_ provider.Instance, err error) {
	spec, err = shared.Accept(kind, spec, p.options.Image)
	if err := errors.Join(ctx.Err(), err); err != nil {
		return provider.Instance{}, err
	}
	dir, err := p.dir()
	if err != nil {
		return provider.Instance{}, err
	}
	stored, err := lockState(ctx, spec.Place)
	if err != nil {
		return provider.Instance{}, err
	}
	defer stored.unlock()
	e, err := p.engineFor(ctx, stored)
	if err != nil {
		return provider.Instance{}, err
	}
	defer e.Close()
	stored.Engine, stored.Fence = e.address, spec.Fence
	err = errors.Join(dir.engines().Add(e.address.Host, e.address), shared.WriteJSON(stored.file(), stored))
	if err != nil {
		return provider.Instance{}, err
	}
	l := &launch{engine: e, options: p.options, spec: spec, cache: dir}
	instance, err := l.run(ctx)
	if err != nil {
		return provider.Instance{}, errors.Join(err, e.stop(context.WithoutCancel(ctx), spec.Place))
	}
	return instance, nil
}

// engineFor keeps a workspace on the engine that has its containers, whatever
// this caller's environment says, for as long as that engine answers.
func (p *Provider) engineFor(ctx context.Context, stored *state) (*engine, error) {
	wanted, err := locate(p.options.Host, caller.Env(ctx))
	if stored.Engine.Host == "" {
		if err != nil {
			return nil, err
		}
		return connect(ctx, wanted)
	}
	e, gone := connect(ctx, stored.Engine)
	if gone == nil || err != nil || wanted.Host == stored.Engine.Host || wanted.Host == defaultHost {
		return e, gone
	}
	e, err = connect(ctx, wanted)
	if err != nil {
		return nil, gone
	}
	caller.Note(ctx, "the Docker engine at %s does not answer, so the workspace moves to %s; "+
		"its services start without their data", stored.Engine.Host, wanted.Host)
	return e, nil
}

// Teardown implements [provider.Provider]. Hibernating stops the containers;
// destroying removes them and their volumes, and leaves the images.
func (p *Provider) Teardown(ctx context.Context, at provider.Place, mode provider.Mode) error {
	if err := mode.Validate(); err != nil || mode == provider.Keep {
		return err
	}
	tearDown := func(e *engine) error {
		if mode == provider.Destroy {
			return e.remove(ctx, at)
		}
		return e.stop(ctx, at)
	}
	if _, err := os.Stat(at.Dir); err != nil { // an orphan, whose engine is not on record
		return p.eachEngine(ctx, tearDown)
	}
	if _, err := os.Stat(hostfs.StateDir(at)); os.IsNotExist(err) {
		return nil
	}
	stored, err := lockState(ctx, at)
	if err != nil {
		return err
	}
	defer stored.unlock()
	if stored.Engine.Host != "" {
		e, err := connect(ctx, stored.Engine)
		if err != nil {
			return err
		}
		defer e.Close()
		if err := tearDown(e); err != nil {
			return err
		}
	}
	if mode == provider.Destroy {
		return os.RemoveAll(stored.dir)
	}
	return nil
}

// List implements [provider.Lister]. It asks the engines that have been used and
// are running, and so none on a machine where Docker has never been asked for.
func (p *Provider) List(ctx context.Context, installation string) (places []provider.Place, err error) {
	err = p.eachEngine(ctx, func(e *engine) error {
		found, err := e.places(ctx, installation)
		for _, at := range found {
			if !slices.Contains(places, at) {
				places = append(places, at)
			}
		}
		return err
	})
	return places, err
}

func (p *Provider) eachEngine(ctx context.Context, visit func(*engine) error) error {
	dir, err := p.dir()
	if err != nil {
		return err
	}
	addresses, err := dir.engines().List()
	errs := []error{err}
	for _, address := range addresses {
		if e, err := connect(ctx, address); err == nil {
			errs = append(errs, visit(e), e.Close())
		}
	}
	return errors.Join(append(errs, ctx.Err())...)
}

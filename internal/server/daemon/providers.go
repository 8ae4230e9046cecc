package daemon

import (
	"context"
	"reflect"
	"sync"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/docker"
)

// providers are offered beside the local one. They are wired here so that a
// program which embeds the library links no engine's client unless it asks to.
// None of them may reach for its engine before a workspace needs it.
func (s Storage) providers() []provider.Provider {
	return []provider.Provider{
		configure(s.settings, func(c config.Config) docker.Options {
			return docker.Options{
				Host: c.Docker.Host, ServiceCapabilities: c.Docker.ServiceCapabilities,
				Image: c.Container.Image, Guest: c.Container.Guest, Dir: s.state.Join("docker"),
			}
		}, func(o docker.Options) engine { return docker.New(o) }),
		s.kubernetes(),
	}
}

// engine is a provider whose sandboxes outlive a process.
type engine interface {
	provider.Provider
	provider.Lister
}

// configured is a provider that follows config.toml: it is built again when its
// options change, so that an edit needs no restart.
type configured[Options any] struct {
	settings *config.Watcher
	options  func(config.Config) Options
	build    func(Options) engine

	mu    sync.Mutex
	last  Options
	built engine
}

func configure[Options any](
	settings *config.Watcher, options func(config.Config) Options, build func(Options) engine,
) provider.Provider {
	c := &configured[Options]{settings: settings, options: options, build: build, last: options(config.Default())}
	c.built = build(c.last)
	return c
}

// current keeps the last options while the file cannot be read. No sandbox
// starts in that state, but one can be stopped.
func (c *configured[Options]) current() engine {
	c.mu.Lock()
	defer c.mu.Unlock()
	if settings, err := c.settings.Current(); err == nil {
		if options := c.options(settings); !reflect.DeepEqual(options, c.last) {
			c.last, c.built = options, c.build(options)
		}
	}
	return c.built
}

// known answers what does not depend on the options, without reading the file.
func (c *configured[Options]) known() engine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.built
}

func (c *configured[Options]) Kind() string { return c.known().Kind() }

func (c *configured[Options]) Capabilities() provider.Capabilities { return c.known().Capabilities() }

func (c *configured[Options]) Provision(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	return c.current().Provision(ctx, spec)
}

func (c *configured[Options]) Teardown(ctx context.Context, at provider.Place, mode provider.Mode) error {
	return c.current().Teardown(ctx, at, mode)
}

func (c *configured[Options]) List(ctx context.Context, installation string) ([]provider.Place, error) {
	return c.current().List(ctx, installation)
}

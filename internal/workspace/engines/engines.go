// Package engines makes the Docker and Kubernetes providers from config.toml.
package engines

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/docker"
	"github.com/berth/berth/provider/kubernetes"
)

// Providers returns both. Neither reaches for its engine before a workspace needs it.
func Providers(settings *config.Watcher, state statedir.Dir) []provider.Provider {
	s := site{state}
	return []provider.Provider{
		configure(settings, s.dockerOptions, func(o docker.Options) engine { return docker.New(o) }),
		configure(settings, s.kubernetesOptions, func(o kubernetes.Options) engine { return kubernetes.New(o) }),
	}
}

// site is where the providers keep their state.
type site struct{ state statedir.Dir }

func (s site) dockerOptions(c config.Config) docker.Options {
	return docker.Options{
		Host: c.Docker.Host, ServiceCapabilities: c.Docker.ServiceCapabilities,
		Image: c.Container.Image, Guest: c.Container.Guest, Dir: s.state.Join("docker"),
	}
}

func (s site) kubernetesOptions(c config.Config) kubernetes.Options {
	k := c.Kubernetes
	return kubernetes.Options{
		Kubeconfig: k.Kubeconfig, Context: k.Context, Namespace: k.Namespace,
		Image: c.Container.Image, Guest: c.Container.Guest, Architecture: k.Architecture,
		RuntimeClass: k.RuntimeClass, NodeSelector: k.NodeSelector, PullSecrets: k.PullSecrets,
		ServiceCapabilities: k.ServiceCapabilities, PolicyEnforced: k.PolicyEnforced,
		VolumeBytes: int64(k.Volume), StorageClass: k.StorageClass, Dir: s.state.Join("kubernetes"),
		ScheduleWait: time.Duration(k.ScheduleWait), StartWait: time.Duration(k.StartWait),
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

// latest does not read the file, so that the capabilities which are asked for
// after Provision are those of the sandbox that it made.
func (c *configured[Options]) latest() engine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.built
}

func (c *configured[Options]) Kind() string { return c.latest().Kind() }

func (c *configured[Options]) Capabilities() provider.Capabilities { return c.latest().Capabilities() }

func (c *configured[Options]) Provision(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	return c.current().Provision(ctx, spec)
}

func (c *configured[Options]) Teardown(ctx context.Context, at provider.Place, mode provider.Mode) error {
	return c.current().Teardown(ctx, at, mode)
}

func (c *configured[Options]) List(ctx context.Context, installation string) ([]provider.Place, error) {
	return c.current().List(ctx, installation)
}

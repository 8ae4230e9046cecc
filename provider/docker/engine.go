package docker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/provider"
	shared "github.com/berth/berth/provider/internal/container"
)

const (
	// serviceLabel names a sidecar, and is empty on the guest's container.
	serviceLabel = "berth.service"
	// configLabel is a hash of what a container was made from.
	configLabel = "berth.design"

	answerTime = 20 * time.Second
	// stopSeconds is how long a sidecar has to put its data in order.
	stopSeconds = 10
)

// engine is a connection to a Docker engine.
type engine struct {
	*client.Client
	address address
}

// connect returns once the engine has answered and agreed on an API version.
func connect(ctx context.Context, at address) (*engine, error) {
	if !strings.HasPrefix(at.Host, "unix://") && !strings.HasPrefix(at.Host, "tcp://") {
		return nil, fault.New(fault.SandboxUnavailable, "berth cannot use the Docker engine at %s", at.Host).
			WithHint("name a unix:// or tcp:// engine that sees this machine's files; " +
				"for another machine, run berth serve there")
	}
	options := []client.Opt{client.WithHost(at.Host)}
	if at.Certificates != "" {
		file := func(name string) string {
			if path := filepath.Join(at.Certificates, name); exists(path) {
				return path
			}
			return ""
		}
		options = append(options, client.WithTLSClientConfig(file("ca.pem"), file("cert.pem"), file("key.pem")))
	}
	c, err := client.New(options...)
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		_, err = c.Ping(limited, client.PingOptions{NegotiateAPIVersion: true})
		if err == nil {
			return &engine{c, at}, nil
		}
		_ = c.Close()
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, fault.New(fault.SandboxUnavailable, "the Docker engine at %s cannot be used: %w", at.Host, err).
		WithHint("start it and check that docker version works for you, " +
			"or name another with DOCKER_HOST or docker context use")
}

func withLabels(labels map[string]string) client.Filters {
	filters := client.Filters{}
	for name, value := range labels {
		filters.Add("label", name+"="+value)
	}
	return filters
}

func (e *engine) containers(ctx context.Context, at provider.Place) ([]container.Summary, error) {
	list, err := e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: withLabels(shared.Labels(at))})
	return list.Items, err
}

// places returns the workspace of each container and volume of an installation.
func (e *engine) places(ctx context.Context, installation string) (places []provider.Place, err error) {
	filters := withLabels(map[string]string{shared.InstallationLabel: installation})
	containers, err := e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	if err != nil {
		return nil, err
	}
	for _, c := range containers.Items {
		places = append(places, shared.PlaceOf(c.Labels))
	}
	volumes, err := e.VolumeList(ctx, client.VolumeListOptions{Filters: filters})
	for _, v := range volumes.Items {
		places = append(places, shared.PlaceOf(v.Labels))
	}
	return places, err
}

// stop returns once no process of the workspace is left.
func (e *engine) stop(ctx context.Context, at provider.Place) error {
	return e.each(ctx, at, "stop", func(c container.Summary) error {
		if c.State == container.StateExited || c.State == container.StateCreated {
			return nil
		}
		// The owner has dealt with the guest's processes, and the guest outlives SIGTERM.
		seconds := 0
		if c.Labels[serviceLabel] != "" {
			seconds = stopSeconds
		}
		_, err := e.ContainerStop(ctx, c.ID, client.ContainerStopOptions{Timeout: &seconds})
		return err
	})
}

func (e *engine) remove(ctx context.Context, at provider.Place) error {
	err := e.each(ctx, at, "remove", func(c container.Summary) error { return e.removeContainer(ctx, c.ID) })
	if err != nil {
		return err
	}
	volumes, err := e.VolumeList(ctx, client.VolumeListOptions{Filters: withLabels(shared.Labels(at))})
	errs := []error{err}
	for _, v := range volumes.Items {
		_, err := e.VolumeRemove(ctx, v.Name, client.VolumeRemoveOptions{Force: true})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// removeContainer takes its anonymous volumes with it.
func (e *engine) removeContainer(ctx context.Context, id string) error {
	for {
		_, err := e.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		if errdefs.IsNotFound(err) {
			return nil
		} else if !errdefs.IsConflict(err) {
			return err
		}
		// The engine is still carrying out the request of a berth that was killed.
		select {
		case <-ctx.Done():
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// each acts on all of a workspace's containers at once.
func (e *engine) each(ctx context.Context, at provider.Place, verb string, act func(container.Summary) error) error {
	containers, err := e.containers(ctx, at)
	if err != nil {
		return err
	}
	errs := make([]error, len(containers))
	var acting sync.WaitGroup
	for i, c := range containers {
		acting.Go(func() {
			if err := act(c); err != nil && !errdefs.IsNotFound(err) {
				errs[i] = fmt.Errorf("could not %s the container %.12s: %w", verb, c.ID, err)
			}
		})
	}
	acting.Wait()
	return errors.Join(errs...)
}

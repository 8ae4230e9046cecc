package docker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/provider"
	shared "github.com/berth/berth/provider/internal/container"
)

// startSidecars starts them on the network of the guest's container.
func (l *launch) startSidecars(ctx context.Context, guest string) error {
	errs := make([]error, len(l.spec.Sidecars))
	var starting sync.WaitGroup
	for i, s := range l.spec.Sidecars {
		starting.Go(func() {
			if err := l.startSidecar(ctx, guest, s); err != nil {
				errs[i] = fmt.Errorf("the service %s: %w", s.Name, err)
			}
		})
	}
	starting.Wait()
	return errors.Join(errs...)
}

func (l *launch) startSidecar(ctx context.Context, guest string, s provider.Sidecar) error {
	image, err := l.image(ctx, s.Image)
	if err != nil {
		return err
	}
	c := l.baseConfig(s.Name, image.ID)
	c.Config.Cmd, c.Config.Env = s.Command, s.Env
	c.HostConfig.NetworkMode = container.NetworkMode("container:" + guest)
	c.HostConfig.CapAdd = l.options.ServiceCapabilities
	c.HostConfig.LogConfig = container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "10m"}}
	var volumes []string
	if image.Config != nil {
		volumes = slices.Sorted(maps.Keys(image.Config.Volumes))
	}
	// With names, they outlast a container that has to be recreated.
	for _, path := range volumes {
		c.HostConfig.Mounts = append(c.HostConfig.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: c.Name + "-" + shared.Hash(path), Target: path,
			VolumeOptions: &mount.VolumeOptions{Labels: shared.Labels(l.spec.Place)},
		})
	}
	id, made, err := l.ensure(ctx, c)
	if err == nil && made && len(volumes) > 0 && image.Config.User == "" && len(c.HostConfig.CapAdd) == 0 {
		id, err = l.asOwnerOf(ctx, volumes[0], id, c)
	}
	if err != nil {
		return err
	}
	if _, err := l.ContainerStart(ctx, id, client.ContainerStartOptions{}); err != nil {
		return fault.New(fault.SandboxUnavailable, "%s cannot start: %w", s.Image, err).
			WithHint("check its image and command in berth.toml")
	}
	return nil
}

// asOwnerOf makes a new container again, to run as whoever owns its data. A
// database's image starts as root and changes to that user, which takes
// capabilities; started as that user, it needs none.
func (l *launch) asOwnerOf(ctx context.Context, data, id string, c client.ContainerCreateOptions) (string, error) {
	header, _, err := l.readPath(ctx, id, data)
	if err != nil || header.Uid == 0 {
		return id, err
	}
	if err := l.removeContainer(ctx, id); err != nil {
		return "", err
	}
	c.Config.User = fmt.Sprintf("%d:%d", header.Uid, header.Gid)
	return l.create(ctx, c)
}

// sidecarState is asked after Provision has returned, so it makes its own connection.
func (l *launch) sidecarState(ctx context.Context, name string) (state provider.SidecarState, err error) {
	e, err := connect(ctx, l.address)
	if err != nil {
		return state, err
	}
	defer e.Close()
	found, err := e.ContainerInspect(ctx, l.name(name), client.ContainerInspectOptions{})
	if err != nil {
		return state, err
	}
	state.Ended, state.ExitCode = !found.Container.State.Running, found.Container.State.ExitCode
	logs, err := e.ContainerLogs(ctx, found.Container.ID, client.ContainerLogsOptions{
		ShowStdout: true, ShowStderr: true, Tail: shared.LogLines,
	})
	if err != nil {
		return state, err
	}
	defer logs.Close()
	var output bytes.Buffer
	_, err = stdcopy.StdCopy(&output, &output, logs)
	state.Output = clip.Tail(output.String(), shared.LogBytes)
	if found.Container.State.OOMKilled {
		state.Output += shared.OutOfMemory
	}
	return state, err
}

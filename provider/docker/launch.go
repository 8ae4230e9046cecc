package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/guest"
	shared "github.com/berth/berth/provider/internal/container"
	"github.com/berth/berth/provider/internal/hostfs"
)

// launch is one start of a workspace's containers.
type launch struct {
	*engine
	options Options
	spec    provider.Spec
	cache   cacheDir

	info system.Info
	// existing are the workspace's containers, by service.
	existing map[string]container.Summary
}

func (l *launch) run(ctx context.Context) (provider.Instance, error) {
	if err := l.inspect(ctx); err != nil {
		return provider.Instance{}, err
	}
	id, err := l.guestContainer(ctx)
	if err != nil {
		return provider.Instance{}, err
	}
	stream, err := l.start(ctx, id)
	if err != nil {
		return provider.Instance{}, err
	}
	instance, err := guest.Handshake(ctx, stream, l.spec)
	if err != nil {
		return provider.Instance{}, stream.explain(err)
	}
	if err := l.startSidecars(ctx, id); err != nil {
		_ = stream.Close()
		return provider.Instance{}, err
	}
	instance.Sidecar = l.sidecarState
	name := l.account().name
	instance.Env = append(instance.Env, "USER="+name, "LOGNAME="+name)
	if _, enforced := l.resources(); !enforced {
		instance.Lacks = append(instance.Lacks, provider.ResourceLimits)
	}
	return instance, nil
}

// inspect stops what an earlier owner left running, and fills in info and existing.
func (l *launch) inspect(ctx context.Context) error {
	if err := l.stop(ctx, l.spec.Place); err != nil {
		return err
	}
	answer, err := l.Info(ctx, client.InfoOptions{})
	if err != nil {
		return err
	}
	l.info = answer.Info
	if l.info.OSType != "linux" {
		return fault.New(fault.SandboxUnavailable, "the Docker engine runs %s containers", l.info.OSType).
			WithHint("switch it to Linux containers")
	}
	containers, err := l.containers(ctx, l.spec.Place)
	l.existing = map[string]container.Summary{}
	for _, c := range containers {
		l.existing[c.Labels[serviceLabel]] = c
	}
	return err
}

func (l *launch) guestContainer(ctx context.Context) (id string, err error) {
	mounts, err := mountsOf(l.spec)
	if err != nil {
		return "", err
	}
	// The guest runs natively even in an image that is emulated.
	goNames := map[string]string{"x86_64": "amd64", "aarch64": "arm64"}
	program, err := guest.Find(cmp.Or(goNames[l.info.Architecture], l.info.Architecture), l.options.Guest)
	if err != nil {
		return "", err
	}
	guestDir := filepath.Join(hostfs.StateDir(l.spec.Place), "guest")
	if err := l.cache.install(ctx, program, guestDir); err != nil {
		return "", fmt.Errorf("copying the guest: %w", err)
	}
	image, err := l.image(ctx, l.spec.Image)
	if err != nil {
		return "", err
	}
	user := l.account()
	c := l.baseConfig("", image.ID)
	c.Config.User, c.Config.Hostname, c.Config.WorkingDir = fmt.Sprintf("%d:%d", user.uid, user.gid), "berth", "/"
	c.Config.Entrypoint = program.Argv()
	// The guest ends with its owner, because its input does.
	c.Config.OpenStdin, c.Config.StdinOnce, c.Config.AttachStdin = true, true, true
	c.HostConfig.LogConfig.Type, c.HostConfig.Init = "none", new(false)
	c.HostConfig.Mounts = append(mounts,
		mount.Mount{Type: mount.TypeBind, Source: guestDir, Target: guest.Dir, ReadOnly: true})
	// SELinux would otherwise have to relabel the user's repository.
	c.HostConfig.SecurityOpt = append(c.HostConfig.SecurityOpt, "label=disable")
	// Even a bridge that is "internal" reaches the host, and an engine has
	// addresses for only 30 of them.
	c.HostConfig.NetworkMode, c.HostConfig.ExtraHosts = "none", []string{"berth:127.0.0.1"}
	for _, s := range l.spec.Sidecars {
		c.HostConfig.ExtraHosts = append(c.HostConfig.ExtraHosts, s.Name+":127.0.0.1")
	}
	id, made, err := l.ensure(ctx, c)
	if errdefs.IsInvalidArgument(err) {
		return "", fault.From(err).
			WithHint("the engine must see %s and the repository at the same paths as berth: "+
				"share them with its virtual machine, if it has one", l.spec.Dir)
	} else if err != nil || !made {
		return id, err
	}
	if old := l.existing[""]; old.ID != "" && old.State != container.StateCreated {
		caller.Note(ctx, "the container was recreated, because its image, paths or limits changed; "+
			"only the workspace's tree, home and temp were kept")
	}
	return id, errors.Join(l.addUser(ctx, id, user), l.linkRoot(ctx, id))
}

// baseConfig is what the guest's container and the sidecars have in common.
func (l *launch) baseConfig(service, image string) client.ContainerCreateOptions {
	labels := shared.Labels(l.spec.Place)
	labels[serviceLabel] = service
	c := client.ContainerCreateOptions{
		Name: l.name(service),
		Config: &container.Config{
			Image: image, Labels: labels, Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		},
		HostConfig: &container.HostConfig{
			CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"}, IpcMode: "private",
			ShmSize: 1 << 30, // browsers and databases fail in the default 64 MB
		},
	}
	c.HostConfig.Resources, _ = l.resources()
	if slices.Contains(l.info.SecurityOptions, "name=userns") {
		c.HostConfig.UsernsMode = "host" // remapped, nobody inside could own the user's files
	}
	return c
}

func (l *launch) name(service string) string {
	name := "berth-" + l.spec.Installation + "-" + l.spec.Workspace
	if service == "" {
		return name
	}
	return name + "-" + service
}

// resources are the limits that the engine can enforce, and whether that is all.
func (l *launch) resources() (r container.Resources, enforced bool) {
	limits := l.spec.Limits
	if limits.Processes > 0 && l.info.PidsLimit {
		r.PidsLimit = &limits.Processes
	}
	if l.info.MemoryLimit {
		r.Memory = limits.MemoryBytes
	}
	if l.info.SwapLimit {
		r.MemorySwap = r.Memory
	}
	if l.info.CPUCfsQuota {
		r.NanoCPUs = int64(min(limits.CPUs, float64(l.info.NCPU)) * 1e9)
	}
	return r, (r.PidsLimit != nil) == (limits.Processes > 0) && r.Memory == limits.MemoryBytes &&
		(r.NanoCPUs > 0) == (limits.CPUs > 0)
}

// ensure reuses the existing container if it was made from the same configuration,
// and otherwise replaces it. One that never started may be half made.
func (l *launch) ensure(ctx context.Context, c client.ContainerCreateOptions) (id string, made bool, err error) {
	text, err := json.Marshal(c)
	if err != nil {
		return "", false, err
	}
	c.Config.Labels[configLabel] = shared.Hash(string(text))
	if old, found := l.existing[c.Config.Labels[serviceLabel]]; found {
		if old.Labels[configLabel] == c.Config.Labels[configLabel] && old.State == container.StateExited {
			return old.ID, false, nil
		}
		if err := l.removeContainer(ctx, old.ID); err != nil {
			return "", false, err
		}
	}
	id, err = l.create(ctx, c)
	return id, true, err
}

// create waits for the answer even if the caller has given up: the engine goes
// on, and a teardown must find what it makes.
func (l *launch) create(ctx context.Context, c client.ContainerCreateOptions) (string, error) {
	created, err := l.ContainerCreate(context.WithoutCancel(ctx), c)
	if err != nil {
		return "", fault.New(fault.SandboxUnavailable, "the container cannot be made: %w", err)
	}
	return created.ID, nil
}

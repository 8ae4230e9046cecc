package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config/tomlfile"
)

// Container is what the Docker and Kubernetes providers share.
type Container struct {
	// Image serves the repositories whose contract names none.
	Image string `toml:"image"`
	// Guest is a static build of cmd/berth-guest. ARCH in it stands for the
	// container's architecture.
	Guest string `toml:"guest"`
}

func (c Container) check(f tomlfile.File) error { return checkAbsolute(f, "container.guest", c.Guest) }

func checkAbsolute(f tomlfile.File, key, path string) error {
	if path != "" && !filepath.IsAbs(path) {
		return f.Invalid(key, "%s has the relative path %q", key, path).WithHint("start it with /")
	}
	return nil
}

// Docker is about the docker provider. docs/deploy.md describes it.
type Docker struct {
	// Host is the engine, in place of the caller's DOCKER_HOST or context.
	Host string `toml:"host"`
	// ServiceCapabilities are given to the services that have an image.
	ServiceCapabilities []string `toml:"service_capabilities"`
}

func (d Docker) check(f tomlfile.File) error {
	if d.Host != "" && !strings.HasPrefix(d.Host, "unix:///") && !strings.HasPrefix(d.Host, "tcp://") {
		return f.Invalid("docker.host", "%q is not an engine's address", d.Host).
			WithHint(`write it like "unix:///run/user/1000/docker.sock"`)
	}
	for i, name := range d.ServiceCapabilities {
		if name == "" || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != "" {
			return f.Invalid(fmt.Sprint("docker.service_capabilities.", i), "%q is not a capability", name).
				WithHint(`write it like "CHOWN"`)
		}
	}
	return nil
}

// Kubernetes says where and how Pods are made. docs/deploy.md describes it.
type Kubernetes struct {
	Kubeconfig     string            `toml:"kubeconfig"`
	Context        string            `toml:"context"`
	Namespace      string            `toml:"namespace"`
	Architecture   string            `toml:"architecture"`
	RuntimeClass   string            `toml:"runtime_class"`
	NodeSelector   map[string]string `toml:"node_selector"`
	PullSecrets    []string          `toml:"pull_secrets"`
	Volume         tomlfile.Size     `toml:"volume"`
	StorageClass   string            `toml:"storage_class"`
	PolicyEnforced bool              `toml:"network_policy_enforced"`
	ScheduleWait   tomlfile.Duration `toml:"schedule_wait"`
	StartWait      tomlfile.Duration `toml:"start_wait"`
	// ServiceCapabilities are given to the services that have an image.
	ServiceCapabilities []string `toml:"service_capabilities"`
}

func (k Kubernetes) check(f tomlfile.File) error {
	switch {
	case !slices.Contains([]string{"", "amd64", "arm64"}, k.Architecture):
		return f.Invalid("kubernetes.architecture", "there is no architecture %q", k.Architecture).
			WithHint("choose from: amd64, arm64")
	case k.StorageClass != "" && k.Volume == 0:
		return f.Invalid("kubernetes.storage_class", "kubernetes.storage_class does nothing without a volume").
			WithHint(`add a size, such as volume = "10GiB"`)
	}
	return cmp.Or(
		checkAbsolute(f, "kubernetes.kubeconfig", k.Kubeconfig),
		offOrWithin(f, "kubernetes.volume", k.Volume, 1<<20, maxSize),
		offOrWithin(f, "kubernetes.schedule_wait", k.ScheduleWait, second, hour),
		offOrWithin(f, "kubernetes.start_wait", k.StartWait, second, hour),
	)
}

package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/internal/config/tomlfile"
)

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
	case k.Kubeconfig != "" && !filepath.IsAbs(k.Kubeconfig):
		return f.Invalid("kubernetes.kubeconfig", "kubernetes.kubeconfig has the relative path %q", k.Kubeconfig).
			WithHint("start it with /")
	case !slices.Contains([]string{"", "amd64", "arm64"}, k.Architecture):
		return f.Invalid("kubernetes.architecture", "there is no architecture %q", k.Architecture).
			WithHint("choose from: amd64, arm64")
	case k.StorageClass != "" && k.Volume == 0:
		return f.Invalid("kubernetes.storage_class", "kubernetes.storage_class does nothing without a volume").
			WithHint(`add a size, such as volume = "10GiB"`)
	}
	const least, most = tomlfile.Duration(time.Second), tomlfile.Duration(time.Hour)
	return cmp.Or(
		offOrWithin(f, "kubernetes.volume", k.Volume, 1<<20, maxSize),
		offOrWithin(f, "kubernetes.schedule_wait", k.ScheduleWait, least, most),
		offOrWithin(f, "kubernetes.start_wait", k.StartWait, least, most),
	)
}

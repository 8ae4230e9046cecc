package daemon

import (
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/kubernetes"
)

func (s Storage) kubernetes() provider.Provider {
	return configure(s.settings, func(c config.Config) kubernetes.Options {
		k := c.Kubernetes
		return kubernetes.Options{
			Kubeconfig: k.Kubeconfig, Context: k.Context, Namespace: k.Namespace,
			Image: c.Container.Image, Guest: c.Container.Guest, Architecture: k.Architecture,
			RuntimeClass: k.RuntimeClass, NodeSelector: k.NodeSelector, PullSecrets: k.PullSecrets,
			ServiceCapabilities: k.ServiceCapabilities,
			VolumeBytes:         int64(k.Volume), StorageClass: k.StorageClass, PolicyEnforced: k.PolicyEnforced,
			ScheduleWait: time.Duration(k.ScheduleWait), StartWait: time.Duration(k.StartWait),
			Dir: s.state.Join("kubernetes"),
		}
	}, func(o kubernetes.Options) engine { return kubernetes.New(o) })
}

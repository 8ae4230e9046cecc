// Package kubernetes runs each workspace in a Pod, on Kubernetes 1.30 or later.
//
// A workspace has a NetworkPolicy, which also holds its fencing token; a volume
// claim, if volumes are asked for; and, while it is running, a Pod. The Pod's
// first process is berth's guest, which is copied in over exec, so an image needs
// only sh, cat, chmod and sleep. The guest is reached over exec too, and never
// over the network. docs/deploy.md has the rest.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/guest"
	"github.com/berth/berth/provider/internal/container"
	"github.com/berth/berth/provider/internal/hostfs"
	"github.com/berth/berth/provider/kubernetes/internal/kube"
)

const kind = "kubernetes"

// Options configure a [Provider]. The zero value uses the cluster that kubectl
// would, or else the one that the process runs in.
type Options struct {
	// A workspace keeps the Kubeconfig, Context and Namespace of its first start.
	Kubeconfig, Context, Namespace string
	// Image serves a spec that names none.
	Image string
	// Guest is a static build of cmd/berth-guest, for nodes that this program
	// cannot run on. ARCH in it stands for Architecture.
	Guest string
	// Architecture is the nodes', as Go names it: by default this program's on
	// Linux, and amd64 elsewhere.
	Architecture string
	RuntimeClass string
	NodeSelector map[string]string
	// ServiceCapabilities are given to sidecars, which otherwise have none.
	ServiceCapabilities []string
	// PullSecrets name Secrets of the namespace.
	PullSecrets []string
	// VolumeBytes, if not zero, gives each workspace a persistent volume of
	// StorageClass, or of the cluster's default class.
	VolumeBytes  int64
	StorageClass string
	// PolicyEnforced is the operator's word that the cluster enforces a
	// NetworkPolicy. Without it instances lack [provider.NetworkClosed].
	PolicyEnforced bool
	// ScheduleWait is how long a Pod may find no node or sandbox: ten seconds by
	// default. StartWait bounds the whole start: five minutes by default.
	ScheduleWait, StartWait time.Duration
	// Dir, if set, keeps the names of the clusters and namespaces that have been
	// used, so that a later process looks for orphans there too.
	Dir string
}

// Provider makes Pods. It is safe for concurrent use.
type Provider struct {
	options Options
	mu      sync.Mutex
	// used has each cluster and namespace that has been used.
	used map[kube.Target]bool
}

// New does not contact the cluster.
func New(o Options) *Provider {
	if o.Architecture == "" && runtime.GOOS == "linux" {
		o.Architecture = runtime.GOARCH
	}
	o.Architecture = cmp.Or(o.Architecture, "amd64")
	o.ScheduleWait, o.StartWait = cmp.Or(o.ScheduleWait, 10*time.Second), cmp.Or(o.StartWait, 5*time.Minute)
	return &Provider{options: o, used: map[kube.Target]bool{}}
}

// Kind is "kubernetes".
func (*Provider) Kind() string { return kind }

// Capabilities depend on whether workspaces have volumes.
func (p *Provider) Capabilities() provider.Capabilities {
	return provider.Capabilities{Images: true, MountsRoot: true, HandOver: true, Ephemeral: p.options.VolumeBytes == 0}
}

// Provision replaces a workspace's Pod.
func (p *Provider) Provision(ctx context.Context, spec provider.Spec) (_ provider.Instance, err error) {
	s := start{Options: p.options}
	s.spec, err = container.Accept(kind, spec, p.options.Image)
	if err != nil {
		return provider.Instance{}, err
	}
	s.program, err = guest.Find(p.options.Architecture, p.options.Guest)
	if err != nil {
		return provider.Instance{}, err
	}
	s.guestCommand = s.program.Argv()
	s.spec.Lease = cmp.Or(spec.Lease, 30*time.Second)
	var instance provider.Instance
	s.workspace, err = p.open(ctx, spec.Place)
	if err == nil {
		instance, err = s.run(ctx)
	}
	if err != nil {
		return instance, explain(ctx, fault.SandboxUnavailable, err)
	}
	if !p.options.PolicyEnforced {
		instance.Lacks = append(instance.Lacks, provider.NetworkClosed)
	}
	// Only the kubelet can bound a Pod's processes.
	if spec.Limits.Processes > 0 {
		instance.Lacks = append(instance.Lacks, provider.ResourceLimits)
	}
	return instance, nil
}

// Teardown deletes the Pod and, to destroy, the volume claim and the policy.
func (p *Provider) Teardown(ctx context.Context, at provider.Place, mode provider.Mode) error {
	if err := mode.Validate(); err != nil || mode == provider.Keep {
		return err
	}
	clients, err := p.clientsFor(ctx, at)
	for i := 0; i < len(clients) && err == nil; i++ {
		err = newWorkspace(clients[i], at).tearDown(ctx, mode)
	}
	if err == nil && mode == provider.Destroy && at.Dir != "" {
		err = os.RemoveAll(hostfs.StateDir(at))
	}
	return explain(ctx, fault.CleanupUnconfirmed, err)
}

// List looks in the namespaces that have been used, and in the one that the
// options name. With none of either it contacts no cluster.
func (p *Provider) List(ctx context.Context, installation string) (places []provider.Place, _ error) {
	clients, err := p.known(ctx)
	for i := 0; i < len(clients) && err == nil; i++ {
		var found []provider.Place
		found, err = list(ctx, clients[i], installation)
		places = append(places, found...)
	}
	return places, explain(ctx, fault.SandboxUnavailable, err)
}

// explain gives a failure of the cluster's a code and a next step.
func explain(ctx context.Context, code fault.Code, err error) error {
	_, unreachable := errors.AsType[*url.Error](err)
	switch {
	case err == nil || !fault.Is(err, fault.Internal) && !errors.Is(err, context.DeadlineExceeded):
		return err
	case ctx.Err() != nil && code != fault.CleanupUnconfirmed:
		return ctx.Err()
	case kube.Is(err, http.StatusForbidden):
		return fault.New(code, "the cluster refused: %w", err).
			WithHint("deploy/rbac.yaml in berth's source lists what berth must be allowed")
	case unreachable:
		return fault.New(code, "the cluster cannot be reached: %w", err).
			WithHint("check that kubectl works, then repeat the command")
	default:
		return fault.New(code, "the cluster says: %w", err).
			WithHint("see [kubernetes] in config.toml, and kubectl get events")
	}
}

// until repeats a check, less and less often, until it is done or fails.
func until(ctx context.Context, what string, done func() (bool, error)) error {
	for began := time.Now(); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting until %s: %w", what, ctx.Err())
		case <-time.After(min(50*time.Millisecond+time.Since(began)/20, 2*time.Second)):
		}
	}
}

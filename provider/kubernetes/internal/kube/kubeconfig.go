package kube

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// serviceAccount is where a Pod has its own credentials.
const serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount"

// Target is a namespace of a cluster. Once resolved it stays the same whatever
// the user's current context becomes.
type Target struct {
	// Kubeconfig lists files as KUBECONFIG does. When resolved, none stands for
	// the cluster that this process runs in.
	Kubeconfig string `json:"kubeconfig,omitempty"`
	Context    string `json:"context,omitempty"`
	Namespace  string `json:"namespace"`
}

// Resolve fills in what a target leaves open, as kubectl would.
func (t Target) Resolve(env caller.Environ) (Target, error) {
	t.Kubeconfig = cmp.Or(t.Kubeconfig, env.Get("KUBECONFIG"))
	if usual := filepath.Join(env.Get("HOME"), ".kube", "config"); t.Kubeconfig == "" && filepath.IsAbs(usual) {
		if _, err := os.Stat(usual); err == nil {
			t.Kubeconfig = usual
		}
	}
	if t.Kubeconfig == "" {
		own, err := os.ReadFile(serviceAccount + "/namespace")
		if err != nil || t.Context != "" {
			return t, fault.New(fault.SandboxUnavailable, "there is no kubeconfig, so berth knows of no cluster").
				WithHint("set KUBECONFIG, or kubernetes.kubeconfig in config.toml")
		}
		t.Namespace = cmp.Or(t.Namespace, strings.TrimSpace(string(own)))
		return t, nil
	}
	files := slices.DeleteFunc(filepath.SplitList(t.Kubeconfig), func(file string) bool { return file == "" })
	for i, file := range files {
		if !filepath.IsAbs(file) {
			files[i] = filepath.Join(env.Get("PWD"), file)
		}
	}
	t.Kubeconfig = strings.Join(files, string(filepath.ListSeparator))
	config, err := load(t.Kubeconfig)
	if err != nil {
		return t, err
	}
	t.Context = cmp.Or(t.Context, config.CurrentContext)
	chosen := config.Contexts[t.Context]
	if chosen == nil {
		return t, fault.New(fault.SandboxUnavailable, "%s has no context %q", t.Kubeconfig, t.Context).
			WithHint("it has: %s", cmp.Or(strings.Join(slices.Sorted(maps.Keys(config.Contexts)), ", "), "none"))
	}
	t.Namespace = cmp.Or(t.Namespace, chosen.Namespace, "default")
	return t, nil
}

// load merges a list of files, of which a single one must exist.
func load(list string) (*clientcmdapi.Config, error) {
	rules := clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(list)}
	if len(rules.Precedence) == 1 {
		rules.ExplicitPath = list
	}
	config, err := rules.Load()
	if err != nil {
		return nil, fault.New(fault.SandboxUnavailable, "the kubeconfig %s cannot be read: %w", list, err).
			WithHint("repair it, or name another in KUBECONFIG or as kubernetes.kubeconfig in config.toml")
	}
	return config, nil
}

// restConfig returns how to reach a resolved target. It never falls back on
// another cluster, as client-go's deferred loader does inside a Pod.
func (t Target) restConfig() (*rest.Config, error) {
	if t.Kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, fault.New(fault.SandboxUnavailable,
				"the cluster was reached from one of its Pods, and this process is in none").
				WithHint("use the server that runs there: set BERTH_SERVER")
		}
		return config, unusable("this Pod's cluster", err)
	}
	merged, err := load(t.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*merged, t.Context, nil, nil).ClientConfig()
	return config, unusable("the context "+t.Context, err)
}

func unusable(cluster string, err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.SandboxUnavailable, "the credentials for %s cannot be used: %w", cluster, err).
		WithHint("check that kubectl works")
}

package kube

import (
	"cmp"
	"encoding/base64"
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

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
	t.Context = cmp.Or(t.Context, config.current)
	chosen, err := named("context", t.Context, config.contexts, t)
	t.Namespace = cmp.Or(t.Namespace, chosen.Namespace, "default")
	return t, err
}

// The parts of a kubeconfig; see the Config (v1) reference of Kubernetes.
type (
	kubeContext struct{ Cluster, User, Namespace string }

	cluster struct {
		Server     string
		ServerName string `yaml:"tls-server-name"`
		Insecure   bool   `yaml:"insecure-skip-tls-verify"`
		CAFile     string `yaml:"certificate-authority"`
		CAData     string `yaml:"certificate-authority-data"`
		Proxy      string `yaml:"proxy-url"`
	}

	user struct {
		CertFile  string `yaml:"client-certificate"`
		CertData  string `yaml:"client-certificate-data"`
		KeyFile   string `yaml:"client-key"`
		KeyData   string `yaml:"client-key-data"`
		Token     string
		TokenFile string `yaml:"tokenFile"`
		Exec      plugin
		// Other has the ways to log in that are not supported.
		Other map[string]yaml.Node `yaml:",inline"`
	}
)

type kubeconfig struct {
	current  string
	contexts map[string]kubeContext
	clusters map[string]cluster
	users    map[string]user
}

// load merges files. The first to set something wins.
func load(list string) (kubeconfig, error) {
	merged := kubeconfig{contexts: map[string]kubeContext{}, clusters: map[string]cluster{}, users: map[string]user{}}
	files := filepath.SplitList(list)
	for _, name := range slices.Backward(files) {
		var file struct {
			Current                   string `yaml:"current-context"`
			Contexts, Clusters, Users []struct {
				Name    string
				Context kubeContext
				Cluster cluster
				User    user
			}
		}
		text, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) && len(files) > 1 {
			continue
		} else if err == nil {
			err = yaml.Unmarshal(text, &file)
		}
		if err != nil {
			return merged, fault.New(fault.SandboxUnavailable, "the kubeconfig %s cannot be read: %w", name, err).
				WithHint("repair it, or name another in KUBECONFIG or as kubernetes.kubeconfig in config.toml")
		}
		beside := func(paths ...*string) {
			for _, path := range paths {
				if *path != "" && !filepath.IsAbs(*path) {
					*path = filepath.Join(filepath.Dir(name), *path)
				}
			}
		}
		merged.current = cmp.Or(file.Current, merged.current)
		for _, e := range file.Contexts {
			merged.contexts[e.Name] = e.Context
		}
		for _, e := range file.Clusters {
			beside(&e.Cluster.CAFile)
			merged.clusters[e.Name] = e.Cluster
		}
		for _, e := range file.Users {
			if beside(&e.User.CertFile, &e.User.KeyFile, &e.User.TokenFile); strings.Contains(e.User.Exec.Command, "/") {
				beside(&e.User.Exec.Command)
			}
			merged.users[e.Name] = e.User
		}
	}
	return merged, nil
}

func named[T any](kind, name string, from map[string]T, t Target) (T, error) {
	found, ok := from[name]
	if !ok {
		return found, fault.New(fault.SandboxUnavailable, "%s has no %s %q", t.Kubeconfig, kind, name).
			WithHint("it has: %s", cmp.Or(strings.Join(slices.Sorted(maps.Keys(from)), ", "), "none"))
	}
	return found, nil
}

// access returns how to reach a resolved target.
func (t Target) access() (c cluster, u user, _ error) {
	if t.Kubeconfig == "" {
		host := os.Getenv("KUBERNETES_SERVICE_HOST")
		if host == "" {
			return c, u, fault.New(fault.SandboxUnavailable, "the cluster was reached from one of its Pods, and this process is in none").
				WithHint("use the server that runs there: set BERTH_SERVER")
		}
		c = cluster{Server: "https://" + net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")), CAFile: serviceAccount + "/ca.crt"}
		return c, user{TokenFile: serviceAccount + "/token"}, nil
	}
	config, err := load(t.Kubeconfig)
	if err != nil {
		return c, u, err
	}
	chosen, err := named("context", t.Context, config.contexts, t)
	if err == nil {
		c, err = named("cluster", chosen.Cluster, config.clusters, t)
	}
	if err == nil && chosen.User != "" {
		u, err = named("user", chosen.User, config.users, t)
	}
	// To ignore one of these would be to act as somebody else.
	for _, key := range []string{"auth-provider", "username", "as", "as-uid", "as-groups"} {
		if node, ok := u.Other[key]; ok && (node.Value != "" && node.Tag != "!!null" || len(node.Content) > 0) {
			return c, u, fault.New(fault.Unsupported, "the kubeconfig's user %q has %s, which berth does not support", chosen.User, key).
				WithHint("use a token, a client certificate or an exec plugin")
		}
	}
	return c, u, err
}

// material is PEM that a kubeconfig has inline or in a file, or nil.
func material(data, file string) ([]byte, error) {
	if data != "" {
		return base64.StdEncoding.DecodeString(strings.TrimSpace(data))
	} else if file != "" {
		return os.ReadFile(file)
	}
	return nil, nil
}

package config

import (
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/config/tomlfile"
)

// Run holds the operator's profiles of agents, by the name of their program.
type Run map[string]RunProfile

// RunProfile is a [profile.Profile] as it is written. A key that is left out
// keeps the built-in profile's value.
type RunProfile struct {
	Hosts      *[]string `toml:"hosts"`
	HostPorts  *[]int    `toml:"host_ports"`
	Env        *[]string `toml:"env"`
	Login      *[]string `toml:"login"`
	Settings   *[]string `toml:"settings"`
	Renew      *bool     `toml:"renew"`
	TokenHosts *[]string `toml:"token_hosts"`
	SkipHooks  []string  `toml:"skip_hooks"`
	// ExtraSettings add to Settings.
	ExtraSettings []string `toml:"extra_settings"`
}

// Profile returns a profile, and whether berth or the operator has one of the name.
func (r Run) Profile(name string) (profile.Profile, bool) {
	p, builtin := profile.Builtin(name)
	own, written := r[name]
	override(&p.Hosts, own.Hosts)
	override(&p.HostPorts, own.HostPorts)
	override(&p.Env, own.Env)
	override(&p.Login, own.Login)
	override(&p.Settings, own.Settings)
	override(&p.Renew, own.Renew)
	override(&p.TokenHosts, own.TokenHosts)
	p.Settings = slices.Concat(p.Settings, own.ExtraSettings)
	p.SkipHooks, p.WithServers = own.SkipHooks, p.WithServers && own.Hosts == nil
	return p, builtin || written
}

func override[T any](value, with *T) {
	if with != nil {
		*value = *with
	}
}

func (r Run) check(f tomlfile.File) error {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		p, _ := r.Profile(name)
		key := func(field string, i int) string { return fmt.Sprintf("run.%s.%s.%d", name, field, i) }
		if err := checkNetwork(f, "run."+name, p.Hosts, p.HostPorts); err != nil {
			return err
		}
		for i, host := range p.TokenHosts {
			if _, _, err := net.SplitHostPort(host); err != nil || strings.ContainsAny(host, "*/") {
				return f.Invalid(key("token_hosts", i), "%q is not one host with its port", host).
					WithHint(`write it like "auth.example.com:443"`)
			}
		}
		if i := slices.IndexFunc(p.SkipHooks, func(part string) bool { return strings.TrimSpace(part) == "" }); i >= 0 {
			return f.Invalid(key("skip_hooks", i), "this would match every hook").
				WithHint("give a part of the hook's command, such as the name of its script")
		}
		for i, variable := range p.Env {
			if variable == "" || strings.ContainsAny(variable, "= \x00") {
				return f.Invalid(key("env", i), "this is not the name of a variable").
					WithHint("give the name alone; its value comes from your environment")
			}
		}
		for j, files := range [][]string{p.Login, r[name].ExtraSettings, p.Settings} {
			for i, file := range files {
				if !strings.HasPrefix(file, "~/") || !filepath.IsLocal(profile.Inside(file)) {
					field := []string{"login", "extra_settings", "settings"}[j]
					return f.Invalid(key(field, i), "%q is not a file in your home", file).
						WithHint(`write it like "~/.tool/auth.json"`)
				}
			}
		}
	}
	return nil
}

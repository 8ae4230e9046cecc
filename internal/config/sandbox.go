package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/config/tomlfile"
)

// FallbackLevel is the only level that sandbox.fallback may name.
const FallbackLevel = "landlock"

// Sandbox is what the operator demands of, and grants to, every sandbox.
type Sandbox struct {
	// Require is the level that workspaces must get; empty takes the provider's
	// strongest.
	Require string `toml:"require"`
	// Fallback is the weaker level to take where the strongest cannot start;
	// empty fails there.
	Fallback string `toml:"fallback"`
	// Hosts may be reached through the proxy, and HostPorts on the host's
	// localhost.
	Hosts     []string `toml:"hosts"`
	HostPorts []int    `toml:"host_ports"`
	// Read and Write are host paths as they were written; see [Resolve].
	Read  []string `toml:"read"`
	Write []string `toml:"write"`
}

func (s Sandbox) check(f tomlfile.File) error {
	levels := []string{"namespaces", "landlock", "seatbelt", "container", "none"}
	if s.Require != "" && !slices.Contains(levels, s.Require) {
		return f.Invalid("sandbox.require", "%q is not a sandbox level", s.Require).
			WithHint("choose one of %s", strings.Join(levels, ", "))
	}
	if s.Fallback != "" && s.Fallback != FallbackLevel {
		return f.Invalid("sandbox.fallback", "%q cannot be a fallback", s.Fallback).
			WithHint(`write "landlock", or remove the line`)
	}
	return cmp.Or(
		checkNetwork(f, "sandbox", s.Hosts, s.HostPorts),
		checkPaths(f, "sandbox.read", s.Read),
		checkPaths(f, "sandbox.write", s.Write),
	)
}

// checkNetwork checks the hosts and host_ports of a table.
func checkNetwork(f tomlfile.File, table string, hosts []string, ports []int) error {
	for i, host := range hosts {
		if _, err := gate.ParseRule("Net(" + host + ")"); err != nil {
			return f.Invalid(fmt.Sprint(table, ".hosts.", i), "%q is not a host", host).
				WithHint(`write it like "api.example.com:443"`)
		}
	}
	for i, port := range ports {
		if port < 1 || port > 65535 {
			return f.Invalid(fmt.Sprint(table, ".host_ports.", i), "%d is not a port", port).
				WithHint("choose one from 1 to 65535")
		}
	}
	return nil
}

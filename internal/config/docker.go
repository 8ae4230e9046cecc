package config

import (
	"fmt"
	"strings"

	"github.com/berth/berth/internal/config/tomlfile"
)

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

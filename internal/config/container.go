package config

import (
	"path/filepath"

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

func (c Container) check(f tomlfile.File) error {
	if c.Guest != "" && !filepath.IsAbs(c.Guest) {
		return f.Invalid("container.guest", "container.guest has the relative path %q", c.Guest).
			WithHint("start it with /")
	}
	return nil
}

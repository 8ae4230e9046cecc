package config

import "github.com/berth/berth/internal/config/tomlfile"

// URLs are how this machine's programs reach the servers in workspaces.
type URLs struct {
	// Port is that of the lasting URLs. With zero, berth chooses one and keeps to it.
	Port int64 `toml:"port"`
	// AnyUser lets every user of the machine connect, there and through forwards.
	AnyUser bool `toml:"any_user"`
}

func (u URLs) check(f tomlfile.File) error { return offOrWithin(f, "urls.port", u.Port, 1, 65535) }

package config

import "github.com/berth/berth/internal/config/tomlfile"

// Notify says how the operator is told that an agent needs them.
type Notify struct {
	// Command gets a title and a text. Unset, it is the platform's own. Empty, there is none.
	Command *[]string `toml:"command"`
}

func (n Notify) check(f tomlfile.File) error {
	if n.Command != nil && len(*n.Command) > 0 && (*n.Command)[0] == "" {
		return f.Invalid("notify.command", "notify.command names no program").
			WithHint(`write it like ["notify-send"], or [] for no notifications`)
	}
	return nil
}

package config

import (
	"cmp"
	"fmt"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/config/tomlfile"
)

// Rules are the gate's rules as they were written, such as "Bash(git push *)".
type Rules struct {
	Deny  []string `toml:"deny"`
	Ask   []string `toml:"ask"`
	Allow []string `toml:"allow"`
}

func (r Rules) check(f tomlfile.File) error {
	return cmp.Or(checkRules(f, "rules.deny", r.Deny), checkRules(f, "rules.ask", r.Ask),
		checkRules(f, "rules.allow", r.Allow))
}

func checkRules(f tomlfile.File, key string, rules []string) error {
	for i, rule := range rules {
		if _, err := gate.ParseRule(rule); err != nil {
			return f.Invalid(fmt.Sprint(key, ".", i), "%v", err).WithHint("%s", fault.From(err).Hint)
		}
	}
	return nil
}

// Profile converts to a [gate.Profile].
type Profile struct {
	Command gate.Effect `toml:"command"`
	Read    gate.Effect `toml:"read"`
	Write   gate.Effect `toml:"write"`
	Network gate.Effect `toml:"network"`
}

func (p Profile) check(f tomlfile.File) error {
	known := func(key string, e gate.Effect) error {
		if e == "" || e == gate.Allow || e == gate.Ask || e == gate.Deny {
			return nil
		}
		return f.Invalid(key, "%s cannot be %q", key, e).WithHint(`choose "allow", "ask" or "deny"`)
	}
	return cmp.Or(known("profile.command", p.Command), known("profile.read", p.Read),
		known("profile.write", p.Write), known("profile.network", p.Network))
}

package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config/tomlfile"
	"github.com/berth/berth/tool"
)

// Agents is the catalogue of agents that a session may delegate to.
type Agents struct {
	// MaxDepth counts generations of children, and MaxChildren all that live
	// under one top session.
	MaxDepth    int `toml:"max_depth"`
	MaxChildren int `toml:"max_children"`
	// MaxQueue is how many messages may wait for one child.
	MaxQueue   int           `toml:"max_queue"`
	MaxMessage tomlfile.Size `toml:"max_message"`
	// Idle is how long a child stays with nothing to do.
	Idle      tomlfile.Duration    `toml:"idle"`
	Harnesses map[string]Harness   `toml:"harnesses"`
	Types     map[string]AgentType `toml:"types"`
}

// Harness is a program that speaks ACP, and what may be chosen of it.
type Harness struct {
	Command []string `toml:"command"`
	// Profile names the entry of [Run] that says what it gets of the
	// operator's. By default it gets nothing.
	Profile string   `toml:"profile"`
	Modes   []string `toml:"modes"`
	Models  []string `toml:"models"`
	Efforts []string `toml:"efforts"`
}

// AgentType is a role that a child can be started in.
type AgentType struct {
	Description string `toml:"description"`
	// Instructions come before the first message.
	Instructions string `toml:"instructions"`
	// Harnesses can run it. The first is its default, and has the defaults below.
	Harnesses []string `toml:"harnesses"`
	Mode      string   `toml:"mode"`
	Model     string   `toml:"model"`
	Effort    string   `toml:"effort"`
	// Isolation is the default, and the only one if it is read_only.
	Isolation tool.Isolation `toml:"isolation"`
}

func (a Agents) check(f tomlfile.File, run Run) error {
	errs := []error{
		within(f, "agents.max_depth", a.MaxDepth, 1, 8),
		within(f, "agents.max_children", a.MaxChildren, 1, 64),
		within(f, "agents.max_queue", a.MaxQueue, 1, 64),
		within(f, "agents.max_message", a.MaxMessage, 1<<10, 1<<20),
		within(f, "agents.idle", a.Idle, second/10, 365*day),
	}
	for _, name := range slices.Sorted(maps.Keys(a.Harnesses)) {
		errs = append(errs, a.Harnesses[name].check(f, "agents.harnesses."+name, run))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Types)) {
		errs = append(errs, a.Types[name].check(f, "agents.types."+name, a.Harnesses))
	}
	return cmp.Or(errs...)
}

func (h Harness) check(f tomlfile.File, key string, run Run) error {
	if len(h.Command) == 0 || h.Command[0] == "" || strings.Contains(strings.Join(h.Command, ""), "\x00") {
		return f.Invalid(key+".command", "%s has no command", key).
			WithHint(`give the program and its arguments, such as ["gemini", "--acp"]`)
	}
	if _, known := run.Profile(h.Profile); h.Profile != "" && !known {
		return f.Invalid(key+".profile", "there is no profile %q", h.Profile).
			WithHint("name claude, codex or gemini, or add a [run.%s] table", h.Profile)
	}
	return nil
}

func (t AgentType) check(f tomlfile.File, key string, harnesses map[string]Harness) error {
	if len(t.Harnesses) == 0 {
		return f.Invalid(key+".harnesses", "%s names no harnesses", key).
			WithHint("list at least one that has an [agents.harnesses.NAME] table")
	}
	for _, name := range t.Harnesses {
		if _, known := harnesses[name]; !known {
			return f.Invalid(key+".harnesses", "there is no harness %q", name).
				WithHint("add an [agents.harnesses.%s] table with its command", name)
		}
	}
	if !slices.Contains([]tool.Isolation{"", tool.Fork, tool.Shared, tool.ReadOnly}, t.Isolation) {
		return f.Invalid(key+".isolation", "%q is not an isolation", t.Isolation).
			WithHint(`choose "fork", "shared" or "read_only"`)
	}
	offered := func(what, value string, values []string) error {
		if value == "" || slices.Contains(values, value) {
			return nil
		}
		return f.Invalid(key+"."+what, "the harness %s has no %s %q", t.Harnesses[0], what, value).
			WithHint("add it to %ss in [agents.harnesses.%s]", what, t.Harnesses[0])
	}
	first := harnesses[t.Harnesses[0]]
	return cmp.Or(offered("mode", t.Mode, first.Modes), offered("model", t.Model, first.Models),
		offered("effort", t.Effort, first.Efforts))
}

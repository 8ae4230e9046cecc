package delegate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/tool"
)

// inProcess is the harness of the types that a library user supplies.
const inProcess = "in-process"

// Supplied is a type of agent that runs in this process. The first of each list
// is its default.
type Supplied struct {
	Description            string
	Modes, Models, Efforts []string
	Isolation              tool.Isolation
}

// catalogue is what a session can start.
type catalogue struct {
	config.Agents
	// Supplied hide the operator's types of the same names.
	Supplied map[string]Supplied
}

// entry is a choice that has been resolved.
type entry struct {
	tool.AgentChoice
	explicit     []string
	instructions string
	// command is empty for an agent that runs in this process.
	command []string
	profile string
}

func (c catalogue) names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(c.Types)), maps.Keys(c.Supplied))
	slices.Sort(names)
	return slices.Compact(names)
}

func (c catalogue) lookup(name string) (t config.AgentType, harnesses map[string]config.Harness, found bool) {
	s, supplied := c.Supplied[name]
	if !supplied {
		t, found = c.Types[name]
		return t, c.Harnesses, found
	}
	t = config.AgentType{
		Description: s.Description, Harnesses: []string{inProcess}, Isolation: s.Isolation,
		Mode: cmp.Or(s.Modes...), Model: cmp.Or(s.Models...), Effort: cmp.Or(s.Efforts...),
	}
	return t, map[string]config.Harness{inProcess: {Modes: s.Modes, Models: s.Models, Efforts: s.Efforts}}, true
}

// resolve fills in the defaults. It never puts another value in the place of
// one that was asked for.
func (c catalogue) resolve(choice tool.AgentChoice) (entry, error) {
	t, harnesses, found := c.lookup(choice.Type)
	if names := c.names(); len(names) == 0 {
		return entry{}, fault.New(fault.Unsupported, "no agents are configured, so there is nobody to delegate to").
			WithHint("the operator can add them under [agents] in config.toml")
	} else if !found {
		return entry{}, notOffered("berth", "agent type", choice.Type, names)
	}
	e := entry{AgentChoice: choice, instructions: t.Instructions}
	given := []string{choice.Harness, choice.Mode, choice.Model, choice.Effort, string(choice.Isolation)}
	for i, what := range []string{"harness", "mode", "model", "effort", "isolation"} {
		if given[i] != "" {
			e.explicit = append(e.explicit, what)
		}
	}
	if e.Harness == "" {
		// A model that only one of the harnesses has is a way to choose that one.
		hasModel := func(h string) bool { return slices.Contains(harnesses[h].Models, choice.Model) }
		e.Harness = t.Harnesses[max(0, slices.IndexFunc(t.Harnesses, hasModel))]
	} else if !slices.Contains(t.Harnesses, e.Harness) {
		return entry{}, notOffered(choice.Type, "harness", e.Harness, t.Harnesses)
	}
	h := harnesses[e.Harness]
	e.command, e.profile = h.Command, h.Profile
	for _, field := range []struct {
		what     string
		value    *string
		fallback string
		offered  []string
	}{
		{"mode", &e.Mode, t.Mode, h.Modes},
		{"model", &e.Model, t.Model, h.Models},
		{"effort", &e.Effort, t.Effort, h.Efforts},
	} {
		if *field.value != "" && !slices.Contains(field.offered, *field.value) {
			return entry{}, notOffered(choice.Type+" on "+e.Harness, field.what, *field.value, field.offered)
		}
		if slices.Contains(field.offered, field.fallback) {
			*field.value = cmp.Or(*field.value, field.fallback)
		}
	}
	isolations := []string{string(tool.Fork), string(tool.Shared), string(tool.ReadOnly)}
	if t.Isolation == tool.ReadOnly {
		isolations = []string{string(tool.ReadOnly)}
	}
	e.Isolation = cmp.Or(e.Isolation, t.Isolation, tool.Fork)
	if !slices.Contains(isolations, string(e.Isolation)) {
		return entry{}, notOffered(choice.Type, "isolation", string(e.Isolation), isolations)
	}
	return e, nil
}

func notOffered(by, what, value string, offered []string) error {
	err := fault.New(fault.Invalid, "%s has no %s %.80q; no agent was started", by, what, value)
	if len(offered) == 0 {
		return err.WithHint("leave %s out", what)
	}
	return err.WithHint("choose from: %s", strings.Join(offered, ", "))
}

// describe lists the types for a model, a line each.
func (c catalogue) describe() (lines []string) {
	for _, name := range c.names() {
		t, harnesses, _ := c.lookup(name)
		line := fmt.Sprintf("- %s (%s): %s",
			name, cmp.Or(t.Isolation, tool.Fork), strings.Join(strings.Fields(t.Description), " "))
		for _, harness := range t.Harnesses {
			h, parts := harnesses[harness], []string{"harness " + harness}
			for i, values := range [][]string{h.Modes, h.Models, h.Efforts} {
				if len(values) > 0 {
					parts = append(parts, []string{"mode ", "model ", "effort "}[i]+strings.Join(values, "|"))
				}
			}
			line += " [" + strings.Join(parts, "; ") + "]"
		}
		lines = append(lines, line)
	}
	return lines
}

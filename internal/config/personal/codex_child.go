package personal

import (
	"slices"
	"strings"
)

const escalateAll = "Your own sandbox cannot start here, because you already run inside another. " +
	"So ask for escalated permissions for every command, also for one that only reads."

// codexChild keeps the commands of a child from failing for want of Codex's own sandbox. Its
// adapter sets that anew for each turn, from the session's mode.
func (p *planner) codexChild(settings *document) error {
	mode := p.Child.Mode
	if mode == "agent-full-access" {
		return nil
	}
	mayWrite := slices.Contains([]string{"", "agent", "workspace-write"}, mode)
	if !p.lists(codexSettings) || !mayWrite && !p.Child.ReadOnly {
		// The mode stays, since its parent's rules are to see each write.
		instructions := strings.TrimSpace(text(settings.root["developer_instructions"]) + "\n\n" + escalateAll)
		config, err := encode(p.clean("", object{"developer_instructions": instructions}), "")
		p.plan.Env = append(p.plan.Env, "CODEX_CONFIG="+strings.TrimSpace(string(config)))
		return err
	}
	defineConfined(settings)
	// With a profile, Codex wants its default spelt out. Another Codex in the workspace may go by that.
	if settings.root["sandbox_mode"] == nil && settings.root["default_permissions"] == nil {
		settings.root["default_permissions"] = ":read-only"
		if p.trusted {
			settings.root["default_permissions"] = ":workspace"
		}
	}
	p.keepCodexSettings(settings)
	p.plan.Env = append(p.plan.Env, "INITIAL_AGENT_MODE=permission-profile:"+confinedProfile)
	p.plan.ReplacesMode = true
	return nil
}

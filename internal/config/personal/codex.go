package personal

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config/profile"
)

const (
	codexSettings = "~/.codex/config.toml"
	codexHooks    = "~/.codex/hooks.json"
	codexPlugins  = "~/.codex/plugins"

	readOnly  = "read-only"
	noSandbox = "danger-full-access"

	// confinedProfile is a permission profile that needs no sandbox. Codex goes on asking with
	// it, whereas with [noSandbox] it grants itself what it would have asked for.
	confinedProfile = "berth-confined"
	confinedSetting = "permissions." + confinedProfile + `={filesystem={":root"="write"},network={enabled=true}}`
)

func defineConfined(settings *document) {
	defined, _ := parse(".toml", []byte(confinedSetting)) // it is valid
	merge(settings.root, defined.root)
}

func (p *planner) codex() error {
	settings := p.settings(codexSettings)
	projects := at(settings.root, "projects")
	levels := trust(p, func(checkout string) string { return text(at(projects, checkout)["trust_level"]) })
	p.trusted = levels[p.Root] == "trusted"
	if projects != nil {
		// The user's other projects are none of the sandbox's business.
		clear(projects)
		for dir, level := range levels {
			projects[dir] = object{"trust_level": level}
		}
	}
	if err := p.codexLayer(settings); err != nil {
		return err
	}
	if err := p.approvedHooks(p.settings(codexHooks)); err != nil {
		return err
	}
	if err := p.codexPlugins(settings); err != nil {
		return err
	}
	if err := p.projectHooks(".codex/hooks.json", ".codex/config.toml"); err != nil {
		return err
	}
	if err := p.systemHooks("/etc/codex/config.toml", "/etc/codex/requirements.toml"); err != nil {
		return err
	}
	mode := text(settings.root["sandbox_mode"])
	if settings.root["default_permissions"] == ":read-only" {
		mode = readOnly
	}
	if p.ownProgram() {
		return p.codexFlags(mode)
	}
	switch {
	case p.Nests:
	case p.Child != nil:
		return p.codexChild(settings)
	case p.lists(codexSettings) && mode != readOnly && mode != noSandbox:
		// A wrapper takes no flags, so the settings tell Codex.
		delete(settings.root, "sandbox_mode")
		settings.root["default_permissions"] = confinedProfile
		defineConfined(settings)
		// Its screen would start a server on a Unix socket, which the landlock level refuses.
		ensure(settings.root, "features")["daemon_auto_start"] = false
		p.keepCodexSettings(settings)
		p.noteNoNesting()
	}
	return nil
}

// keepCodexSettings has them written also for a user who has none.
func (p *planner) keepCodexSettings(settings *document) {
	settings.source, settings.setting = p.outside(codexSettings), codexSettings
	p.keep(settings)
}

// codexFlags takes the sandbox's mode as the settings have it.
func (p *planner) codexFlags(mode string) error {
	names := p.takeFlag("--profile", "-p")
	p.plan.Argv = slices.Clone(p.Argv)
	for _, name := range names {
		source := filepath.Join(p.outside("~/.codex/"), filepath.Base(name)+".config.toml")
		if !p.lists(codexSettings) || !exists(source) {
			continue
		}
		layer, err := load(source)
		if err != nil {
			return unreadable(err)
		}
		p.keep(layer)
		if err := p.codexLayer(layer); err != nil {
			return err
		}
		if own := text(layer.root["sandbox_mode"]); own != "" {
			mode = own
		}
	}
	if !p.Nests {
		p.codexWithoutSandbox(mode)
	}
	return nil
}

func (p *planner) codexLayer(d *document) error {
	p.servers(d, at(d.root, "mcp_servers"))
	p.variables(d, at(d.root, "shell_environment_policy", "set"))
	for _, provider := range at(d.root, "model_providers") {
		p.headers(d, text(at(provider)["base_url"]), at(provider, "http_headers"))
	}
	if d.root["notify"] != nil {
		notify := object{"command": d.root["notify"]}
		err := p.server(d, notify)
		d.root["notify"] = notify["command"]
		if err != nil {
			delete(d.root, "notify")
			p.note("your notify is left out: %v", err)
		}
	}
	if path := p.expandHome(text(d.root["model_instructions_file"])); filepath.Ext(path) != "" {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(d.source), path)
		}
		if err := p.copyIfThere(path); err != nil {
			return unreadable(err)
		}
	}
	return p.approvedHooks(d)
}

// approvedHooks readies a document's hooks. Codex runs one only if it has the digest of its
// command, so the user's approval has to follow a command whose paths have changed.
func (p *planner) approvedHooks(d *document) error {
	all := hooksIn(d)
	digest := func(h hook) string {
		return profile.CodexDigest(h.event, text(h.group["matcher"]), h.handler)
	}
	before := make([]string, len(all))
	for i, h := range all {
		before[i] = digest(h)
	}
	if err := p.hooks(d); err != nil {
		return err
	}
	settings := p.settings(codexSettings)
	settings.guarded = settings.guarded || d.guarded
	for i, h := range all {
		command := text(h.handler["command"])
		if command != "" {
			h.handler["command"] = p.relocate(command)
		}
		after := digest(h)
		h.handler["command"] = decided(p.relocate(command))
		if command == "" {
			delete(h.handler, "command")
		}
		for _, source := range slices.Compact([]string{d.source, resolved(d.source)}) {
			state := at(settings.root, "hooks", "state", source+":"+profile.CodexEvent(h.event)+":"+h.position)
			switch {
			case state == nil || after == before[i] || state["trusted_hash"] == after:
			case state["trusted_hash"] == before[i]:
				state["trusted_hash"] = after
			case slices.Contains(guardEvents, h.event) && state["enabled"] != false && command != "true":
				return p.guard(d, h.event, command).refuse(
					errors.New("your approval of it in Codex is not for the hook as it is now; review it with /hooks"))
			}
		}
	}
	return nil
}

// codexPlugins copies those that are enabled. Their hooks name files by a variable, and so
// stay as the user approved them.
func (p *planner) codexPlugins(settings *document) error {
	if !p.lists(codexPlugins) {
		return nil
	}
	plugins := at(settings.root, "plugins")
	for _, id := range keys(plugins) {
		name, market, _ := strings.Cut(id, "@")
		if isOff(at(plugins, id)) || !filepath.IsLocal(market+"/"+name) {
			continue
		}
		versions, _ := filepath.Glob(filepath.Join(p.outside(codexPlugins), "cache", market, name, "*"))
		for _, root := range versions {
			if err := p.plugin(root); err != nil {
				return err
			}
		}
	}
	for name, d := range p.documents {
		if !strings.HasPrefix(name, profile.Inside(codexPlugins)) {
			continue
		}
		original, _ := parse(d.source, d.text)
		now := hooksIn(d)
		for i, h := range hooksIn(original) {
			command, inside := text(h.handler["command"]), p.relocate(text(now[i].handler["command"]))
			if command != inside && !p.skips(command) && slices.Contains(guardEvents, h.event) {
				return p.guard(d, h.event, command).refuse(errors.New("it names a path that is another inside"))
			}
		}
	}
	return nil
}

var sandboxSetting = lazy(`^(-c=?|--config=)?(?:sandbox_mode|default_permissions)\s*=\s*["']?:?([\w-]+)`)

// codexWithoutSandbox tells Codex that it is confined already, or each of its commands would
// fail. Its approvals stay as they are, and berth takes over keeping it from writing.
func (p *planner) codexWithoutSandbox(mode string) {
	var kept []string
	for i, word := range p.plan.Argv {
		if word == "--" {
			kept = append(kept, p.plan.Argv[i:]...)
			break
		}
		match := sandboxSetting().FindStringSubmatch(word)
		switch {
		case word == "--yolo" || word == "--dangerously-bypass-approvals-and-sandbox":
			return
		case word == "--approve-for-me": // which would switch its sandbox on again
			kept, mode = append(kept, `--config=approvals_reviewer="auto_review"`), "workspace-write"
		case word == "-s"+readOnly || word == "-sworkspace-write" || word == "-s"+noSandbox:
			kept = append(kept, "--sandbox="+word[2:])
		case match != nil && match[1] != "":
			mode = match[2]
		case match != nil && i > 1 && (p.plan.Argv[i-1] == "-c" || p.plan.Argv[i-1] == "--config"):
			kept, mode = kept[:len(kept)-1], match[2]
		default:
			kept = append(kept, word)
		}
	}
	p.plan.Argv = kept
	for _, given := range p.takeFlag("--sandbox", "-s") {
		mode = given
	}
	if mode == noSandbox {
		p.addFlag("--sandbox=" + noSandbox)
		return
	}
	p.addFlag("--config=" + confinedSetting)
	p.addFlag(`--config=default_permissions="` + confinedProfile + `"`)
	p.plan.ReadOnly = mode == readOnly
	p.noteNoNesting()
}

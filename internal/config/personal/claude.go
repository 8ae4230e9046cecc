package personal

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
)

const (
	claudeSettings = "~/.claude/settings.json"
	claudePlugins  = "~/.claude/plugins"
	// claudeState has the user's MCP servers and trust, among their account and history.
	claudeState = "~/.claude.json"
)

func (p *planner) claude() error {
	if err := p.claudeState(); err != nil {
		return err
	}
	settings := p.settings(claudeSettings)
	if err := p.claudeLayer(settings); err != nil {
		return err
	}
	enabled := object{}
	merge(enabled, at(settings.root, "enabledPlugins"))
	for _, name := range []string{".claude/settings.json", ".claude/settings.local.json"} {
		if _, original, ok := p.inTree(name); ok {
			project, _ := load(original) // the agent reports one that it cannot read
			merge(enabled, at(project.root, "enabledPlugins"))
		}
	}
	if err := p.claudePlugins(enabled); err != nil {
		return err
	}
	if err := p.pageHooks(); err != nil {
		return err
	}
	if err := p.projectHooks(".claude/settings.json", ".claude/settings.local.json"); err != nil {
		return err
	}
	err := p.systemHooks("/etc/claude-code/managed-settings.json",
		"/Library/Application Support/ClaudeCode/managed-settings.json")
	if err != nil || !p.ownProgram() {
		return err
	}
	return p.claudeFlags()
}

// claudeLayer readies one layer of settings.
func (p *planner) claudeLayer(d *document) error {
	p.variables(d, at(d.root, "env"))
	for _, setting := range []string{"statusLine", "subagentStatusLine", "fileSuggestion"} {
		p.helper(d, setting, at(d.root, setting), "command")
	}
	// What these print is a credential. The user's own key is fetched on the host.
	if helper := text(d.root["apiKeyHelper"]); helper != "" && d.setting != "" && p.Caller.Local {
		key := strings.TrimSpace(askHost(p.ctx, p.Caller.Env, "/bin/sh", "-c", helper))
		if inside, ok := p.Sandbox.Variable("ANTHROPIC_API_KEY", key); ok && key != "" {
			d.root["apiKeyHelper"] = decided("echo " + shellword.Quote(inside))
		}
	}
	for _, setting := range []string{"apiKeyHelper", "awsCredentialExport", "otelHeadersHelper"} {
		if text(d.root[setting]) != "" {
			delete(d.root, setting)
			p.note("your %s is left out, since it gives out a credential; set a variable of the profile", setting)
		}
	}
	if sandbox := at(d.root, "sandbox"); sandbox["enabled"] == true && !p.Nests {
		sandbox["enabled"] = false
		p.noteNoNesting()
	}
	return p.hooks(d)
}

func (p *planner) noteNoNesting() {
	p.note("%s's own sandbox cannot start inside this one, so it is off; berth's still confines it", p.Profile.Name)
}

// claudeState takes from the user's state only what they have chosen.
func (p *planner) claudeState() error {
	if !p.lists(claudeState) {
		return nil
	}
	theirs, err := load(p.outside(claudeState))
	if err != nil {
		return unreadable(err)
	}
	projects := at(theirs.root, "projects")
	trusted := trust(p, func(checkout string) bool {
		for dir := checkout; ; dir = filepath.Dir(dir) {
			if at(projects, dir)["hasTrustDialogAccepted"] == true {
				return true
			}
			if dir == filepath.Dir(dir) {
				return false
			}
		}
	})
	p.trusted = trusted[p.Root]
	p.servers(theirs, at(theirs.root, "mcpServers"))
	for _, tree := range p.Trees {
		p.servers(theirs, at(projects, tree.Checkout, "mcpServers"))
	}
	take := func(into, from object, names string) {
		for name := range strings.FieldsSeq(names) {
			if value, set := from[name]; set {
				into[name] = p.clean(name, value)
			}
		}
	}
	return p.amend(claudeState, func(state object) {
		take(state, theirs.root, "mcpServers theme editorMode bypassPermissionsModeAccepted")
		for _, tree := range p.Trees {
			if project := at(projects, tree.Checkout); project != nil {
				take(ensure(state, "projects", tree.Path), project, "mcpServers allowedTools enabledMcpjsonServers "+
					"disabledMcpjsonServers disabledMcpServers hasClaudeMdExternalIncludesApproved")
			}
		}
		for dir := range trusted {
			ensure(state, "projects", dir)["hasTrustDialogAccepted"] = true
		}
		p.approveKey(theirs.root, state)
	})
}

// approveKey carries the user's approval of an API key over to its placeholder. Claude Code
// knows a key by its end.
func (p *planner) approveKey(theirs, state object) {
	end := func(key string) any { return key[max(0, len(key)-20):] }
	key, set := p.Caller.Secrets.Lookup("ANTHROPIC_API_KEY")
	inside := p.Variables.Get("ANTHROPIC_API_KEY")
	for _, answer := range []string{"approved", "rejected"} {
		if set && inside != "" && slices.Contains(list(at(theirs, "customApiKeyResponses")[answer]), end(key)) {
			state["customApiKeyResponses"] = object{answer: []any{end(inside)}}
		}
	}
}

// claudePlugins copies those that are enabled, and of each marketplace only its catalogue.
func (p *planner) claudePlugins(enabled object) error {
	if !p.lists(claudePlugins) {
		return nil
	}
	installed, err := load(filepath.Join(p.outside(claudePlugins), "installed_plugins.json"))
	markets, other := load(filepath.Join(p.outside(claudePlugins), "known_marketplaces.json"))
	if err = errors.Join(err, other); err != nil {
		return unreadable(err)
	}
	plugins := at(installed.root, "plugins")
	for _, id := range keys(plugins) {
		_, from, _ := strings.Cut(id, "@")
		market := text(at(markets.root, from)["installLocation"])
		var kept []any
		for _, entry := range list(plugins[id]) {
			_, _, here := p.inTree(cmp.Or(text(at(entry)["projectPath"]), "."))
			if enabled[id] == nil || enabled[id] == false || !here && at(entry)["projectPath"] != nil {
				continue
			}
			kept = append(kept, entry)
			roots := []string{text(at(entry)["installPath"])}
			// One from a marketplace that is a folder is read in place.
			if at(markets.root, from, "source")["source"] == "directory" {
				roots = append(roots, sourceOf(market, id))
			}
			for _, root := range roots {
				if err := p.plugin(root); err != nil {
					return err
				}
			}
		}
		plugins[id] = kept
		if kept == nil {
			delete(plugins, id)
		}
	}
	for _, name := range keys(markets.root) {
		market := text(at(markets.root, name)["installLocation"])
		if _, _, ours := p.inTree(market); ours {
			continue
		}
		if err := p.copyIfThere(filepath.Join(market, ".claude-plugin", "marketplace.json")); err != nil {
			return unreadable(err)
		}
		p.move(market, p.inside(p.nameOf(market)))
	}
	for _, d := range []*document{installed, markets} {
		if len(d.text) > 0 {
			p.keep(d)
		}
	}
	return nil
}

// sourceOf returns the folder of a plug-in within its marketplace, or "".
func sourceOf(market, id string) string {
	name, _, _ := strings.Cut(id, "@")
	catalogue, _ := load(filepath.Join(market, ".claude-plugin", "marketplace.json")) // the agent reports a bad one
	for _, entry := range list(catalogue.root["plugins"]) {
		if source := text(at(entry)["source"]); at(entry)["name"] == name && filepath.IsLocal(source) {
			return filepath.Join(market, source)
		}
	}
	return ""
}

// claudeFlags makes one --settings of all that there are, since only the last would count.
func (p *planner) claudeFlags() error {
	var layers []*document
	// The user's settings for this project are ignored by git, so the workspace may lack them.
	if place, original, ok := p.inTree(".claude/settings.local.json"); ok && p.Sandbox.Read(place) == nil &&
		p.lists(claudeSettings) {
		local, err := load(original)
		if err != nil {
			return unreadable(err)
		}
		local.foreign = !p.trusted
		layers = append(layers, local)
	}
	for _, value := range p.takeFlag("--settings") {
		d, err := p.flagDocument("--settings", value)
		if err != nil {
			return err
		}
		layers = append(layers, d)
	}
	merged := object{}
	for _, d := range layers {
		if err := p.claudeLayer(d); err != nil {
			return err
		}
		merge(merged, d.root)
	}
	if !p.Nests {
		ensure(merged, "sandbox")["enabled"] = false
	}
	if err := p.claudeFileFlags(); err != nil || len(merged) == 0 {
		return err
	}
	return p.addDocumentFlag("--settings", merged)
}

// claudeFileFlags brings in what --mcp-config and --plugin-dir name.
func (p *planner) claudeFileFlags() error {
	// Without an equals sign, this flag takes all the words up to the next one.
	argv := p.plan.Argv
	for i := 1; i+2 < len(argv) && argv[i] != "--"; i++ {
		if argv[i] == "--mcp-config" && !strings.HasPrefix(argv[i+2], "-") {
			argv = slices.Insert(argv, i+2, "--mcp-config")
		}
	}
	p.plan.Argv = argv
	for _, value := range slices.Backward(p.takeFlag("--mcp-config")) {
		d, err := p.flagDocument("--mcp-config", value)
		if err != nil {
			return err
		}
		p.servers(d, at(d.root, "mcpServers"))
		if err := p.addDocumentFlag("--mcp-config", d.root); err != nil {
			return err
		}
	}
	for _, dir := range slices.Backward(p.takeFlag("--plugin-dir")) {
		dir = p.expandHome(dir)
		if _, _, ours := p.inTree(dir); !ours && p.Caller.Local {
			if err := p.plugin(dir); err != nil {
				return err
			}
		}
		p.addFlag("--plugin-dir=" + p.relocate(dir))
	}
	return nil
}

func (p *planner) addDocumentFlag(flag string, root object) error {
	content, err := encode(p.clean(flag, root), "")
	p.addFlag(flag + "=" + strings.TrimSpace(string(content)))
	return err
}

// flagDocument reads a flag's value, which is JSON or a file of the workspace or of the user.
func (p *planner) flagDocument(flag, value string) (*document, error) {
	source, content, foreign := flag, []byte(value), !p.Caller.Local
	var err error
	if !strings.HasPrefix(strings.TrimSpace(value), "{") {
		source, content = p.expandHome(value), nil
		place, original, ours := p.inTree(source)
		if !filepath.IsAbs(source) && !ours {
			source = filepath.Join(p.Dir, source)
		}
		if ours {
			source, content, foreign = original, p.Sandbox.Read(place), true
		}
		if p.Caller.Local && !strings.HasPrefix(source, p.Root) {
			var theirs []byte
			theirs, err = readText(source)
			if content == nil || string(content) == string(theirs) {
				content, foreign = theirs, ours && !p.trusted
			}
		}
		if content == nil && err == nil {
			content, foreign = p.Sandbox.Read(source), true
		}
		if content == nil && err == nil {
			err = errors.New(value + " does not exist")
		}
	}
	d, invalid := parse(source, content)
	if err = cmp.Or(err, invalid); err != nil {
		return nil, fault.New(fault.Invalid, "the agent was not started, because of its %s: %w", flag, err).
			WithHint("give JSON, or a file that has it")
	}
	d.foreign = foreign
	return d, nil
}

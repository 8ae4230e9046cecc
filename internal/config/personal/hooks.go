package personal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/config/profile"
)

// guardEvents are those at which a hook can refuse an action before it happens. An agent
// goes ahead if such a hook fails to run.
var guardEvents = []string{
	"PreToolUse", "PermissionRequest", "UserPromptSubmit", "UserPromptExpansion", "ConfigChange",
	"BeforeTool", "BeforeAgent", "BeforeModel", "BeforeToolSelection",
}

// Guard is a hook that can refuse an action.
type Guard struct {
	// Command is for a shell inside, with Env added and Input to read.
	Command string
	Env     []string
	Input   string

	profile, event, shown, source string
}

var lacksSomething = lazy(
	`(?i)(:|command) not found|no such file|no module named|cannot find (module|package)|can't open|` +
		`cannot open|cannot load such file|failed to (fetch|download)|npm error`)

// Judge fails if a trial shows that the guard cannot run. Refusing the trial's action is no failure.
func (g Guard) Judge(exitCode int, output string) error {
	for line := range strings.Lines(output) {
		if exitCode != 0 && lacksSomething().MatchString(line) {
			return g.refuse(fmt.Errorf("tried there, it said %.200q", strings.TrimSpace(line)))
		}
	}
	if exitCode == 126 || exitCode == 127 {
		return g.refuse(fmt.Errorf("tried there, it ended with status %d", exitCode))
	}
	return nil
}

func (g Guard) refuse(reason error) error {
	return fault.New(fault.Unsupported, "the agent was not started, because your %s guard %.120q in %s "+
		"would not work in the sandbox: %v", g.event, g.shown, g.source, reason).
		WithHint(
			"in config.toml, add what it needs to sandbox.read or to extra_settings under [run.%s], or to the image\n"+
				"to run without it, list a part of its command in skip_hooks there", g.profile)
}

func (p *planner) guard(d *document, event, shown string) Guard {
	return Guard{profile: p.Profile.Name, event: event, shown: redact(shown), source: p.short(d.source)}
}

func (p *planner) skips(hook string) bool {
	return slices.ContainsFunc(p.Profile.SkipHooks, func(part string) bool { return strings.Contains(hook, part) })
}

// hook is one handler in a document.
type hook struct {
	event          string
	group, handler object
	// position is the group's index and the handler's.
	position string
}

func hooksIn(d *document) (all []hook) {
	events := at(d.root, "hooks")
	for _, event := range keys(events) {
		for i, group := range list(events[event]) {
			for j, handler := range list(at(group)["hooks"]) {
				if at(handler) != nil {
					all = append(all, hook{event, at(group), at(handler), fmt.Sprintf("%d:%d", i, j)})
				}
			}
		}
	}
	return all
}

// hooks brings in what a document's hooks run. One that cannot work is switched off,
// unless it is a guard.
func (p *planner) hooks(d *document) error {
	for _, h := range hooksIn(d) {
		shown := cmp.Or(text(h.handler["command"]), text(h.handler["url"]), text(h.handler["server"]))
		if shown == "" || profile.IsOwnHook(shown) {
			continue
		}
		guards := slices.Contains(guardEvents, h.event) && h.handler["async"] != true
		if !p.skips(shown) {
			err := p.handler(d, h, guards)
			if err == nil {
				d.guarded = d.guarded || guards
				continue
			}
			if guards {
				return p.guard(d, h.event, shown).refuse(err)
			}
			if !d.fixed {
				p.note("your %s hook %.60q does not run here: %v", h.event, redact(shown), err)
			}
		}
		// It keeps its place, by which Codex knows the others.
		clear(h.handler)
		h.handler["type"], h.handler["command"] = "command", "true"
	}
	return nil
}

func (p *planner) handler(d *document, h hook, guards bool) error {
	if address := text(h.handler["url"]); address != "" {
		if hasLogin(address) || !p.Sandbox.Reaches(address) {
			return errors.New("its URL has a credential, or is not among the profile's hosts or host_ports")
		}
		p.headers(d, address, at(h.handler, "headers"))
		return nil
	}
	if slices.Contains(p.dropped, text(h.handler["server"])) {
		return errors.New("its MCP server is left out")
	}
	command := text(h.handler["command"])
	if redact(command) != command {
		return errors.New("its command has a credential in it")
	}
	var err error
	if _, direct := h.handler["args"]; direct {
		err = p.server(d, h.handler)
		command = shellword.Quote(text(h.handler["command"]))
		for _, word := range list(h.handler["args"]) {
			command += " " + shellword.Quote(text(word))
		}
		command = reference().ReplaceAllStringFunc(command, func(v string) string { return `'"` + v + `"'` })
	} else if command != "" {
		command, err = p.shell(d, command, guards)
		h.handler["command"] = command
	}
	// What a repository has is not run before the agent chooses to.
	if err == nil && guards && command != "" && !d.fixed && !d.foreign {
		p.plan.Guards = append(p.plan.Guards, p.trial(d, h, command))
	}
	return err
}

// trial asks a guard about an action that does nothing.
func (p *planner) trial(d *document, h hook, command string) Guard {
	g := p.guard(d, h.event, command)
	tool := "Bash"
	if p.Profile.Name == profile.Gemini {
		tool = "run_shell_command"
	}
	input, _ := encode(object{ // strings always have a JSON form
		"hook_event_name": h.event, "session_id": "berth-trial", "transcript_path": "/dev/null", "cwd": p.Dir,
		"prompt": "true", "tool_name": tool, "tool_input": object{"command": "true"},
	}, "")
	g.Command, g.Input = p.relocate(command), string(input)
	g.Env = []string{"CLAUDE_PROJECT_DIR=" + p.Dir, "GEMINI_PROJECT_DIR=" + p.Dir}
	for name, value := range d.vars {
		g.Env = append(g.Env, name+"="+p.relocate(value))
	}
	return g
}

// helper readies a setting that holds a command, such as a status line's, or leaves it out.
func (p *planner) helper(d *document, setting string, table object, key string) {
	command := text(table[key])
	if command == "" {
		return
	}
	inside, err := p.shell(d, command, false)
	table[key] = inside
	if err != nil {
		delete(d.root, setting)
		p.note("your %s is left out: %v", setting, err)
	}
}

// projectHooks checks the hooks of files in the workspace, which berth leaves as they are.
func (p *planner) projectHooks(names ...string) error {
	for _, name := range names {
		source := filepath.Join(p.Dir, name)
		d, _ := parse(source, p.Sandbox.Read(source)) // the agent reports one that it cannot read
		// The sandbox can write it, so it may name only those of the user's files that the original does.
		if _, original, ok := p.inTree(source); ok && p.trusted {
			theirs, _ := load(original)
			theirs.fixed = true
			for _, h := range hooksIn(theirs) {
				// Judged below.
				_, _ = p.shell(theirs, text(h.handler["command"]), slices.Contains(guardEvents, h.event))
			}
		}
		d.foreign, d.fixed = true, true
		if err := p.hooks(d); err != nil {
			return err
		}
	}
	return nil
}

// systemHooks checks the guards of an administrator, which the agent looks for in one place.
func (p *planner) systemHooks(paths ...string) error {
	for _, path := range paths {
		d, _ := load(path) // the agent reports one that it cannot read
		d.fixed = true
		for _, h := range hooksIn(d) {
			shown := cmp.Or(text(h.handler["command"]), text(h.handler["url"]))
			if slices.Contains(guardEvents, h.event) && !p.skips(shown) && !p.Sandbox.Has(path) {
				return p.guard(d, h.event, shown).refuse(errors.New("the sandbox does not have that file"))
			}
		}
		if err := p.hooks(d); err != nil {
			return err
		}
	}
	return nil
}

// pageHooks checks the hooks at the top of the skills and sub-agents that have been copied.
func (p *planner) pageHooks() error {
	var names []string
	for name, file := range p.plan.Files {
		if file.Content != nil && (filepath.Base(name) == "SKILL.md" ||
			filepath.Ext(name) == ".md" && strings.Contains(name, "/agents/")) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		source := p.outside("~/" + name)
		content, _ := readText(source) // copying reports one that cannot be read
		front, _, _ := bytes.Cut(bytes.TrimPrefix(content, []byte("\ufeff")), []byte("\n---"))
		d := &document{source: source, fixed: true}
		if !bytes.Contains(front, []byte("\nhooks:")) || yaml.Unmarshal(front, &d.root) != nil {
			continue
		}
		if err := p.hooks(d); err != nil {
			return err
		}
	}
	return nil
}

// plugin copies one, and readies its hooks and MCP servers. They are in its manifest, in
// files that the manifest names, or at the usual places.
func (p *planner) plugin(root string) error {
	if err := p.copyIfThere(root); err != nil {
		return unreadable(err)
	}
	vars := map[string]string{"CLAUDE_PLUGIN_ROOT": root, "PLUGIN_ROOT": root, "extensionPath": root}
	names := []string{
		".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "gemini-extension.json", ".mcp.json",
		"hooks/hooks.json",
	}
	for i := 0; i < len(names); i++ {
		source := filepath.Join(root, names[i])
		d, err := load(source)
		if err != nil || p.plan.Files[p.nameOf(source)] == nil || p.documents[p.nameOf(source)] != nil {
			continue // the agent reports one that it cannot read
		}
		for _, key := range []string{"hooks", "mcpServers"} {
			for _, name := range append(list(d.root[key]), d.root[key]) {
				if filepath.IsLocal(text(name)) {
					names = append(names, text(name))
				}
			}
		}
		if at(d.root, "hooks") == nil && at(d.root, "mcpServers") == nil && names[i] != ".mcp.json" {
			continue
		}
		d.vars = vars
		if p.Profile.Name == profile.Gemini {
			for _, h := range hooksIn(d) {
				h.handler["command"] = strings.ReplaceAll(text(h.handler["command"]), "${/}", "/")
			}
		}
		if names[i] == ".mcp.json" && at(d.root, "mcpServers") == nil {
			p.servers(d, d.root)
		}
		p.servers(d, at(d.root, "mcpServers"))
		if err := p.hooks(d); err != nil {
			return err
		}
		p.keep(d)
	}
	return nil
}

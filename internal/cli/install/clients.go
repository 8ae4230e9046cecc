package install

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
)

// The arguments of berth hook.
const (
	WorktreeCreate = "worktree-create"
	WorktreeRemove = "worktree-remove"
)

// hookSeconds leaves time for a repository's set-up.
const hookSeconds = 1800

// Clients lists what can be installed for.
func Clients() []string { return []string{"claude", "codex", "gemini", "cursor", "opencode"} }

type client struct {
	settings []settings
	note     string
}

// settings is a file, and how berth gets into it and out again.
type settings struct {
	path, holds string
	edit        editor
}

// editor adds berth to a file's text, or removes it.
type editor func(text, newline string, remove bool) (after string, notes []string, err error)

func lookUp(name, program string) (client, error) {
	const holds = "the MCP server"
	command := quote(program)
	switch name {
	case "claude":
		return client{
			note: "Claude Code asks you to approve the server when it next starts. " +
				"The hooks give claude --worktree a berth workspace, but no sandbox; berth run does that",
			settings: []settings{
				{".mcp.json", holds, jsonServer(mcpServers, `{"type":"stdio","command":`+command+`,"args":["mcp"]}`)},
				{".claude/settings.json", "the worktree hooks", worktreeHooks(program)},
			},
		}, nil
	case "codex":
		// Codex starts servers with few variables but those that are named.
		table := []string{
			"command = " + command, `args = ["mcp"]`,
			`env_vars = ["BERTH_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "BERTH_SANDBOX", ` +
				`"BERTH_SERVER", "BERTH_TOKEN", "BERTH_REPO"]`,
		}
		return client{
			note:     "Codex reads the file once you have told it to trust this project",
			settings: []settings{{".codex/config.toml", holds, tomlServer(table)}},
		}, nil
	case "gemini":
		// Gemini CLI keeps a variable with such a name from a server, unless the settings pass it on.
		server := `{"command":` + command + `,"args":["mcp"],"env":{"BERTH_TOKEN":"${BERTH_TOKEN:-}"}}`
		return client{
			note:     "Gemini CLI reads the file once you have told it to trust this folder",
			settings: []settings{{".gemini/settings.json", holds, jsonServer(mcpServers, server)}},
		}, nil
	case "cursor":
		// Cursor does not start servers in the project.
		server := `{"type":"stdio","command":` + command + `,"args":["-C","${workspaceFolder}","mcp"]}`
		return client{
			note:     "turn the server on in Cursor's MCP settings",
			settings: []settings{{".cursor/mcp.json", holds, jsonServer(mcpServers, server)}},
		}, nil
	case "opencode":
		server := `{"type":"local","command":[` + command + `,"mcp"]}`
		return client{
			note:     "opencode reads the file when it next starts",
			settings: []settings{{"opencode.json", holds, jsonServer("mcp", server)}},
		}, nil
	}
	return client{}, fault.New(fault.Invalid, "berth cannot install itself for %.40q", name).
		WithHint("choose one of %s; give any other client the command berth mcp", strings.Join(Clients(), ", "))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always has a JSON form, which TOML reads too
	return string(quoted)
}

const (
	keptServer = "a server named berth is there already, and stays as it is; --remove takes it out"
	otherHook  = "the project has another WorktreeCreate hook, and Claude Code runs both; keep only one"
)

// mcpServers is the usual name of the object that lists servers.
const mcpServers = "mcpServers"

func jsonServer(object, server string) editor {
	return editJSON(func(d *document, remove bool) (notes []string, err error) {
		if remove {
			d.removeMember(object, "berth")
			return nil, nil
		}
		servers, err := d.container('{', object)
		if err != nil {
			return nil, err
		}
		if present := member(servers.value, "berth"); present == nil {
			d.add(servers, "berth", server)
		} else if compact(*present) != server {
			notes = append(notes, keptServer)
		}
		return notes, nil
	})
}

func worktreeHooks(program string) editor {
	return editJSON(func(d *document, remove bool) (notes []string, err error) {
		word := shellword.Quote(program)
		for _, hook := range [][2]string{{"WorktreeCreate", WorktreeCreate}, {"WorktreeRemove", WorktreeRemove}} {
			event, args := hook[0], " hook "+hook[1]
			isOurs := func(handler *hujson.Value) bool {
				command := member(handler, "command")
				return command != nil && (strings.HasSuffix(compact(*command), "berth"+args+`"`) ||
					strings.HasSuffix(compact(*command), "berth'"+args+`"`) || compact(*command) == quote(word+args))
			}
			if remove {
				d.removeHooks(event, isOurs)
				continue
			}
			groups, err := d.container('[', "hooks", event)
			if err != nil {
				return nil, err
			}
			installed := false
			for _, group := range elements(groups.value) {
				for _, handler := range elements(member(group, "hooks")) {
					if isOurs(handler) {
						installed = true
					} else if hook[1] == WorktreeCreate {
						notes = []string{otherHook}
					}
				}
			}
			if !installed {
				d.add(groups, "", fmt.Sprintf(`{"hooks":[{"type":"command","command":%s,"timeout":%d}]}`,
					quote(word+args), hookSeconds))
			}
		}
		return notes, nil
	})
}

// removeHooks takes out an event's handlers that are ours, and whatever that
// leaves empty.
func (d *document) removeHooks(event string, isOurs func(*hujson.Value) bool) {
	groups := member(member(&d.root, "hooks"), event)
	emptied := d.drop(groups, func(_ string, group *hujson.Value) bool {
		return d.drop(member(group, "hooks"), func(_ string, handler *hujson.Value) bool { return isOurs(handler) })
	})
	if emptied {
		d.removeMember("hooks", event)
	}
}

package personal

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/profile"
)

func addressOf(server object) string { return cmp.Or(text(server["url"]), text(server["httpUrl"])) }

func isOff(entry object) bool { return entry["enabled"] == false || entry["disabled"] == true }

// servers readies a table of MCP servers, and leaves out each that cannot work inside.
func (p *planner) servers(d *document, table object) {
	for _, name := range keys(table) {
		server := at(table, name)
		if server == nil || name == "berth" {
			continue
		}
		if isOff(server) {
			// It may switch off a project's server of that name. Codex demands a command even so.
			table[name] = object{"enabled": false}
			if p.Profile.Name == profile.Codex {
				at(table, name)["command"] = "false"
			} else if p.Profile.Name != profile.Opencode {
				delete(table, name)
			}
		} else if err := p.server(d, server); err != nil {
			delete(table, name)
			p.dropped = append(p.dropped, name)
			p.note("your MCP server %s is left out: %v", name, err)
		} else if p.Profile.Name == profile.Codex && server["command"] != nil {
			server["env_vars"] = p.withNetworkVariables(server["env_vars"])
		}
	}
}

// withNetworkVariables adds to a list of the variables that an agent lets its servers have.
// Without these, a server reaches no host.
func (p *planner) withNetworkVariables(names any) []any {
	all := list(names)
	for _, name := range p.NetworkVariables {
		if !slices.ContainsFunc(all, func(other any) bool { return text(other) == name }) {
			all = append(all, name)
		}
	}
	return append([]any{}, all...)
}

func (p *planner) server(d *document, server object) error {
	if address := addressOf(server); address != "" {
		return p.remoteServer(d, server, address)
	}
	// opencode has the program and its arguments in one list.
	argv := slices.Concat(list(server["command"]), list(server["args"]))
	program, apart := server["command"].(string)
	if apart {
		argv = slices.Insert(argv, 0, any(program))
	}
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = text(word)
	}
	if hasLogin(words...) {
		return errors.New("its command line has a credential; pass that in a variable")
	}
	if err := p.commandLine(d, words, false); err != nil {
		return err
	}
	for i, word := range words {
		if word != text(argv[i]) {
			argv[i] = word
		}
	}
	if apart {
		server["command"] = argv[0]
		if len(argv) > 1 {
			server["args"] = argv[1:]
		}
	} else if len(argv) > 0 {
		server["command"] = argv
	}
	p.variables(d, at(server, "env"))
	p.variables(d, at(server, "environment"))
	for _, name := range list(server["env_vars"]) {
		p.passOn(d, text(name), p.Sandbox.Variable)
	}
	return nil
}

func (p *planner) remoteServer(d *document, server object, address string) error {
	if hasLogin(address) {
		return errors.New("its URL has a credential; pass that in a header")
	}
	if u, err := url.Parse(address); err == nil && u.Host != "" && !p.Sandbox.Reaches(address) {
		p.note("an MCP server of yours is at %s, which is not among the profile's hosts or host_ports", u.Host)
	}
	p.headers(d, address, at(server, "headers"))
	p.headers(d, address, at(server, "http_headers"))
	variables := object{"Authorization": server["bearer_token_env_var"]}
	merge(variables, at(server, "env_http_headers"))
	for _, header := range keys(variables) {
		p.passOn(d, text(variables[header]), func(_, value string) (string, bool) {
			return p.Sandbox.Header(address, header, value)
		})
	}
	if names := at(server, "env_http_headers"); names != nil {
		for header, name := range names {
			names[header] = decided(text(name))
		}
	}
	return nil
}

// passOn gives the agent a variable that Codex is to hand to a server. Only the user's
// own settings can ask for one.
func (p *planner) passOn(d *document, name string, conceal func(name, value string) (string, bool)) {
	value, set := p.Caller.Secrets.Lookup(name)
	if !set || d.foreign || p.Variables.Get(name) != "" || strings.HasPrefix(name, "BERTH_") {
		return
	}
	if inside, ok := conceal(name, value); ok {
		p.plan.Env = append(p.plan.Env, name+"="+inside)
	} else if secretName().MatchString(name) {
		p.withheld = append(p.withheld, name)
	}
}

// WithServers adds to a profile the public hosts of the MCP servers that the user has for every
// project, so that these are confirmed with the rest.
func WithServers(env caller.Environ, of profile.Profile) profile.Profile {
	if !of.WithServers {
		return of
	}
	var hosts []string
	for _, setting := range of.Settings {
		if setting != claudeState && !slices.Contains(documents, setting) {
			continue
		}
		d, _ := load(profile.Outside(env, setting)) // Prepare reports one that cannot be read
		for _, table := range []string{"mcpServers", "mcp_servers", "mcp"} {
			for _, server := range at(d.root, table) {
				address := addressOf(at(server))
				u, err := url.Parse(address)
				if err == nil && u.Scheme == "https" && isPublicName(u.Hostname()) && !isOff(at(server)) &&
					!hasLogin(address) {
					hosts = append(hosts, strings.ToLower(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443"))))
				}
			}
		}
	}
	slices.Sort(hosts)
	hosts = slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return slices.Contains(of.Hosts, host) })
	of.Hosts = slices.Concat(of.Hosts, hosts)
	return of
}

var hostName = lazy(`(?i)^([a-z0-9-]+\.)+[a-z]{2,}$`)

func isPublicName(host string) bool {
	return hostName().MatchString(host) && !strings.HasSuffix(strings.ToLower(host), ".localhost")
}

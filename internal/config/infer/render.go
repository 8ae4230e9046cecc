package infer

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config/contract"
)

// page is TOML that is being written.
type page struct{ strings.Builder }

func (p *page) say(lines ...string) {
	for _, line := range lines {
		p.WriteString(line + "\n")
	}
}

func (p *page) text(key, value string) {
	if value != "" {
		p.say(key + " = " + quote(value))
	}
}

func (p *page) list(key string, values []string) {
	if len(values) > 0 {
		p.say(key + " = " + quoteAll(values))
	}
}

func (p *page) command(table string, c contract.Command) {
	p.say("[[" + table + "]]")
	p.text("name", c.Name)
	p.text("run", c.Run)
	p.text("dir", c.Dir)
}

// quote relies on JSON's escapes being TOML's too.
func quote(value string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	return strings.ReplaceAll(strings.TrimSpace(out.String()), "\x7f", `\u007f`)
}

// word quotes text for any sh, which in a small image knows only plain quotes.
func word(text string) string {
	if text != "" && strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789-_./:@") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func quoteAll(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = quote(value)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func (d *drafter) render() string {
	var p page
	c := d.Contract
	p.say("# What makes a berth workspace ready. Every command runs in its sandbox.")
	if private := d.envFiles(); len(private) > 0 {
		p.say("", "# Ignored files to copy in. Agents can read what you list.", "# carry = "+quoteAll(private))
	}
	if len(c.Secrets) > 0 {
		p.say("", "# Variables to pass in from your shell, once berth trust has granted them.")
		p.list("secrets", c.Secrets)
	}
	p.say("", "# Run by berth validate, merge and race.")
	p.list("validate", c.Validate)
	if len(c.Validate) == 0 {
		p.say(`# validate = ["make test"]`)
	}
	p.say("", "# Run in order. With the same inputs, a step's outputs come from the cache.")
	for i, s := range c.Setup {
		if i > 0 {
			p.say("")
		}
		p.command("setup", s.Command)
		p.list("inputs", s.Inputs)
		p.list("outputs", s.Outputs)
	}
	if len(c.Setup) == 0 {
		p.say("# [[setup]]", `# run = "make deps"`)
	}
	p.say("", "# A workspace is ready when all of these pass.")
	for i, check := range c.Checks {
		if i > 0 {
			p.say("")
		}
		p.command("check", check)
	}
	if len(c.Checks) == 0 {
		p.say("# [[check]]", `# run = "make build"`)
	}
	if len(c.Env) > 0 {
		p.say("", "# Set for every command in the workspace.", "[env]")
		for _, name := range slices.Sorted(maps.Keys(c.Env)) {
			key := name
			if strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
				key = quote(name)
			}
			p.say(key + " = " + quote(c.Env[name]))
		}
	}
	if s := c.Sandbox; len(s.Hosts)+len(s.HostPorts) > 0 {
		p.say("", "# Your registries. They stay closed until berth trust has granted them.", "[sandbox]")
		p.list("hosts", s.Hosts)
		if len(s.HostPorts) > 0 {
			p.say("host_ports = " + strings.ReplaceAll(fmt.Sprint(s.HostPorts), " ", ", "))
		}
	}
	if c.Container.Image != "" {
		p.say("", "# For the docker and kubernetes providers.", "[container]")
		p.text("image", c.Container.Image)
	}
	return p.String()
}

// envFiles returns the ignored settings that the checkout probably needs.
func (d *drafter) envFiles() (found []string) {
	for _, name := range []string{".env", ".env.local", ".env.development.local", ".env.test.local"} {
		_, err := os.Lstat(filepath.Join(d.Root, name))
		if err == nil && !d.has(name) && !d.has(".worktreeinclude") {
			found = append(found, name)
		}
	}
	return found
}

package scaffold

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// A sandbox has neither the user's variables nor their home. So a registry that
// they chose there is both allowed and named in [env], and one that is a tool's
// default is only allowed.

// allow opens the way to a registry, and returns its URL without credentials,
// or "" if it is not a web address.
func (d *drafter) allow(address string) string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || strings.Contains(u.Host, "$") {
		return ""
	}
	port := cmp.Or(u.Port(), map[string]string{"https": "443", "http": "80"}[u.Scheme])
	if number, err := strconv.Atoi(port); err == nil && httpwire.Loopback(u.Host) {
		add(&d.Contract.Sandbox.HostPorts, number)
	} else {
		add(&d.Contract.Sandbox.Hosts, strings.TrimSuffix(u.Host, ":"+u.Port())+":"+port)
	}
	if u.User != nil || u.RawQuery != "" {
		d.note("your address for %s has credentials, which were left out; "+
			"name a variable that has them under secrets", u.Hostname())
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}

// choose allows the registries in a list of the user's, and has a variable name
// them. It reports whether there was a list.
func (d *drafter) choose(variable, list string) bool {
	list = strings.TrimSpace(list)
	if list == "" {
		return false
	}
	d.Contract.Env[variable] = regexp.MustCompile(`https?://[^\s,|]+`).ReplaceAllStringFunc(list, d.allow)
	return true
}

// allowLocked allows the hosts that a lock file makes its tool fetch from.
func (p project) allowLocked(lock, before string) {
	for _, address := range captures(regexp.QuoteMeta(before)+`(https?://[^"/]+)`, p.read(lock)) {
		p.allow(address)
	}
}

// captures returns what a pattern's group matches, at each place in text.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// ask returns what one of the user's tools prints, or "". It runs outside the
// repository, whose settings could make it run something else.
func (d *drafter) ask(argv ...string) string {
	ctx, cancel := context.WithTimeout(d.ctx, 20*time.Second)
	defer cancel()
	// env looks the program up on the caller's PATH.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", argv...)
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	cmd.Env = slices.Concat(d.env, caller.Inquiry(), []string{"COLUMNS=1000"})
	out, _ := cmd.Output()
	return strings.TrimSpace(string(out))
}

func (d *drafter) inHome(name string) string { return filepath.Join(d.env.Get("HOME"), name) }

// setting returns a key's last value in a file of KEY=VALUE or KEY: VALUE lines.
func setting(text, key string) (value string) {
	for line := range strings.Lines(text) {
		rest, ok := strings.CutPrefix(strings.TrimSpace(line), key)
		rest = strings.TrimSpace(rest)
		if ok && strings.IndexAny(rest, "=:") == 0 {
			value = strings.Trim(rest[1:], " \t\"'")
		}
	}
	return value
}

func (d *drafter) unknownRegistry(tool string) {
	d.note("your settings name no registry for %s; berth new names each host that it has to block, "+
		"for hosts under [sandbox]", tool)
}

func (d *drafter) goRegistries() {
	proxies := cmp.Or(d.env.Get("GOPROXY"), d.ask("go", "env", "GOPROXY"))
	if !d.choose("GOPROXY", proxies) {
		d.unknownRegistry("go")
	} else if proxies == d.ask("GOENV=off", "GOPROXY=", "go", "env", "GOPROXY") {
		delete(d.Contract.Env, "GOPROXY")
	}
}

func (p project) npmRegistries() {
	own := p.read(".npmrc")
	users := readText(cmp.Or(p.env.Get("npm_config_userconfig"), p.env.Get("NPM_CONFIG_USERCONFIG"),
		p.inHome(".npmrc")))
	chosen := cmp.Or(p.env.Get("npm_config_registry"), p.env.Get("NPM_CONFIG_REGISTRY"))
	if !p.choose("npm_config_registry", chosen) && p.allow(setting(own, "registry")) == "" &&
		!p.choose("npm_config_registry", setting(users, "registry")) &&
		p.allow(p.ask("npm", "config", "get", "registry")) == "" {
		p.unknownRegistry("npm")
	}
	for _, scope := range captures(`(?m)^\s*(@[\w.-]+):registry\b`, own+"\n"+users) {
		key := scope + ":registry"
		if p.allow(setting(own, key)) != "" || !strings.Contains(p.read("package.json"), `"`+scope+"/") {
			continue
		}
		// A scope cannot be named in a variable.
		if address := p.allow(setting(users, key)); address != "" {
			p.prepare("echo " + word(key+"="+address) + " >> ~/.npmrc")
		}
	}
	secrets := captures(`(?m)^[^#;\n]*_(?:authToken|auth|password)\s*=\s*"?\$\{([A-Za-z_]\w*)\}`, own)
	add(&p.Contract.Secrets, secrets...)
}

// prepare adds a step that sets up the sandbox's home, once.
func (d *drafter) prepare(run string) {
	if !slices.ContainsFunc(d.Contract.Setup, func(s contract.Setup) bool { return s.Run == run }) {
		d.Contract.Setup = append(d.Contract.Setup, contract.Setup{Command: contract.Command{Run: run}})
	}
}

func (p project) yarnRegistries() {
	const key, variable = "npmRegistryServer", "YARN_NPM_REGISTRY_SERVER"
	if !p.choose(variable, p.env.Get(variable)) && p.allow(setting(p.read(".yarnrc.yml"), key)) == "" &&
		!p.choose(variable, setting(readText(p.inHome(".yarnrc.yml")), key)) &&
		p.allow(p.ask("yarn", "config", "get", "registry")) == "" {
		p.unknownRegistry("yarn")
	}
}

func (d *drafter) pipRegistries(requirements string) {
	for _, address := range captures(`(?m)^\s*(?:-i|-f|--(?:extra-)?index-url|--find-links)[\s=]+(\S+)`, requirements) {
		d.allow(address)
	}
	users := ""
	xdg := filepath.Join(cmp.Or(d.env.Get("XDG_CONFIG_HOME"), d.inHome(".config")), "pip/pip.conf")
	for _, file := range []string{d.inHome(".pip/pip.conf"), xdg, d.env.Get("PIP_CONFIG_FILE")} {
		users += strings.ReplaceAll(readText(file), "index_url", "index-url") + "\n"
	}
	d.choose("PIP_EXTRA_INDEX_URL", cmp.Or(d.env.Get("PIP_EXTRA_INDEX_URL"), setting(users, "extra-index-url")))
	if d.choose("PIP_INDEX_URL", cmp.Or(d.env.Get("PIP_INDEX_URL"), setting(users, "index-url"))) {
		return
	}
	// Only its help says what pip's default is.
	usual := captures(`--index-url[^(]*\(default\s+(\S+)\)`, d.ask("python3", "-m", "pip", "install", "--help"))
	if usual == nil || d.allow(usual[0]) == "" {
		d.unknownRegistry("pip")
		return
	}
	d.note("pip's index may keep its files on a second host; berth new names it if it has to block it")
}

func (p project) cargoRegistries() {
	type config struct {
		Source map[string]struct {
			ReplaceWith string `toml:"replace-with"`
			Registry    string
		}
		Registries map[string]struct{ Index string }
	}
	var own, users config
	// A file that cargo itself cannot read names no registry.
	_ = toml.Unmarshal([]byte(p.read(".cargo/config.toml")), &own)
	home := cmp.Or(p.env.Get("CARGO_HOME"), p.inHome(".cargo"))
	_ = toml.Unmarshal([]byte(readText(filepath.Join(home, "config.toml"))), &users)
	mirror := func(c config) string {
		name := c.Source["crates-io"].ReplaceWith
		address, sparse := strings.CutPrefix(cmp.Or(c.Source[name].Registry, c.Registries[name].Index), "sparse+")
		address = p.allow(address)
		if sparse && address != "" {
			return "sparse+" + address
		}
		return address
	}
	for _, name := range slices.Sorted(maps.Keys(own.Registries)) {
		p.allow(strings.TrimPrefix(own.Registries[name].Index, "sparse+"))
	}
	if own.Source["crates-io"].ReplaceWith != "" {
		mirror(own)
	} else if address := mirror(users); address == "" {
		p.unknownRegistry("cargo")
	} else {
		// Cargo takes a replaced source from a file only.
		p.prepare(
			`mkdir -p "${CARGO_HOME:=$HOME/.cargo}" && printf '%s\n' 'source.crates-io.replace-with = "mirror"' ` +
				word("source.mirror.registry = "+quote(address)) + ` > "$CARGO_HOME/config.toml"`)
	}
}

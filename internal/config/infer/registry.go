package infer

import (
	"cmp"
	"encoding/json"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/config/managers"
)

// addRegistries asks for the hosts that the project installs from, and reports whether
// the user has a credential or a setting for one of them that the sandbox lacks.
func (p project) addRegistries() (private bool) {
	var addresses []string
	hasMain := false
	for _, f := range p.finds {
		untracked := p.untracked(f)
		private = private || len(untracked) > 0
		for _, text := range append(p.captures(f), untracked...) {
			// Java's property files escape the colon, and XML has no space after an address.
			found := managers.Addresses(strings.NewReplacer(`\:`, ":", "<", " ", ")", " ").Replace(text))
			addresses, hasMain = append(addresses, found...), hasMain || f.main && len(found) > 0
		}
	}
	for _, r := range p.drafter.settings.Of(p.manager.settings...) {
		addresses, hasMain = append(addresses, r.URL), hasMain || r.Main
	}
	for i := 0; !hasMain && i < len(p.defaults); i++ {
		found := p.answer(p.defaults[i])
		addresses, hasMain = append(addresses, found...), len(found) > 0
	}
	if p.more != nil {
		addresses = append(addresses, p.more(p, addresses)...)
	}
	if len(addresses) == 0 || !hasMain && len(p.defaults) > 0 {
		p.note("%s did not say which registry it uses; berth new names each host that it has to block", p.name)
	}
	var hosts []string
	for _, address := range addresses {
		add(&hosts, p.allow(address))
	}
	for _, f := range p.secrets {
		add(&p.Contract.Secrets, p.captures(f)...)
	}
	var lent []string
	for _, login := range p.logins {
		if slices.Contains(hosts, login.Authority()) {
			add(&lent, login.Authority())
		}
	}
	for _, host := range lent {
		p.note("your login for %s is used for reading; the workspace gets only a placeholder", host)
	}
	for _, c := range p.drafter.settings.Credentials {
		// Most logins for a tool's own registry are for publishing, and nothing tells them apart.
		if c.Host != "" && slices.Contains(hosts, c.Host) && !slices.Contains(lent, c.Host) {
			private = true
			p.note("your login for %s, in %s, stays outside the workspace", c.Host, c.Where)
		}
	}
	return private
}

// untracked returns the registries in a settings file of the project that git does not
// track, usually because it has a token. The tool must not turn to its default instead.
func (p project) untracked(f find) (found []string) {
	name := path.Join(p.dir, f.glob)
	if f.glob[0] != '.' || p.has(name) {
		return nil
	}
	for _, match := range regexp.MustCompile(f.pattern).FindAllStringSubmatch(p.text(name), -1) {
		found = append(found, match[1])
		p.note("%s names a registry, but git does not track it, so a workspace lacks it; "+
			"put that line in the file of the same name in your home", name)
	}
	return found
}

// allow opens the way to a web address, and returns its host as it was written.
func (d *drafter) allow(address string) string {
	u, err := url.Parse(strings.ToLower(address))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" {
		return ""
	}
	port := cmp.Or(u.Port(), map[string]string{"https": "443", "http": "80"}[u.Scheme])
	target := net.JoinHostPort(u.Hostname(), port)
	number, portErr := strconv.Atoi(port)
	_, err = gate.ParseRule("Net(" + target + ")")
	switch {
	case err != nil || portErr != nil || u.Hostname() == "" || strings.ContainsAny(target, "$*"):
		return ""
	case u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback():
		add(&d.Contract.Sandbox.HostPorts, number)
	default:
		add(&d.Contract.Sandbox.Hosts, target)
	}
	return u.Host
}

// goHosts returns Go's proxies, its checksum database, and the hosts of the modules
// that it fetches from neither.
func goHosts(p project, _ []string) []string {
	var env struct{ GOPROXY, GOSUMDB, GONOPROXY string }
	// Without Go there is no answer, and a note says so.
	_ = json.Unmarshal([]byte(p.printed(p.ctx, nil, "go", "env", "-json", "GOPROXY", "GOSUMDB", "GONOPROXY")), &env)
	addresses := managers.Addresses(env.GOPROXY)
	if name, address, _ := strings.Cut(env.GOSUMDB, " "); name != "off" && name != "" {
		name, _, _ = strings.Cut(name, "+")
		addresses = append(addresses, managers.Addresses(cmp.Or(address, "https://"+name))...)
	}
	for _, module := range p.captures(find{glob: "go.mod", pattern: `(?m)([\w.-]+\.\w+/\S+) v\d`}) {
		segments := strings.Split(module, "/")
		direct := slices.ContainsFunc(strings.Split(env.GONOPROXY, ","), func(glob string) bool {
			glob = strings.TrimSuffix(glob, "/")
			matches, _ := path.Match(glob, path.Join(segments[:min(len(segments), strings.Count(glob, "/")+1)]...))
			return matches
		})
		if direct || env.GOPROXY == "direct" {
			addresses = append(addresses, "https://"+segments[0])
		}
	}
	return addresses
}

// cargoFileHosts returns where the registries keep their crates, which Cargo has noted
// for each one that it has used.
func cargoFileHosts(p project, registries []string) (addresses []string) {
	indexes := filepath.Join(cmp.Or(p.drafter.env.Get("CARGO_HOME"), p.drafter.env.Get("HOME")+"/.cargo"),
		"registry/index")
	entries, _ := os.ReadDir(indexes)
	for _, entry := range entries {
		used := slices.ContainsFunc(registries, func(address string) bool {
			u, err := url.Parse(address)
			return err == nil && strings.HasPrefix(entry.Name(), u.Hostname()+"-")
		})
		var index struct{ DL string }
		if used && json.Unmarshal([]byte(readText(filepath.Join(indexes, entry.Name(), "config.json"))),
			&index) == nil {
			addresses = append(addresses, managers.Addresses(index.DL)...)
		}
	}
	return addresses
}

// bundlerIndexes returns the index of each source, which Bundler may look for on
// another host.
func bundlerIndexes(p project, sources []string) []string {
	const script = `ARGV.each { |source|
  fetcher = Bundler::Fetcher::Base.allocate
  fetcher.instance_variable_set(:@remote, Struct.new(:uri).new(URI(source)))
  puts fetcher.fetch_uri }`
	return p.answer(ask(append([]string{"ruby", "-rbundler", "-ruri", "-e", script, "--"}, sources...)...))
}

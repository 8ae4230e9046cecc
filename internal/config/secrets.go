package config

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/config/tomlfile"
)

// Secrets binds secrets to hosts, by the name of their variable. It gives none to
// anyone: a trusted contract or an agent's profile does that.
type Secrets map[string]Secret

// Secret says where a placeholder becomes the value.
type Secret struct {
	// Hosts are as [ParseSecretHost] takes them.
	Hosts []string `toml:"hosts"`
	// Path, if set, limits it to URLs beneath that path.
	Path string `toml:"path"`
	// ReadOnly limits it to requests that change nothing.
	ReadOnly bool `toml:"read_only"`
	// Headers may carry it, besides the usual authentication headers.
	Headers []string `toml:"headers"`
}

func (s Secrets) check(f tomlfile.File) error {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		key := "secrets." + name
		if name == "" || strings.ContainsAny(name, "= \x00") {
			return f.Invalid(key, "this is not the name of a variable").
				WithHint("give the name alone; its value comes from your environment")
		}
		if err := s[name].check(f, key); err != nil {
			return err
		}
	}
	return nil
}

func (s Secret) check(f tomlfile.File, key string) error {
	if len(s.Hosts) == 0 {
		return f.Invalid(key, "%s has no hosts", key).
			WithHint(`add hosts = ["api.example.com:443"], or remove the table to leave the value readable inside`)
	}
	for i, host := range s.Hosts {
		if _, err := ParseSecretHost(host); err != nil {
			known := fault.From(err)
			return f.Invalid(fmt.Sprint(key, ".hosts.", i), "%s", known.Message).WithHint("%s", known.Hint)
		}
	}
	if s.Path != "" && (s.Path[0] != '/' || strings.ContainsAny(s.Path, "?#*")) {
		return f.Invalid(key+".path", "%q is not the path of a URL", s.Path).WithHint(`write it like "/repos/acme"`)
	}
	for i, name := range s.Headers {
		if !httpguts.ValidHeaderFieldName(name) || strings.EqualFold(name, "Host") {
			return f.Invalid(fmt.Sprint(key, ".headers.", i), "%q cannot carry a secret", name).
				WithHint(`name a header, such as "X-Service-Key"`)
		}
	}
	return nil
}

// SecretHost is a place to which a secret may be sent.
type SecretHost struct {
	// Name is in lower case. With "*." in front, it stands for the names beneath it.
	Name string
	Port uint16
	// Plain means that the secret may go there unencrypted.
	Plain bool
}

// ParseSecretHost reads "host", "host:port", or either after https:// or http://.
// Plain HTTP is meant by http://, by port 80, and by a port of this machine alone.
func ParseSecretHost(text string) (SecretHost, error) {
	rest, plain := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "http://")
	rest, encrypted := strings.CutPrefix(strings.TrimSuffix(rest, "/"), "https://")
	name, port, err := net.SplitHostPort(rest)
	if err != nil {
		name, port = strings.Trim(rest, "[]"), "443"
		if plain {
			port = "80"
		}
	}
	name = strings.TrimSuffix(name, ".")
	number, portErr := strconv.ParseUint(port, 10, 16)
	_, err = gate.ParseRule("Net(" + net.JoinHostPort(name, port) + ")")
	if err != nil || portErr != nil || strings.ContainsAny(name, "/@") {
		return SecretHost{}, fault.New(fault.Invalid, "this is not a host to which a secret can be bound").
			WithHint(`write it like "api.example.com:443", or "http://registry.lan:8080" for plain HTTP`)
	}
	if domain, wild := strings.CutPrefix(name, "*"); wild && strings.Count(domain, ".") < 2 {
		return SecretHost{}, fault.New(fault.Invalid, "%q would let a secret go to anyone", name).
			WithHint(`name the host, or a domain like "*.example.com"`)
	}
	address, _ := netip.ParseAddr(name)
	local := (name == "localhost" || address.IsLoopback()) && number != 443
	return SecretHost{Name: name, Port: uint16(number), Plain: plain || !encrypted && (number == 80 || local)}, nil
}

// Matches reports whether a host, in lower case, and its port are this place.
func (h SecretHost) Matches(host string, port uint16) bool {
	host = strings.TrimSuffix(host, ".")
	domain, wild := strings.CutPrefix(h.Name, "*")
	return port == h.Port && (host == h.Name || wild && strings.HasSuffix(host, domain))
}

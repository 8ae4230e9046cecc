package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/giturl"
	"github.com/berth/berth/internal/base/hostname"
	"github.com/berth/berth/internal/config/tomlfile"
)

// MaxTTL is the longest time to live that anybody can choose.
const MaxTTL = time.Duration(3650 * day)

// Tasks bound what a caller with a token may choose. docs/platform.md describes them.
type Tasks struct {
	// Images are names, or prefixes that end in /* or :*, or * for any.
	Images []string `toml:"images"`
	// Hosts are as in [Sandbox].
	Hosts []string `toml:"hosts"`
	// URLs are prefixes of the repositories that may be fetched.
	URLs []string `toml:"urls"`
	// MaxTTL is zero for no bound.
	MaxTTL tomlfile.Duration `toml:"max_ttl"`
	// Where one of these is zero, the bound is that of [Limits].
	MaxProcesses int64         `toml:"max_processes"`
	MaxMemory    tomlfile.Size `toml:"max_memory"`
	MaxCPUs      float64       `toml:"max_cpus"`
}

func (t Tasks) check(f tomlfile.File) error {
	for i, pattern := range t.Images {
		name := pattern
		if strings.HasSuffix(pattern, "/*") || strings.HasSuffix(pattern, ":*") || pattern == "*" {
			name = strings.TrimSuffix(pattern, "*") + "x"
		}
		if !IsImage(name) {
			return f.Invalid(fmt.Sprint("tasks.images.", i), "%q is not an image or a prefix of images", pattern).
				WithHint(`write it like "node:24", "python:*" or "registry.example.com/team/*"`)
		}
	}
	for i, host := range t.Hosts {
		if !IsHost(host) {
			return f.Invalid(fmt.Sprint("tasks.hosts.", i), "%q is not a host", host).
				WithHint(`write it like "api.example.com:443" or "*.example.org"`)
		}
	}
	for i, prefix := range t.URLs {
		if _, err := giturl.Parse(prefix); err != nil {
			return f.Invalid(fmt.Sprint("tasks.urls.", i), "the entry is not a prefix of git URLs: %v", err).
				WithHint(`write it like "https://git.example.com/team/"`)
		}
	}
	return cmp.Or(
		offOrWithin(f, "tasks.max_ttl", t.MaxTTL, second, tomlfile.Duration(MaxTTL)),
		offOrWithin(f, "tasks.max_processes", t.MaxProcesses, minProcesses, maxProcesses),
		offOrWithin(f, "tasks.max_memory", t.MaxMemory, minMemory, maxSize),
		offOrWithin(f, "tasks.max_cpus", t.MaxCPUs, minCPUs, maxCPUs),
	)
}

// IsImage accepts the characters of an image's name, and nothing that could step out
// of a prefix. The engine judges the rest.
func IsImage(name string) bool {
	plain := func(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' }
	const longest = 512
	return name != "" && len(name) <= longest && plain(rune(name[0])) && !strings.Contains(name, "..") &&
		!strings.ContainsFunc(name, func(r rune) bool { return !plain(r) && !strings.ContainsRune("._-/:@", r) })
}

// IsHost accepts a host, or a pattern of hosts, with or without a port.
func IsHost(host string) bool {
	_, err := gate.ParseRule("Net(" + host + ")")
	return err == nil && host != "" && host == strings.TrimSpace(host)
}

// CheckLimits refuses limits that no sandbox can have.
func CheckLimits(l api.Limits) error {
	return cmp.Or(
		possible("processes", l.Processes, minProcesses, maxProcesses),
		possible("memory", tomlfile.Size(l.MemoryBytes), minMemory, maxSize),
		possible("CPUs", l.CPUs, minCPUs, maxCPUs),
	)
}

func possible[T ~int64 | ~float64](what string, value, least, most T) error {
	if value == 0 || value >= least && value <= most {
		return nil
	}
	return fault.New(fault.Invalid, "the limit on %s has to be from %v to %v; nothing was created", what, least, most)
}

// AdmitTask refuses a request that chooses more than the operator allows. It returns
// the request with the bounds in place of the limits and the time that it leaves open.
func (c Config) AdmitTask(req api.CreateRequest) (api.CreateRequest, error) {
	t, l := c.Tasks, &req.Limits
	var ttl, processes, cpus error
	req.TTLMS, ttl = t.AdmitTTL(req.TTLMS)
	l.Processes, processes = bounded("processes", l.Processes, c.Limits.Processes, t.MaxProcesses)
	size, memory := bounded("memory", tomlfile.Size(l.MemoryBytes), c.Limits.Memory, t.MaxMemory)
	l.MemoryBytes = int64(size)
	l.CPUs, cpus = bounded("cpus", l.CPUs, c.Limits.CPUs, t.MaxCPUs)
	return req, cmp.Or(c.admitImage(req.Image), t.AdmitHosts(req.Hosts), t.admitURL(req.URL), ttl,
		processes, memory, cpus)
}

// bounded returns the limit to record, which is zero where the usual one will do.
func bounded[T ~int64 | ~float64](key string, chosen, usual, most T) (T, error) {
	most = cmp.Or(most, usual)
	switch {
	case most == 0:
	case chosen > most:
		return 0, fault.New(fault.Limit, "%s cannot be %v, because this server allows at most %v; nothing was created",
			key, chosen, most).WithHint("ask for less, or have its operator raise tasks.max_%s in config.toml", key)
	case chosen == 0 && (usual == 0 || usual > most):
		return most, nil
	}
	return chosen, nil
}

// AdmitTTL returns the time to live, in milliseconds, that a request for one gets.
func (t Tasks) AdmitTTL(ms int64) (int64, error) {
	most := time.Duration(t.MaxTTL).Milliseconds()
	if most > 0 && ms > most {
		return 0, fault.New(fault.Limit, "this server allows a time to live of at most %s; nothing was changed",
			t.MaxTTL).
			WithHint("ask for less and set it again in time, or have its operator raise tasks.max_ttl in config.toml")
	}
	return cmp.Or(ms, most), nil
}

func notApproved(what, value, key string, approved []string) error {
	err := fault.New(fault.Denied, "this server's operator has not approved the %s %.200q; nothing was changed",
		what, value)
	if len(approved) == 0 {
		return err.WithHint("none is approved yet; they can list it under tasks.%s in config.toml", key)
	}
	return err.WithHint("tasks.%s in config.toml approves: %s", key, strings.Join(approved, ", "))
}

func (c Config) admitImage(image string) error {
	covers := func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		rest, matches := strings.CutPrefix(image, prefix)
		// With a slash after it, NAME:PORT would be a registry.
		elsewhere := strings.HasSuffix(prefix, ":") && strings.Contains(rest, "/")
		return image == pattern || wild && matches && !elsewhere
	}
	if image == "" || image == c.Container.Image || IsImage(image) && slices.ContainsFunc(c.Tasks.Images, covers) {
		return nil
	}
	return notApproved("image", image, "images", c.Tasks.Images)
}

func (t Tasks) admitURL(text string) error {
	u, err := giturl.Parse(text)
	covers := func(entry string) bool {
		prefix, err := giturl.Parse(entry)
		return err == nil && u.Under(prefix)
	}
	if text == "" || err == nil && slices.ContainsFunc(t.URLs, covers) {
		return nil
	}
	return notApproved("repository", text, "urls", t.URLs)
}

// AdmitHosts refuses a host, or a pattern, that would open more than one of t.Hosts.
func (t Tasks) AdmitHosts(hosts []string) error {
	for _, host := range hosts {
		if !IsHost(host) || !slices.ContainsFunc(t.Hosts, func(bound string) bool { return hostWithin(host, bound) }) {
			return notApproved("host", host, "hosts", t.Hosts)
		}
	}
	return nil
}

// hostWithin does not let * stand for an address or a private name. The proxy takes a
// rule that spells one out for the operator's permission to reach a private network.
func hostWithin(entry, bound string) bool {
	host, port := cutPort(entry)
	hosts, ports := cutPort(bound)
	suffix, wild := strings.CutPrefix(hosts, "*")
	switch last := host[strings.LastIndexByte(host, '.')+1:]; {
	case ports != "*" && ports != port:
		return false
	case host == hosts:
		return true
	case !wild || !strings.HasSuffix(host, suffix) || last[0] <= '9' || host[0] == '[':
		return false
	}
	return suffix != "" || host[0] == '*' || !hostname.LooksPrivate(host)
}

// cutPort takes what [IsHost] accepts. A missing port is *.
func cutPort(entry string) (host, port string) {
	host, port = strings.ToLower(entry), "*"
	if i := strings.LastIndexByte(host, ':'); i >= 0 && !strings.HasSuffix(host, "]") {
		host, port = host[:i], strings.TrimLeft(host[i+1:], "0")
	}
	return strings.TrimSuffix(host, "."), port
}

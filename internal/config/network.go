package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/tomlfile"
)

// NoProxy is the network.proxy that has berth connect directly, whatever the caller's variables say.
const NoProxy = "none"

// Network describes the network that berth itself is on.
type Network struct {
	// Proxy is the URL of the proxy that berth's own goes through. Empty leaves it
	// to the caller's HTTPS_PROXY and HTTP_PROXY.
	Proxy string `toml:"proxy"`
	// Direct are hosts that are reached without it, besides the caller's NO_PROXY.
	Direct []string `toml:"no_proxy"`
	// CAFiles hold roots to trust beside the system's, as they were written; see [Resolve].
	CAFiles []string `toml:"ca_files"`
}

func (n Network) check(f tomlfile.File) error {
	if n.Proxy != "" && n.Proxy != NoProxy {
		if _, err := ParseProxy(n.Proxy); err != nil {
			known := fault.From(err)
			return f.Invalid("network.proxy", "%s", known.Message).WithHint("%s", known.Hint)
		}
	}
	return checkPaths(f, "network.ca_files", n.CAFiles)
}

// ParseProxy reads a proxy's address as curl does: with no scheme, it is http. Its
// error does not repeat the text, which may hold a password.
func ParseProxy(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	if err != nil || proxy.Hostname() == "" ||
		!slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		return nil, fault.New(fault.Invalid, "the proxy's address is not an http, https or socks5 URL").
			WithHint(`write it like "http://proxy.example.com:3128", and percent-encode a password in it`)
	}
	return proxy, nil
}

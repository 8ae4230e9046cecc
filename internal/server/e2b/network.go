package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"

	"github.com/berth/berth/api"
)

// egress is what a sandbox may reach.
type egress struct {
	AllowOut []string `json:"allowOut,omitempty"`
	DenyOut  []string `json:"denyOut,omitempty"`
	// Rules are known only to be refused, unless there are none.
	Rules map[string]json.RawMessage `json:"rules,omitempty"`
}

// network adds how its ports are reached.
type network struct {
	egress
	AllowPublicTraffic *bool `json:"allowPublicTraffic,omitempty"`
	// MaskRequestHost can only ask for what the proxy does anyway.
	MaskRequestHost string `json:"maskRequestHost,omitempty"`
}

func (n *network) private() bool {
	return n != nil && n.AllowPublicTraffic != nil && !*n.AllowPublicTraffic
}

// reach puts the options in berth's terms. There, all is closed that has not been opened:
// by the operator for everybody, or here within the operator's bounds.
func (s settings) reach() (api.HostsRequest, error) {
	req := api.HostsRequest{OnlyHosts: s.Internet != nil && !*s.Internet}
	n := cmp.Or(s.Network, &network{})
	if len(n.Rules) > 0 {
		return req, unsupported("rules that rewrite requests",
			"the operator can have secrets put into requests, with [secrets] in config.toml")
	}
	if n.MaskRequestHost != "" && n.MaskRequestHost != "localhost:${PORT}" {
		return req, unsupported("mask for a request's host but localhost:${PORT}", "leave maskRequestHost out")
	}
	everything := func(text string) bool {
		block, err := netip.ParsePrefix(text)
		return err == nil && block.Bits() == 0
	}
	for _, denied := range n.DenyOut {
		if !everything(denied) {
			return req, unsupported(fmt.Sprintf("way to deny only %.80q", denied),
				"deny 0.0.0.0/0, and list what the sandbox needs in allowOut")
		}
		req.OnlyHosts = true
	}
	for _, host := range n.AllowOut {
		if block, err := netip.ParsePrefix(host); err == nil && block.IsSingleIP() {
			host = block.Addr().String()
		}
		if strings.Contains(host, "/") {
			return req, unsupported(fmt.Sprintf("way to allow the range %.80q", host), "name hosts or single addresses")
		}
		if address, err := netip.ParseAddr(host); err == nil && address.Is6() {
			host = "[" + host + "]"
		}
		req.Hosts = append(req.Hosts, host)
	}
	return req, nil
}

func updateNetwork(ctx context.Context, c *call) error {
	req, err := decode[struct {
		egress
		Internet *bool `json:"allow_internet_access"`
	}](c.body)
	if err := cmp.Or(err, c.box.running()); err != nil {
		return err
	}
	changed := *cmp.Or(c.box.Network, &network{})
	changed.egress = req.egress
	reach, err := settings{Internet: req.Internet, Network: &changed}.reach()
	if err != nil {
		return err
	}
	if _, err := c.box.ws.SetHosts(ctx, reach); err != nil {
		return err
	}
	return c.replyEmpty(c.registry.update(ctx, &c.box.entry, func(e *entry) bool {
		e.Internet, e.Network = req.Internet, &changed
		return true
	}))
}

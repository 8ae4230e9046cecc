package network

import (
	"context"
	"slices"

	"github.com/berth/berth/internal/network/certs"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/network/secret"
)

// anyPort lets the guest choose where a proxy listens.
const anyPort = "127.0.0.1:0"

// Handed is what running processes rely on of a network, for [Options.Handed]. It holds secrets.
type Handed struct {
	// Address is where [Network.Proxy] listens.
	Address   string
	Authority certs.Exported
	Secrets   secret.Snapshot
	Upstream  proxy.Upstream
	HostPorts []int
}

// Handed describes the network for the sandbox's next owner.
func (n *Network) Handed() (Handed, error) {
	authority, err := n.Authority()
	if err != nil {
		return Handed{}, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	h := Handed{
		Address: n.Proxy.address, Secrets: n.Secrets.Snapshot(), Upstream: *n.upstream.Load(),
		HostPorts: slices.Clone(n.hostPorts),
	}
	h.Authority, err = authority.Export()
	return h, err
}

// HandedProxy is one that [Network.StartProxy] started, for [Network.ResumeProxy].
type HandedProxy struct {
	Address  string
	Approved []string
	// Shared says that it takes the placeholders of [Network.Secrets], and Own has further ones.
	Shared bool
	Own    secret.Snapshot
}

// HandedProxy describes a proxy for the sandbox's next owner.
func (n *Network) HandedProxy(p *Proxy) HandedProxy {
	h := HandedProxy{Address: p.address, Approved: p.approved, Shared: p.vault != nil}
	if p.vault != n.Secrets {
		h.Own = p.vault.Snapshot()
	}
	return h
}

// ResumeProxy starts a proxy again where an earlier owner had it.
func (n *Network) ResumeProxy(ctx context.Context, h HandedProxy) (*Proxy, error) {
	p := &Proxy{address: h.Address, approved: h.Approved}
	switch {
	case h.Own.Entries != nil:
		p.vault = n.Secrets.Child()
		p.vault.Restore(h.Own)
	case h.Shared:
		p.vault = n.Secrets
	}
	return p, n.startProxy(ctx, n.opts.Guest, p, nil)
}

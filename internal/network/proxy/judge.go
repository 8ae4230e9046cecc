package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/hostname"
	"github.com/berth/berth/internal/base/shellword"
)

// Blocked is a connection that the policy refused.
type Blocked struct {
	// Target is the host:port that was asked for. It has passed the gate's
	// grammar, so it is safe to show.
	Target string
	// Reason completes the sentence "it was blocked because".
	Reason string
	// Hosts are the entries that would allow it; none when a deny rule stands in
	// the way.
	Hosts []string
	// Workspace is the name of the one that asked.
	Workspace string
}

func (b *Blocked) Error() string {
	text := fmt.Sprintf("the sandbox blocked %s because %s", b.Target, b.Reason)
	if len(b.Hosts) == 0 {
		return text
	}
	return text + "; to allow it, run this outside the sandbox: " + b.Command()
}

// Command is the command line that allows it for the workspace.
func (b *Blocked) Command() string {
	words := []string{"berth", "allow", b.Workspace}
	for _, host := range b.Hosts {
		words = append(words, shellword.Quote(host))
	}
	return strings.Join(words, " ")
}

// target is a host and port that the gate's grammar accepts.
type target struct {
	host string
	port uint16
}

// name is the host as certificates and secrets spell it.
func (t target) name() string { return strings.TrimSuffix(t.host, ".") }

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(int(t.port))) }

func parseTarget(text string) (target, bool) {
	const longestName = 253
	host, port, err := net.SplitHostPort(strings.ToLower(text))
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || len(host) > longestName || strings.ContainsAny(host, "*% \t") {
		return target{}, false
	}
	t := target{host, uint16(number)}
	_, err = gate.ParseRule("Net(" + t.String() + ")")
	return t, err == nil
}

// Allows reports whether the rules admit a host:port by its name. It looks nothing up,
// and records no refusal.
func (p *Proxy) Allows(address string) bool {
	t, ok := parseTarget(address)
	return ok && judgeName(p.opts.Policy(), t) == nil
}

// judgeName decides before any lookup, since a name can itself carry data out.
func judgeName(policy gate.Policy, t target) *Blocked {
	decision := policy.Judge(gate.Requirement{Kind: gate.Network, Target: t.String()})
	switch decision.Effect {
	case gate.Allow:
		return nil
	case gate.Deny:
		return &Blocked{Target: t.String(), Reason: denial(decision)}
	}
	return allowable(t, "it is not an allowed host", t.String())
}

// judgeAddress decides on what an allowed name resolved to. Whoever controls a
// name controls its addresses, so one that is not public needs a rule of its
// own, and no wildcard will do.
func judgeAddress(policy gate.Policy, t target, address netip.Addr) *Blocked {
	address = address.Unmap().WithZone("")
	resolved := netip.AddrPortFrom(address, t.port).String()
	judge := func(target string) gate.Decision { return judgeExactly(policy, target) }
	decision, kind := judge(resolved), classify(address)
	switch {
	case decision.Effect == gate.Deny:
		return &Blocked{Target: t.String(), Reason: denial(decision)}
	case decision.Effect == gate.Allow, kind == "",
		address.IsLoopback() && t.host == "localhost" && judge(t.String()).Effect == gate.Allow:
		return nil
	}
	return allowable(t, fmt.Sprintf("it leads to %s, a %s address, which needs permission of its own",
		address, kind), resolved)
}

// judgeExactly decides as if no allow rule had a wildcard.
func judgeExactly(policy gate.Policy, target string) gate.Decision {
	wild := func(rule gate.Rule) bool { return rule.Pattern() == "" || strings.HasPrefix(rule.Pattern(), "*") }
	exact := gate.Policy{Rules: gate.Rules{
		Deny:  policy.Rules.Deny,
		Allow: slices.DeleteFunc(slices.Concat(policy.Rules.Allow, policy.Rules.Always), wild),
	}}
	return exact.Judge(gate.Requirement{Kind: gate.Network, Target: target})
}

// judgeForUpstream decides on an allowed name that another proxy will look up again.
// That may take any address, so all that are known here must pass. With none known,
// a name that looks private, or like an address in disguise, needs a rule of its own.
func judgeForUpstream(policy gate.Policy, t target, addresses []netip.Addr) *Blocked {
	for _, address := range addresses {
		if blocked := judgeAddress(policy, t, address); blocked != nil {
			return blocked
		}
	}
	if len(addresses) > 0 || !hostname.LooksPrivate(t.name()) || judgeExactly(policy, t.String()).Effect == gate.Allow {
		return nil
	}
	return allowable(t, "it may lead to a private address behind your proxy, which needs permission of its own",
		t.String())
}

func allowable(t target, reason, entry string) *Blocked {
	hosts := slices.Compact([]string{t.String(), entry})
	return &Blocked{Target: t.String(), Reason: reason, Hosts: hosts}
}

func denial(d gate.Decision) string {
	return "the operator forbids it (" + strings.Join(d.Reasons, "; ") + ")"
}

// classify names the kind of an address that is not on the public internet.
func classify(address netip.Addr) string {
	switch {
	case address.IsLoopback(), address.IsUnspecified():
		return "loopback"
	case address.IsLinkLocalUnicast():
		return "link-local"
	case address.IsPrivate():
		return "private"
	case netip.MustParsePrefix("64:ff9b::/96").Contains(address):
		// NAT64 leads to the IPv4 address at its end.
		raw := address.As16()
		return classify(netip.AddrFrom4([4]byte(raw[12:])))
	case !address.IsGlobalUnicast(), address.Is6() && !netip.MustParsePrefix("2000::/3").Contains(address):
		return "reserved"
	}
	// This network, carrier-grade NAT, protocol assignments, benchmarking,
	// future use, and the Teredo and 6to4 tunnels.
	for prefix := range strings.FieldsSeq(
		"0.0.0.0/8 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 240.0.0.0/4 2001::/32 2002::/16") {
		if netip.MustParsePrefix(prefix).Contains(address) {
			return "reserved"
		}
	}
	return ""
}

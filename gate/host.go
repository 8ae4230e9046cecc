package gate

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
)

func (p Policy) judgeHost(r Requirement, fallback Effect) verdict {
	name := "connect to " + excerpt(r.Target)
	host, port, err := splitHost(r.Target)
	if err != nil || port == "*" || strings.Contains(host, "*") {
		return verdict{effect: Deny, reason: name + ": it is not one host:port"}
	}
	match := func(rule Rule) bool {
		if rule.kind != Network {
			return false
		}
		hosts, ports, _ := strings.Cut(rule.compiled, " ")
		suffix, wild := strings.CutPrefix(hosts, "*")
		return rule.pattern == "" ||
			(hosts == host || wild && strings.HasSuffix(host, suffix)) && (ports == port || ports == "*")
	}
	return p.weigh(subject{name: name, restricts: match, permits: match, always: "Net(" + r.Target + ")"}, fallback)
}

func compileHost(pattern string) (string, error) {
	host, port, err := splitHost(pattern)
	return host + " " + port, err
}

// splitHost gives each host and port one spelling. A missing port is "*".
func splitHost(text string) (host, port string, err error) {
	host, port = strings.ToLower(text), "*"
	if strings.Contains(host, "/") {
		return "", "", errors.New("it takes a host and a port, not a URL")
	}
	if i := strings.LastIndexByte(host, ':'); i >= 0 && !strings.HasSuffix(host, "]") {
		host, port = host[:i], host[i+1:]
	}
	if port != "*" {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return "", "", errors.New("its port is not a number from 1 to 65535")
		}
		port = strconv.FormatUint(number, 10)
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		address, err := netip.ParseAddr(host[1 : len(host)-1])
		return address.Unmap().WithZone("").String(), port, err
	}
	host = strings.TrimSuffix(host, ".")
	if host == "*" {
		return host, port, nil
	}
	for label := range strings.SplitSeq(strings.TrimPrefix(host, "*."), ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", "", errors.New("its host is not a name, *.name, an address or an [IPv6 address]")
		}
	}
	return host, port, nil
}

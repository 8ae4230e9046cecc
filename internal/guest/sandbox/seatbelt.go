package sandbox

import (
	"fmt"
	"slices"
	"strings"
)

// seatbeltBase is what any command needs of macOS besides files. The trust
// service is there because Go and the system frameworks verify certificates
// through it, where curl reads a file. The keychain's services are not.
const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow ipc-posix-sem ipc-posix-shm)
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (literal "/dev/tty") (regex #"^/dev/ttys[0-9]+$"))
(allow mach-lookup
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.trustd")
  (global-name "com.apple.trustd.agent"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
`

// seatbeltArgs returns the arguments of sandbox-exec that enforce the policy.
// Paths travel as parameters, so no file name is ever parsed as profile text.
func (p *Policy) seatbeltArgs() []string {
	type rule struct{ path, text string }
	var rules []rule
	add := func(paths []string, text string) {
		for _, path := range paths {
			rules = append(rules, rule{path, text})
		}
	}
	add(p.Read, "(allow file-read* file-map-executable %[1]s)\n")
	add(p.Write, "(allow file-read* file-map-executable file-write* %[1]s)\n"+
		"(allow network-bind network-inbound (local unix-socket %[1]s))\n"+
		"(allow network-outbound (remote unix-socket %[1]s))\n")
	add(p.Hide, "(deny file-read* file-write* %[1]s)\n(allow file-read-metadata %[1]s)\n"+
		"(deny network-outbound (remote unix-socket %[1]s))\n")
	// The last rule that matches decides, so longer paths go later.
	slices.SortStableFunc(rules, func(a, b rule) int { return len(a.path) - len(b.path) })
	add(p.frozen(), "(deny file-write* %[1]s)\n")
	add(p.scope, "(allow file-write* %[1]s)\n")
	for _, guarded := range p.Guarded {
		add([]string{guarded.Path}, "(deny file-write* file-link %[1]s)\n")
	}
	add(p.parents(), "(deny file-write-unlink %[2]s)\n")

	profile := seatbeltBase
	if p.Ambient {
		profile = "(version 1)\n(allow default)\n"
	}
	var args, texts []string
	for i, rule := range rules {
		args = append(args, "-D", fmt.Sprintf("P%d=%s", i, rule.path))
		param := fmt.Sprintf(`(param "P%d")`, i)
		texts = append(texts, fmt.Sprintf(rule.text, "(subpath "+param+")", "(literal "+param+")"))
	}
	for _, port := range p.ClosedPorts {
		texts = append(texts, fmt.Sprintf("(deny network-outbound (remote ip \"localhost:%d\"))\n", port))
	}
	return append(args, "-p", profile+strings.Join(texts, ""))
}

package cli

import (
	"net"
	"strconv"

	"github.com/berth/berth/api"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/managers"
)

// noteLogins says which of the user's logins for registries come with the hosts of a grant.
func (a *app) noteLogins(dir string, access api.Access) {
	if a.remote() {
		return
	}
	var granted gate.Policy
	for _, host := range access.Hosts {
		if rule, err := gate.ParseRule("Net(" + host + ")"); err == nil {
			granted.Rules.Allow = append(granted.Rules.Allow, rule)
		}
	}
	for _, login := range (managers.Owner{Pinned: a.env, Env: a.env, Checkouts: []string{dir}}).Logins() {
		host, _ := config.ParseSecretHost(login.Host) // one that is not valid matches nothing
		withPort := net.JoinHostPort(host.Name, strconv.Itoa(int(host.Port)))
		if granted.Judge(gate.Requirement{Kind: gate.Network, Target: withPort}).Effect == gate.Allow {
			a.note("commands can read with your %s, without seeing it", login)
		}
	}
}

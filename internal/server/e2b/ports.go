package e2b

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/store"
)

const (
	trafficHeader = "E2b-Traffic-Access-Token"
	// portHeader names a port at the address that all sandboxes share. Their own API has ownPort.
	portHeader = "E2b-Sandbox-Port"
	ownPort    = "49983"
)

func forOtherPort(r *http.Request) bool { return cmp.Or(r.Header.Get(portHeader), ownPort) != ownPort }

// passToPort is for the SDKs that talk to a server of their own in the sandbox. No browser
// shows what it answers at the API's origin, because none can be led to send these headers.
func passToPort(ctx context.Context, c *call) error {
	host := c.r.Header.Get(portHeader) + "-" + c.box.Workspace + ".invalid"
	port, id, ok := portOf(host)
	if !ok || id != c.box.Workspace {
		return fault.New(fault.Invalid, "%.20q is not a port", c.r.Header.Get(portHeader))
	}
	request := c.r.Clone(ctx)
	request.Host = host // the proxy keeps its connections apart by this
	for _, credential := range []string{keyHeader, accessHeader, trafficHeader} {
		request.Header.Del(credential)
	}
	c.box.ws.Proxy(api.Endpoint{Port: port}).ServeHTTP(c.w, request)
	return nil
}

// portOf reads the first label of a host that an SDK has made: PORT-ID.
func portOf(host string) (port int, id string, ok bool) {
	label, _, _ := strings.Cut(strings.ToLower(host), ".")
	digits, id, found := strings.Cut(label, "-")
	number, err := strconv.ParseUint(digits, 10, 16)
	return int(number), id, found && err == nil && number > 0
}

// ClaimsHost reports whether a host of the previews' domain is that of a sandbox's port.
func ClaimsHost(host string) bool {
	_, _, ok := portOf(host)
	return ok
}

// ServePort answers a visitor from a server in a sandbox.
func (s *Server) ServePort(w http.ResponseWriter, r *http.Request) {
	c := &call{Server: s, route: route{inside: true}, w: w, r: r}
	if err := c.servePort(r.Context()); err != nil {
		c.fail(err)
	}
}

func (c *call) servePort(ctx context.Context) error {
	port, id, _ := portOf(c.r.Host)
	e, err := c.registry.find(ctx, id)
	if err != nil {
		return err
	}
	who, err := c.sponsor(ctx, e, id) // not c.who: the visitor stays a stranger
	if err != nil {
		return err
	}
	ctx, stop := c.Host.Bind(ctx, c.w, who)
	defer stop()
	ctx = caller.With(ctx, caller.Caller{Env: c.Env, Token: who.Name})
	if c.Fleet.Pass(c.w, c.r.WithContext(ctx), store.Key{Tenant: e.Tenant, ID: e.Workspace}) {
		return nil
	}
	box := &sandbox{entry: e}
	err = box.open(ctx, c.Runtime.Tenant(e.Tenant))
	if err == nil && !box.AutoResume {
		err = box.running()
	}
	if err != nil {
		return err
	}
	request := c.r.Clone(ctx)
	request.Header.Del(trafficHeader)
	box.ws.Proxy(api.Endpoint{Port: port}).ServeHTTP(c.w, request)
	return nil
}

// sponsor returns the token on whose account a visitor gets in. Public ports are open to
// whoever has the whole id, for as long as one of the tokens that have connected is valid.
func (c *call) sponsor(ctx context.Context, e entry, id string) (access.Identity, error) {
	public, sent := e.Key != "" && same(id, e.id()), c.r.Header.Get(trafficHeader)
	for _, g := range slices.Backward(e.Grants) {
		if !public && !same(sent, trafficToken(g.Secret)) {
			continue
		}
		who, err := access.Tokens{Store: c.Store}.Lookup(ctx, g.Digest)
		if err == nil && who.Role.Covers(ops.Agent) || err != nil && !fault.Is(err, fault.Unauthorized) {
			return who, err
		}
	}
	return access.Identity{}, fault.New(fault.Denied, "this sandbox's ports are not open to this request").
		WithHint("if they are not public, send the sandbox's trafficAccessToken in the header %s", trafficHeader)
}

// Package address lets a browser reach the servers in workspaces: by lasting URLs under
// localhost for the user of this machine, and by previews for a server's callers.
package address

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/network/ingress"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// portsWait bounds how long a guest can hold up a description of its workspace.
const portsWait = 2 * time.Second

// Gateway gives out a runtime's URLs and answers them. It is safe for concurrent use.
type Gateway struct {
	m        *workspace.Manager
	proxy    ingress.Proxy
	listener listener

	// previews is the URL below whose host they are; nil for lasting URLs instead.
	previews   *url.URL
	signingKey atomic.Pointer[[]byte]
	// pruned is when expired previews were last deleted, in Unix seconds.
	pruned atomic.Int64

	life context.Context
	end  context.CancelFunc
}

// Open starts nothing. With a URL for previews, it gives out those.
func Open(m *workspace.Manager, previews *url.URL) *Gateway {
	g := &Gateway{m: m, previews: previews}
	g.life, g.end = context.WithCancel(context.Background())
	return g
}

// Close ends every connection.
func (g *Gateway) Close() {
	g.end()
	g.listener.close()
}

// URL returns the URL of a server in a workspace, which it does not start.
func (g *Gateway) URL(ctx context.Context, key store.Key, req api.URLRequest) (api.URL, error) {
	w, err := g.m.Locate(ctx, key)
	if err == nil {
		err = w.Usable()
	}
	if err != nil {
		return api.URL{}, err
	}
	at, err := complete(w, req.Endpoint)
	if err != nil {
		return api.URL{}, err
	}
	g.m.Callers.Remember(ctx, w)
	if g.previews != nil {
		return g.newPreview(ctx, key, at, req.TTLMS)
	}
	if req.TTLMS != 0 {
		return api.URL{}, fault.New(fault.Invalid, "a lasting URL does not expire").
			WithHint("leave the time out; it is for the previews that berth serve gives")
	}
	if err := g.Listen(ctx); err != nil {
		return api.URL{}, err
	}
	site, err := g.siteOf(ctx, w)
	return api.URL{URL: g.lasting(site, w, at), Endpoint: at}, err
}

// complete checks an endpoint against the contract, and gives a service's both fields.
func complete(w record.Workspace, at api.Endpoint) (api.Endpoint, error) {
	services := slices.DeleteFunc(slices.Clone(w.Contract.Services), func(s contract.Service) bool {
		return s.Port == 0
	})
	var names []string
	for _, s := range services {
		if at.Service == s.Name && at.Port == 0 || at.Port == s.Port && (at.Service == "" || at.Service == s.Name) {
			return api.Endpoint{Service: s.Name, Port: s.Port}, nil
		}
		names = append(names, s.Name)
	}
	switch {
	case (at.Service == "") == (at.Port == 0):
		return at, fault.New(fault.Invalid, "a URL leads to either a service or a port").WithHint("give one of the two")
	case at.Service == "" && (at.Port < 1 || at.Port > 65535):
		return at, fault.New(fault.Invalid, "%d is not a port", at.Port).WithHint("choose one from 1 to 65535")
	case at.Service == "":
		return at, nil
	}
	missing := fault.New(fault.NotFound, "%s has no service %.80q with a port", w.Name, at.Service)
	if len(names) == 0 {
		return at, missing.WithHint("give a port's number, or declare the service and its port in berth.toml")
	}
	return at, missing.WithHint("give a port's number, or one of: %s", strings.Join(names, ", "))
}

func (g *Gateway) lasting(site string, w record.Workspace, at api.Endpoint) string {
	return "http://" + endpointLabel(w.Contract.Services, at) + "." + site + ":" + strconv.Itoa(g.listener.port()) + "/"
}

// Fill adds to descriptions the ports that something listens on, and the lasting URLs.
// What cannot be found out is left out.
func (g *Gateway) Fill(ctx context.Context, tenant string, views []api.Workspace) {
	var filling sync.WaitGroup
	for i := range views {
		view, key := &views[i], store.Key{Tenant: tenant, ID: views[i].ID}
		if ws := g.m.Live(key); ws != nil && (ws.Busy() || len(view.Services) > 0) {
			filling.Go(func() {
				listing, cancel := context.WithTimeout(ctx, portsWait)
				defer cancel()
				ports, _ := ws.Network.Ports(listing)
				view.Ports = describePorts(ports, view.Services)
				g.addURLs(ctx, key, view)
			})
		} else {
			g.addURLs(ctx, key, view)
		}
	}
	filling.Wait()
}

func describePorts(ports []int, services []api.Service) (described []api.Port) {
	for _, port := range ports {
		p := api.Port{Port: port}
		if at := slices.IndexFunc(services, func(s api.Service) bool { return s.Port == port }); at >= 0 {
			p.Service = services[at].Name
		}
		described = append(described, p)
	}
	return described
}

func (g *Gateway) addURLs(ctx context.Context, key store.Key, view *api.Workspace) {
	if g.listener.port() == 0 || len(view.Services)+len(view.Ports) == 0 {
		return
	}
	w, err := g.m.Locate(ctx, key)
	if err != nil {
		return
	}
	site, err := g.siteOf(ctx, w)
	if err != nil {
		g.m.Logger.Warn("could not name a workspace's URLs", "workspace", key.ID, "error", err)
		return
	}
	urlOf := func(at api.Endpoint) string {
		if at.Service != "" {
			at.Port = 0 // on a shared localhost it may not be the declared one
		}
		at, err := complete(w, at)
		if err != nil {
			return ""
		}
		return g.lasting(site, w, at)
	}
	for i, s := range view.Services {
		view.Services[i].URL = urlOf(api.Endpoint{Service: s.Name})
	}
	for i, p := range view.Ports {
		view.Ports[i].URL = urlOf(api.Endpoint{Service: p.Service, Port: p.Port})
	}
}

package address

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

const (
	// siteKind is the kind of the items that say whose each site is. A site is
	// WORKSPACE.REPOSITORY.localhost, and the first workspace to need it gets it.
	siteKind = "site"
	maxLabel = 63
)

// label makes a host name's label out of any text.
func label(text, fallback string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	joined := strings.Join(words, "-")
	return cmp.Or(strings.TrimSuffix(joined[:min(len(joined), maxLabel)], "-"), fallback)
}

// endpointLabel is a service's name. It is the port's number if there is none, or if the
// name could be taken for a number or for another service's.
func endpointLabel(services []contract.Service, at api.Endpoint) string {
	own := label(at.Service, "")
	clashes := func(s contract.Service) bool { return s.Name != at.Service && label(s.Name, "") == own }
	if strings.Trim(own, "0123456789") == "" || own != at.Service && slices.ContainsFunc(services, clashes) {
		return strconv.Itoa(at.Port)
	}
	return own
}

// endpointAt reverses [endpointLabel].
func endpointAt(services []contract.Service, text string) (at api.Endpoint, known bool) {
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return api.Endpoint{Port: int(port)}, port > 0 && text == strconv.FormatUint(port, 10)
	}
	for _, s := range services {
		at = api.Endpoint{Service: s.Name, Port: s.Port}
		if s.Port != 0 && endpointLabel(services, at) == text {
			return at, true
		}
	}
	return at, false
}

// holderOf identifies a workspace by its name, so that a later one of that name in the
// same repository has the same URLs.
func holderOf(w record.Workspace) string { return w.Tenant + "\x00" + w.Name + "\x00" + w.Scope }

// sitesFor returns the site that a workspace would like, and the one that it takes if
// that is another's.
func sitesFor(w record.Workspace) (plain, marked string) {
	repository := ""
	if len(w.Repos) > 0 {
		repository = strings.TrimSuffix(filepath.Base(w.Repos[0].Root), ".git")
	}
	sum := sha256.Sum256([]byte(holderOf(w)))
	name, mark := label(w.Name, "workspace"), "-"+hex.EncodeToString(sum[:3])
	above := "." + label(repository, "berth") + ".localhost"
	return name + above, strings.TrimSuffix(name[:min(len(name), maxLabel-len(mark))], "-") + mark + above
}

// siteOf returns a workspace's site, and records it the first time.
func (g *Gateway) siteOf(ctx context.Context, w record.Workspace) (string, error) {
	plain, marked := sitesFor(w)
	// A workspace that had to take the second keeps it when the first comes free.
	if item, err := g.m.Store.Item(ctx, workspace.System, siteKind, marked); err == nil &&
		string(item.Value) == holderOf(w) {
		return marked, nil
	}
	for _, site := range []string{plain, marked} {
		if got, err := g.claim(ctx, site, holderOf(w)); got || err != nil {
			return site, err
		}
	}
	return "", fault.New(fault.Exists, "other workspaces have the addresses %s and %s", plain, marked).
		WithHint("fork it under another name, or use berth port")
}

// claim takes a site unless its holder is in use or can be revived.
func (g *Gateway) claim(ctx context.Context, site, holder string) (bool, error) {
	for {
		item, err := g.m.Store.Item(ctx, workspace.System, siteKind, site)
		if err == nil && string(item.Value) == holder {
			return true, nil
		} else if err == nil {
			_, err = g.holder(ctx, item)
		}
		if !fault.Is(err, fault.NotFound) {
			return false, err
		}
		mine := store.Item{Kind: siteKind, Name: site, Value: []byte(holder), Version: item.Version}
		err = g.apply(ctx, store.Change{Item: mine, Compare: true})
		if !fault.Is(err, fault.StaleRead) {
			return err == nil, err
		}
	}
}

// workspaceAt fails with not_found.
func (g *Gateway) workspaceAt(ctx context.Context, site string) (record.Workspace, error) {
	item, err := g.m.Store.Item(ctx, workspace.System, siteKind, site)
	if err != nil {
		return record.Workspace{}, err
	}
	return g.holder(ctx, item)
}

func (g *Gateway) holder(ctx context.Context, item store.Item) (record.Workspace, error) {
	tenant, rest, _ := strings.Cut(string(item.Value), "\x00")
	name, scope, _ := strings.Cut(rest, "\x00")
	return g.m.Records.Named(ctx, tenant, scope, name)
}

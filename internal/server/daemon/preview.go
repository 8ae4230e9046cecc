package daemon

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/server/httpapi"
)

// checkPreviews keeps the pages that sandboxes serve apart from the API and its callers' pages.
func (o ServeOptions) checkPreviews() error {
	if o.Previews == "" {
		return nil
	}
	const hint = "write it as https://DOMAIN, for a domain that has nothing else and whose *.DOMAIN leads here"
	previews, ok := bareURL(strings.TrimSuffix(o.Previews, "/"))
	if !ok || !isDomain(previews.Hostname()) {
		return fault.New(fault.Invalid, "--preview-url %q is not a domain's URL", o.Previews).WithHint(hint)
	}
	if previews.Scheme == "http" && !httpapi.InDomain(previews.Host, "localhost") {
		return fault.New(fault.Invalid, "a preview's URL is its secret, so --preview-url needs https").WithHint(hint)
	}
	names := slices.Clone(o.Hosts)
	for _, text := range append([]string{o.Advertise}, o.Origins...) {
		if site, ok := bareURL(text); ok {
			names = append(names, site.Host)
		}
	}
	for _, name := range names {
		if httpapi.InDomain(name, previews.Host) {
			return fault.New(fault.Invalid, "%s is in the domain of the previews", name).WithHint(hint)
		}
	}
	return nil
}

func isDomain(name string) bool {
	_, err := netip.ParseAddr(name)
	labels := strings.Split(strings.ToLower(name), ".")
	return err != nil && len(labels) > 1 && !slices.ContainsFunc(labels, func(label string) bool {
		return label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != ""
	})
}

// previewURL is nil for a server that other machines reach, unless it has been given one.
func (o ServeOptions) previewURL(listening net.Addr) *url.URL {
	if previews, ok := bareURL(strings.ToLower(strings.TrimSuffix(o.Previews, "/"))); ok {
		return previews
	}
	if o.CertFile != "" || len(o.Hosts) > 0 {
		return nil
	}
	_, port, _ := net.SplitHostPort(listening.String())
	return &url.URL{Scheme: "http", Host: "preview.localhost:" + port}
}

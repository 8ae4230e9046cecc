package daemon

import "testing"

func TestPreviewsNeedADomainOfTheirOwn(t *testing.T) {
	for previews, ok := range map[string]bool{
		"https://previews.example.org": true, "https://Previews.example.com:8443/": true,
		"http://preview.localhost:7433": true,
		"http://previews.example.org":   false, "previews.example.org": false, "https://*.example.org": false,
		"https://192.0.2.1": false, "https://localhost": false, "https://previews.example.org/x": false,
		"https://example.com": false, "https://berth.example.com": false, "https://example.net": false,
	} {
		o := ServeOptions{
			Previews: previews, Hosts: []string{"berth.example.com"}, Origins: []string{"https://app.example.net"},
		}
		if err := o.checkPreviews(); (err == nil) != ok {
			t.Errorf("%s: %v", previews, err)
		}
	}
}

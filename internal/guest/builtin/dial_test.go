package builtin

import "testing"

func TestOnlyTheSandboxItselfIsDialledDirectly(t *testing.T) {
	for host, own := range map[string]bool{
		"localhost": true, "LocalHost.": true, "web.localhost": true, "127.0.0.2": true, "::1": true, "0.0.0.0": true,
		"localhost.example.com": false, "notlocalhost": false, "192.0.2.1": false, "2001:db8::1": false, "": false,
	} {
		if got := ownAddresses(host); (got != nil) != own {
			t.Errorf("%q: %v", host, got)
		}
	}
}

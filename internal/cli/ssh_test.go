package cli

import "testing"

func TestOnlyAPlainNameIsTakenForAWorkspacesHost(t *testing.T) {
	for host, want := range map[string]bool{
		"fix_it-2.x.0a1b2c3d4e5f.berth": true,

		"": false, ".berth": false, "example.org": false, "*.berth": false, "-x.berth": false, "a b.berth": false,
		"a'b.berth": false, "a/../b.berth": false, "a\n  User me\nHost b.berth": false,
	} {
		if isWorkspaceHost(host) != want {
			t.Errorf("%q is taken: %t", host, !want)
		}
	}
}

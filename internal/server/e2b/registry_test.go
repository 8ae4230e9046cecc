package e2b

import "testing"

func TestARecordedPathHasNoKey(t *testing.T) {
	for path, want := range map[string]string{
		"/v2/sandboxes/abc0secret/connect": "/v2/sandboxes/abc/connect",
		"/sandboxes/abc0secret":            "/sandboxes/abc",
		"/sandboxes":                       "/sandboxes",
		"/templates/v0":                    "/templates/v0",
	} {
		if got := WithoutKey(path); got != want {
			t.Errorf("%s became %s", path, got)
		}
	}
}

package network

import (
	"testing"

	"github.com/berth/berth/internal/config"
)

func TestMayReach(t *testing.T) {
	t.Parallel()
	n := &Network{
		Proxy: &Proxy{Env: []string{"https_proxy=http://127.0.0.1:7"}},
		opts: Options{
			Settings: func() config.Config { return config.Config{} },
			Hosts:    func() []string { return []string{"open.example:443"} },
		},
	}
	for address, want := range map[string]bool{
		"https://Open.example/a.git": true,
		"https://open.example:444/a": false,
		"https://closed.example/a":   false,
		"git@open.example:a/b.git":   false,
		"open.example:a":             false,
		"ssh://git@open.example/a":   false,
		"http://localhost:3000/a":    true,
		"../a:b":                     true,
		"file:///a":                  true,
	} {
		if got := n.MayReach(7, address); got != want {
			t.Errorf("%s: got %v", address, got)
		}
	}
	if !n.MayReach(8, "https://closed.example/a") {
		t.Error("a process's own proxy was not given a try")
	}
}

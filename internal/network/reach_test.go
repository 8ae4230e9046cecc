package network

import (
	"testing"

	"github.com/berth/berth/internal/config"
)

func TestMayReach(t *testing.T) {
	t.Parallel()
	n := &Network{
		opts: Options{
			Settings: func() config.Config { return config.Config{} },
			Hosts:    func() []string { return []string{"open.example:443"} },
			Guard:    &Guard{},
		},
	}
	approved, err := hostRules([]string{"approved.example:443"})
	if err != nil {
		t.Fatal(err)
	}
	n.proxies.Store("127.0.0.1:7", n.newProxy(nil))
	n.proxies.Store("127.0.0.1:8", n.newProxy(approved))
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
	if !n.MayReach(8, "https://approved.example/a") || n.MayReach(8, "https://closed.example/a") {
		t.Error("a process's own proxy was not judged by its own hosts")
	}
}

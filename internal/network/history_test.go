package network

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth/berth/internal/network/proxy"
)

func TestAFloodOfHostsHidesNeitherItselfNorASecret(t *testing.T) {
	var h history
	now, hosts := time.Now(), map[string]int{}
	for i := range 4 * maxHosts {
		target := fmt.Sprintf("%d.example.com:443", i/2)
		if event, news := h.note(proxy.Event{Target: target, Secret: "FIRST"}, now); news {
			hosts[event.Attrs["host"]]++
		}
	}
	if len(hosts) != maxHosts+1 || hosts[otherHosts] != 1 || hosts["0.example.com:443"] != 1 {
		t.Errorf("logged %v", hosts)
	}
	second := proxy.Event{Target: "api.example.com:443", Secret: "SECOND"}
	if event, _ := h.note(second, now); event.Type != "secret.used" || event.Attrs["secret"] != "SECOND" {
		t.Errorf("another secret: %v", event)
	}
	if event, _ := h.note(second, now.Add(period)); event.Attrs["host"] != second.Target {
		t.Errorf("in the next period: %v", event)
	}
}

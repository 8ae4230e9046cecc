package address

import (
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/state/record"
)

func TestEveryServiceHasALabelThatLeadsBackToIt(t *testing.T) {
	var services []contract.Service
	for i, name := range []string{"web", "Web", "my_api", "a_b", "A-b", "8080", "_"} {
		services = append(services, contract.Service{Command: contract.Command{Name: name}, Port: 3000 + i})
	}
	for i, want := range []string{"web", "3001", "my-api", "3003", "3004", "3005", "3006"} {
		got := endpointLabel(services, api.Endpoint{Service: services[i].Name, Port: services[i].Port})
		if back, known := endpointAt(services, got); got != want || !known || back.Port != services[i].Port {
			t.Errorf("%s has the label %s, which leads to %v; want %s", services[i].Name, got, back, want)
		}
	}
	for _, text := range []string{"", "0", "03000", "65536", "+80", "a-b", "nobody"} {
		if at, known := endpointAt(services, text); known {
			t.Errorf("%q leads to %v", text, at)
		}
	}
}

func TestAnyNamesMakeValidHosts(t *testing.T) {
	valid := regexp.MustCompile(`^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.){2}localhost$`)
	for _, name := range []string{"Fix_1.2", "a-", "xn--a", strings.Repeat("ab-", 21) + "c", strings.Repeat("a", 64)} {
		for _, root := range []string{"/src/next.js", "/src/店", "/src/shop.git", "", "/" + strings.Repeat("x ", 99)} {
			var w record.Workspace
			w.Name, w.Repos = name, []record.Repo{{Repo: api.Repo{Root: root}}}
			plain, marked := sitesFor(w)
			if !valid.MatchString(plain) || !valid.MatchString(marked) || plain == marked ||
				strings.Contains(plain, "--") {
				t.Errorf("%s in %s: %s and %s", name, root, plain, marked)
			}
		}
	}
}

package main

import (
	"os/exec"
	"strings"
	"testing"
)

// Every command, and every sandbox's first process, pays for the package
// initialisation of all that the binary links.
func TestNoHeavyPackageIsLinked(t *testing.T) {
	t.Parallel()
	everywhere := map[string]string{
		"k8s.io/client-go/kubernetes": "the typed clientset doubles the binary and its start-up time",
		"google.golang.org/grpc":      "it builds registries at start-up",
		"google.golang.org/protobuf":  "it builds registries at start-up",
		"github.com/prometheus/":      "it brings protobuf",
		"github.com/charmbracelet/":   "it may query the terminal before main",
		"charm.land/":                 "it may query the terminal before main",
		"github.com/go-git/":          "berth uses real git",
		"testing":                     "it belongs in tests",
	}
	const optional = "a program that embeds the library links it only by asking for it"
	const small = "a guest is copied into every container"
	for target, banned := range map[string]map[string]string{
		".": {},
		"../..": {
			"github.com/jackc/": optional, "github.com/danielgtaylor/": optional, "github.com/spf13/cobra": optional,
		},
		"../berth-guest": {
			"modernc.org/": "a guest has no store", "k8s.io/": small, "net/http": small,
		},
	} {
		list := exec.CommandContext(t.Context(), "go", "list", "-deps", target)
		list.Stderr = t.Output()
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		for pkg := range strings.FieldsSeq(string(out)) {
			for _, reasons := range []map[string]string{everywhere, banned} {
				for prefix, reason := range reasons {
					if strings.HasPrefix(pkg, prefix) {
						t.Errorf("%s links %s: %s", target, pkg, reason)
					}
				}
			}
		}
	}
}

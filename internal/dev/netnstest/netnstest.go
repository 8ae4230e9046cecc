// Package netnstest keeps the tests that run other people's programs off the
// network.
package netnstest

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/need"
)

const marker = "BERTH_TEST_LOOPBACK_ONLY"

// Enter runs a top-level test again in a network namespace that has only
// loopback, and reports whether this is that run. It needs root.
//
//	if !netnstest.Enter(t) {
//		return
//	}
//
// The variables, as NAME=value, are added to that run's environment.
func Enter(t *testing.T, env ...string) bool {
	t.Helper()
	if os.Getenv(marker) == t.Name() {
		if err := raiseLoopback(); err != nil {
			t.Fatal(err)
		}
		return true
	}
	need.Root(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + regexp.QuoteMeta(t.Name()) + "$"
	if _, subtests, chosen := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); chosen {
		pattern += "/" + subtests
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.run="+pattern)
	cmd.Env = append(append(os.Environ(), env...), marker+"="+t.Name())
	isolate(t, cmd)
	out, err := cmd.CombinedOutput()
	switch text := string(out); {
	case err == nil && strings.Contains(text, "--- PASS: "+t.Name()+" "):
		t.Log(text)
	case err == nil && strings.Contains(text, "--- SKIP: "+t.Name()+" "):
		t.Skip(text)
	default:
		t.Fatalf("with only loopback: %v\n%s", err, text)
	}
	return false
}

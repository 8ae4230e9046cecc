// Package need lets a test say what it cannot run without. A developer who
// lacks it sees a skip with the reason. The project's own CI installs all of it
// and sets BERTH_TEST_REQUIRE, so there the test fails instead.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Skip ends a test that lacks something.
func Skip(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("BERTH_TEST_REQUIRE") != "" {
		tb.Fatalf(format, args...)
	}
	tb.Skipf(format, args...)
}

// Program returns the path of a program on PATH.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(tb, "needs %s on PATH", name)
	}
	return path
}

// Env returns a variable that names an engine, such as BERTH_TEST_POSTGRES.
func Env(tb testing.TB, name string) string {
	tb.Helper()
	value := os.Getenv(name)
	if value == "" {
		Skip(tb, "needs %s; see CONTRIBUTING.md", name)
	}
	return value
}

// Root is for tests that mount file systems or change user.
func Root(tb testing.TB) {
	tb.Helper()
	if os.Geteuid() != 0 {
		Skip(tb, "needs root")
	}
}

// Package gittest makes real git repositories for tests.
package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Env is an environment in which git sees none of the developer's own
// configuration, and has an identity.
func Env() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent",
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
}

// Dir returns a temporary directory by its real path.
func Dir(tb testing.TB) string {
	tb.Helper()
	dir, err := filepath.EvalSymlinks(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	return dir
}

// New returns a repository on main, with one commit of the given files.
func New(tb testing.TB, files map[string]string) string {
	tb.Helper()
	dir := filepath.Join(Dir(tb), "repo")
	Git(tb, filepath.Dir(dir), "init", "-q", "-b", "main", "--template=", dir)
	Commit(tb, dir, "Start", files)
	return dir
}

// Write writes files, by slash-separated path, with their directories.
func Write(tb testing.TB, dir string, files map[string]string) {
	tb.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			tb.Fatal(err)
		}
	}
}

// Read returns a file's content.
func Read(tb testing.TB, dir, name string) string {
	tb.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		tb.Fatal(err)
	}
	return string(content)
}

// Commit writes files, commits everything and returns the commit.
func Commit(tb testing.TB, dir, message string, files map[string]string) string {
	tb.Helper()
	Write(tb, dir, files)
	Git(tb, dir, "add", "-A")
	Git(tb, dir, "commit", "-q", "--allow-empty", "-m", message)
	return Git(tb, dir, "rev-parse", "HEAD")
}

// Git runs git and returns its output without the final newline.
func Git(tb testing.TB, dir string, args ...string) string {
	tb.Helper()
	// Maintenance in the background would write while a test's directory is deleted.
	settings := []string{"-c", "protocol.file.allow=always", "-c", "maintenance.autoDetach=false"}
	cmd := exec.Command("git", append(settings, args...)...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, Env(), &stderr
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("git %s: %v\n%s%s", strings.Join(args, " "), err, out, stderr.String())
	}
	return strings.TrimSuffix(string(out), "\n")
}

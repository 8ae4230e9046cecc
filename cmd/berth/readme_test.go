package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/server/daemon"
)

// readmeBlock returns the code block of the README that starts with a text.
func readmeBlock(t *testing.T, start string) string {
	t.Helper()
	readme := strings.ReplaceAll(gittest.Read(t, "../..", "README.md"), "\r\n", "\n")
	match := regexp.MustCompile("(?s)```\\w+\n(" + regexp.QuoteMeta(start) + ".*?)```").FindStringSubmatch(readme)
	if match == nil {
		t.Fatalf("the README has no block that starts with %q", start)
	}
	return match[1]
}

// inNewRepository runs a program as a newcomer would.
func inNewRepository(t *testing.T, argv ...string) (repo, output string) {
	t.Helper()
	repo, state := gittest.New(t, map[string]string{"README": "hello\n"}), gittest.Dir(t)
	defer func() {
		_, err := daemon.Dir(state).Stop(t.Context())
		berthtest.Must(t, err)
	}()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = repo, append(gittest.Env(), "BERTH_HOME="+state)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return repo, string(out)
}

func TestReadmeCommandsDoTheMainJob(t *testing.T) {
	t.Parallel()
	// A failure before && does not end a script, so each command gets a line.
	repo, output := inNewRepository(t, "sh", "-ec", strings.ReplaceAll(readmeBlock(t, "berth new"), " && ", "\n"))
	if !strings.Contains(output, "+fixed") || gittest.Read(t, repo, "NOTES") != "fixed\n" ||
		gittest.Git(t, repo, "branch") != "* main" {
		t.Errorf("the work was not shown, merged and removed:\n%s", output)
	}
}

func TestReadmeProgramRunsFromAnotherModule(t *testing.T) {
	t.Parallel()
	const module = "github.com/berth/berth"
	root, err := filepath.Abs("../..")
	berthtest.Must(t, err)
	dir := gittest.Dir(t)
	gittest.Write(t, dir, map[string]string{
		"main.go": readmeBlock(t, "package main"), "go.mod": gittest.Read(t, root, "go.mod"),
		"go.sum": gittest.Read(t, root, "go.sum"),
	})
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.com/agent", "-require=" + module + "@v0.0.0",
			"-replace=" + module + "=" + root},
		{"build", "-o", "agent"},
	} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args, err, out)
		}
	}
	if _, output := inNewRepository(t, filepath.Join(dir, "agent")); strings.TrimSpace(output) != "berth/task" {
		t.Errorf("it printed %q", output)
	}
}

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/dev/need"
)

func TestTheCommandReferenceIsUpToDate(t *testing.T) {
	committed, err := os.ReadFile("../../../docs/commands.md")
	if err != nil || strings.ReplaceAll(string(committed), "\r\n", "\n") != reference() {
		t.Errorf("docs/commands.md differs from the help; run: %s", regenerate)
	}
}

func TestAManPageShowsItsHelpAsItWasWritten(t *testing.T) {
	need.Env(t, "BERTH_TEST_LONG")
	const example = `berth x --a-b '{"c": "\n"}' <in >~/out
.starts with a dot
'and with a quote`
	root, cmd := &cobra.Command{Use: "berth"}, &cobra.Command{
		Use: "x [NAME] -- ARGV...", Short: "Try", Example: example,
	}
	root.AddCommand(cmd)
	groff := exec.Command(need.Program(t, "groff"), "-man", "-Tutf8", "-P-cbou", "-ww")
	var warnings strings.Builder
	groff.Stdin, groff.Stderr = strings.NewReader(manPage(cmd)), &warnings
	shown, err := groff.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatal(err, &warnings)
	}
	for line := range strings.SplitSeq(example+"\nberth "+cmd.Use, "\n") {
		if !strings.Contains(string(shown), line) {
			t.Errorf("%q is not in\n%s", line, shown)
		}
	}
}

func TestEveryCommandButTheHiddenHasAManPage(t *testing.T) {
	dir := t.TempDir()
	if err := writeManPages(dir); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{
		"berth.1": true, "berth-new.1": true, "berth-daemon-stop.1": true, "berth-daemon-run.1": false,
	} {
		if _, err := os.Stat(filepath.Join(dir, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

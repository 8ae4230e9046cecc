package berth_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestThePackageExampleLandsItsWorkWithNoDaemon(t *testing.T) {
	home, repo := gittest.Dir(t), gittest.New(t, map[string]string{"README": "hello\n"})
	berthtest.Must(t, fix(berth.WithEnv(t.Context(), append(gittest.Env(), "BERTH_HOME="+home)), repo))
	if got := gittest.Git(t, repo, "show", "main:NOTES"); got != "fixed" {
		t.Errorf("main has %q", got)
	}
	if _, err := os.Stat(filepath.Join(home, "daemon")); err == nil {
		t.Error("a daemon was started")
	}
}

func TestTheAgentLoopExampleUsesItsOwnTool(t *testing.T) {
	t.Parallel()
	ctx := berth.WithEnv(t.Context(), append(gittest.Env(), "BERTH_HOME="+gittest.Dir(t)))
	var heard strings.Builder
	berthtest.Must(t, runAgent(ctx, gittest.New(t, map[string]string{"README": "hello\n"}), scriptedModel(&heard)))
	if !strings.Contains(heard.String(), "\n3 words in its first MiB\n?? NOTES\n") {
		t.Errorf("the model heard:\n%s", &heard)
	}
}

func TestTheProcessExampleKeepsAWriterOut(t *testing.T) {
	t.Parallel()
	ctx := berth.WithEnv(t.Context(), append(gittest.Env(), "BERTH_HOME="+gittest.Dir(t)))
	var heard strings.Builder
	berthtest.Must(t, supervise(ctx, gittest.New(t, map[string]string{"README": "hello\n"}), &heard))
	for _, want := range []string{"has [dist], and says: built", "HELLO (exited)", "(Watch) has reserved dist"} {
		if !strings.Contains(heard.String(), want) {
			t.Errorf("want %q in:\n%s", want, &heard)
		}
	}
}

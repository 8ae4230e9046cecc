package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/explain"
)

func eachCommand(cmd *cobra.Command, f func(*cobra.Command)) {
	f(cmd)
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			eachCommand(sub, f)
		}
	}
}

func TestEveryCommandHasHelpThatFitsWithAnExample(t *testing.T) {
	var out strings.Builder
	eachCommand((&app{stdout: &out}).root(), func(cmd *cobra.Command) {
		out.Reset()
		if err := cmd.Help(); err != nil || cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s needs a Short, and an Example that runs it (%v)", cmd.CommandPath(), err)
		}
		for line := range strings.Lines(out.String()) {
			if cells(strings.TrimRight(line, "\n")) > helpWidth {
				t.Errorf("the help of %s has a line over %d columns:\n%s", cmd.CommandPath(), helpWidth, line)
			}
		}
	})
}

func TestAnUnknownFlagGivesOneJSONErrorAndCreatesNothing(t *testing.T) {
	home := t.TempDir()
	eachCommand((&app{}).root(), func(cmd *cobra.Command) {
		if cmd.DisableFlagParsing {
			return
		}
		var stdout, stderr bytes.Buffer
		args := append(strings.Fields(cmd.CommandPath())[1:], "--no-such-flag", "--json")
		code := Run(t.Context(),
			Process{Args: args, Env: []string{"BERTH_HOME=" + home}, Stdout: &stdout, Stderr: &stderr})
		var got struct{ Error struct{ Code, Hint string } }
		if err := json.Unmarshal(stdout.Bytes(), &got); err != nil || code != 2 || got.Error.Code != "invalid" ||
			got.Error.Hint == "" || stderr.Len() > 0 {
			t.Errorf("berth %s: exit %d, stdout %q, stderr %q", args, code, &stdout, &stderr)
		}
	})
	if made, _ := os.ReadDir(home); len(made) > 0 {
		t.Errorf("it made %v", made)
	}
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	const hostile = "a\x1b]0;title\a\r\u009b2J\x9b\x7f\u202eb é 世界"
	for _, asJSON := range []bool{false, true} {
		var out strings.Builder
		a := &app{stdout: &out, stderr: &out, json: asJSON, progress: newProgress(&out, false)}
		a.note("%s", hostile)
		a.fail(fault.From(explain.NotReady(api.Workspace{
			Name: hostile, Readiness: &api.Readiness{Steps: []api.Step{{ExitCode: 1, Output: hostile}}},
		})), false)
		if err := a.print(hostile, func(w io.Writer) {
			a.table(w, []string{"A", "B"}, [][]string{{hostile, "x"}})
		}); err != nil {
			t.Fatal(err)
		}
		obeyed := func(r rune) bool {
			return r != '\n' && (unicode.IsControl(r) || r == '\u202e' || r == unicode.ReplacementChar)
		}
		if strings.ContainsFunc(out.String(), obeyed) || strings.Count(out.String(), "é 世界") != 6 {
			t.Errorf("printed %q", out.String())
		}
	}
}

func TestATableFitsByCuttingAllButItsFirstColumn(t *testing.T) {
	var out strings.Builder
	writeTable(&out, 40, [][]string{
		{"NAME", "BRANCH", "AGE"},
		{"a-name-that-stays-whole", "berth/a-name-that-stays-whole", "1s"},
		{"世界", "two\nlines", "12m"},
	})
	const want = `NAME                     BRANCH      AGE
a-name-that-stays-whole  berth/a-n…  1s
世界                     two\nlines  12m
`
	if out.String() != want {
		t.Errorf("got\n%s", out.String())
	}
}

type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func TestProgressAppearsOnlyForWhatIsSlow(t *testing.T) {
	for _, terminal := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var out screen
			p := newProgress(&out, terminal)
			p.start()
			p.report(api.Progress{Kind: api.ProgressStatus, Message: "checking out"})
			time.Sleep(quietFor - time.Millisecond)
			if out.String() != "" {
				t.Errorf("a quick command printed %q", out.String())
			}
			time.Sleep(time.Second)
			p.stop()
			switch got := out.String(); {
			case terminal && (!strings.Contains(got, "checking out (1s)") || !strings.HasSuffix(got, clearLine)):
				t.Errorf("the spinner did not come and go: %q", got)
			case !terminal && got != "checking out\n":
				t.Errorf("a log got %q", got)
			}
		})
	}
}

func TestArgumentsAreCheckedAgainstTheUseLine(t *testing.T) {
	for _, c := range []struct {
		use, args string
		ok        bool
	}{
		{"x [NAME] ID", "", false}, {"x [NAME] ID", "3", true}, {"x [NAME] ID", "fix 3", true}, {"x [NAME] ID",
			"fix 3 4", false},
		{"x [NAME] [FROM [TO]]", "a b c", true}, {"x [NAME] [FROM [TO]]", "a b c d", false}, {"x ID...", "1 2 3", true},
		{"x [NAME] -- ARGV...", "-- ls -l", true}, {"x [NAME] -- ARGV...", "fix -- ls -- a", true},
		{"x [NAME] -- ARGV...", "fix ls", false}, {"x [NAME] -- ARGV...", "fix --", false}, {"x [NAME] -- ARGV...",
			"a b -- ls", false},
		{"x [NAME] [-- ARGV...]", "fix", true},
	} {
		a := &app{progress: newProgress(io.Discard, false)}
		cmd := a.command(&cobra.Command{Use: c.use, SilenceErrors: true, SilenceUsage: true},
			func(context.Context, []string) error { return nil })
		cmd.SetArgs(strings.Fields(c.args))
		if err := cmd.Execute(); (err == nil) != c.ok {
			t.Errorf("%q with %q: %v", c.use, c.args, err)
		}
		a.progress.stop()
	}
}

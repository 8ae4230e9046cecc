package cli

import (
	"bytes"
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// callsOfBerth returns the arguments of every berth command in a shell script.
func callsOfBerth(t *testing.T, script string) (calls [][]string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	berthtest.Must(t, err)
	for node := range syntax.Preorder(file) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "berth" {
			var args []string
			for _, word := range call.Args[1:] {
				args = append(args, script[word.Pos().Offset():word.End().Offset()])
			}
			calls = append(calls, args)
		}
	}
	return calls
}

func TestEveryExampleIsAValidCommandLine(t *testing.T) {
	eachCommand(Root(), func(owner *cobra.Command) {
		for _, args := range callsOfBerth(t, owner.Example) {
			cmd, rest, err := Root().Find(args)
			if err == nil {
				err = cmd.ParseFlags(rest)
			}
			if err == nil {
				err = cmd.ValidateArgs(cmd.Flags().Args())
			}
			if err != nil || cmd.HasAvailableSubCommands() && args[0] != "help" {
				t.Errorf("%s has the example berth %s: %v", owner.CommandPath(), args, err)
			}
		}
	})
}

// Arguments are checked, Ctrl-C is handled and progress is shown in app.command.
func TestEveryCommandIsMadeByTheSharedConstructor(t *testing.T) {
	eachCommand(Root(), func(cmd *cobra.Command) {
		if !cmd.HasSubCommands() && (cmd.Args == nil || cmd.ValidArgsFunction == nil) {
			t.Errorf("make %s with app.command or app.workspaceCommand", cmd.CommandPath())
		}
	})
}

// against runs the command with a stand-in for the server, and returns all that
// it printed.
func against(t *testing.T, server http.HandlerFunc, args ...string) string {
	web := httptest.NewServer(server)
	defer web.Close()
	var out screen
	Run(t.Context(), Process{
		Args: args, Env: []string{"BERTH_SERVER=" + web.URL, "BERTH_HOME=" + t.TempDir()}, Stdin: strings.NewReader(""),
		Stdout: &out, Stderr: &out,
	})
	return out.String()
}

func eachWorkspaceCommand(f func(cmd *cobra.Command, path []string)) {
	eachCommand(Root(), func(cmd *cobra.Command) {
		if strings.HasPrefix(cmd.Use, cmd.Name()+" [NAME]") {
			f(cmd, strings.Fields(cmd.CommandPath())[1:])
		}
	})
}

func TestEveryCommandThatTakesAWorkspaceCompletesItsName(t *testing.T) {
	list := func(w http.ResponseWriter, _ *http.Request) {
		httpwire.Reply(w, api.WorkspaceList{Workspaces: []api.Workspace{
			{Name: "fix-open", State: api.Active}, {Name: "fix-removed", State: api.Closed},
			{Name: "other", State: api.Active},
		}})
	}
	eachWorkspaceCommand(func(_ *cobra.Command, path []string) {
		if got := against(t, list, slices.Concat([]string{"__complete"}, path, []string{"fi"})...); !strings.HasPrefix(
			got, "fix-") || strings.Contains(got, "other") {
			t.Errorf("berth %s completes to %q", path, got)
		}
	})
}

func TestEveryCommandThatTakesAWorkspaceFindsTheOneItStandsIn(t *testing.T) {
	eachWorkspaceCommand(func(cmd *cobra.Command, args []string) {
		if slices.Contains([]string{"allow", "events", "mcp", "ssh-config"}, cmd.Name()) {
			return // without a name, they mean every workspace
		}
		g := parseUse(cmd)
		for range g.required {
			args = append(args, "1")
		}
		if cmd.Name() == "put" {
			args[len(args)-2] = "terminal_test.go"
		}
		if cmd.Name() == "ttl" {
			args[len(args)-1] = "1h"
		}
		if g.tail != "" {
			args = append(args, "--", "true")
		}
		refuse := func(w http.ResponseWriter, r *http.Request) {
			httpwire.Fail(w, fault.New(fault.NotFound, "asked for %s/ \x1b[2J", r.URL.Path))
		}
		if got := against(t, refuse, args...); !strings.Contains(got, "/workspaces/"+httpwire.Here+"/") ||
			strings.Contains(got, "\x1b") {
			t.Errorf("berth %s printed %q", args, got)
		}
	})
}

// Whatever goes through print, note, confirm or programOutput is safe for a
// terminal. Only the files named here may go round them.
func TestCommandsPrintOnlyThroughWhatKeepsTheTerminalSafe(t *testing.T) {
	raw := map[string]string{
		"cli.go": "failures", "output.go": "results", "root.go": "help", "filter.go": "a program's output",
		"console.go": "lends the streams to a process", "mcp.go": "a protocol", "serve.go": "logs, in JSON",
		"diff.go": "a patch, for a pipe", "path.go": "a path, for a pipe",
		"hook.go": "a path, for a program", "run.go": "an agent that has the terminal",
		"watch.go":  "draws over a list, which it has made printable",
		"editor.go": "lends the terminal to the editor and the pager",
		"open.go":   "lends the terminal to the editor",
		"ssh.go":    "a protocol, and notes that it has made printable",
	}
	files, err := filepath.Glob("*.go")
	berthtest.Must(t, err)
	for _, name := range files {
		if raw[name] != "" || strings.HasSuffix(name, "_test.go") {
			continue
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, name, nil, 0)
		berthtest.Must(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.CallExpr:
				return !slices.Contains([]string{"isTerminal", "columns", "sameFile", "a.colour"},
					types.ExprString(node.Fun))
			case *ast.SelectorExpr:
				if text := types.ExprString(node); slices.Contains([]string{
					"stdout", "stderr", "OutOrStdout", "ErrOrStderr",
				}, node.Sel.Name) ||
					slices.Contains([]string{
						"a.output", "os.Stdout", "os.Stderr", "fmt.Print", "fmt.Printf", "fmt.Println",
					}, text) {
					t.Errorf("%s: %s is not made printable", positions.Position(node.Pos()), text)
				}
			}
			return true
		})
	}
}

func TestAProgramsOutputKeepsOnlyItsColoursHoweverItIsSplit(t *testing.T) {
	const printed = "\x1b[1;32mok\x1b[m 世界\r\n" +
		"\x1b]52;c;eA==\a\x1b]0;title\x1b\\\x1b[2J\x1b[6n\x1b[>4;2m5%\r9%\x1bc\x9b\u202e\x1b["
	for colour, want := range map[bool]string{
		true:  "\x1b[1;32mok\x1b[m 世界\r\n5%\r9%" + `\x1bc\x9b\u202e\x1b[` + reset,
		false: "ok 世界\r\n5%\r9%" + `\x1bc\x9b\u202e\x1b[`,
	} {
		for size := 1; size <= len(printed); size++ {
			var out bytes.Buffer
			filter := newEscapeFilter(&out, colour)
			for piece := range slices.Chunk([]byte(printed), size) {
				_, err := filter.Write(piece)
				berthtest.Must(t, err)
			}
			if err := filter.Close(); err != nil || out.String() != want {
				t.Errorf("in pieces of %d: %q, %v", size, &out, err)
			}
		}
	}
}

func TestATableWithTheLongestNameStillFits(t *testing.T) {
	var out strings.Builder
	name := strings.Repeat("n", 64)
	writeTable(&out, helpWidth, [][]string{
		{"NAME", "STATE", "BRANCH", "SANDBOX", "AGE"}, {name, "not ready", "berth/" + name, "namespaces", "1s"},
	})
	if _, row, _ := strings.Cut(out.String(), "\n"); row != name+"  not ready\n" {
		t.Errorf("got\n%s", &out)
	}
}

func TestATerminalIsToldOfASlowStartAlsoWithoutColour(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"show", "fix"}, {"exec", "fix", "--", "true"}} {
		t.Run(args[0], func(t *testing.T) {
			t.Parallel()
			person, terminal, err := pty.Open()
			berthtest.Must(t, err)
			defer person.Close()
			told := make(chan string, 1)
			ctx, cancel := context.WithTimeout(t.Context(), 60*quietFor)
			go func() {
				defer cancel()
				text := make([]byte, len("working"))
				_, _ = io.ReadFull(person, text)
				told <- string(text)
			}()
			silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-ctx.Done() }))
			defer silent.Close()
			Run(ctx, Process{
				Args: args, Env: []string{"BERTH_SERVER=" + silent.URL, "NO_COLOR=1"}, Stdout: terminal,
				Stderr: terminal,
			})
			got := <-told
			terminal.Close()
			if got != "working" {
				t.Errorf("the terminal got %q", got)
			}
		})
	}
}

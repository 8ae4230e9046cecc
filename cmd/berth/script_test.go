package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/server/daemon"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"berth": main})
}

// TestScripts runs testdata/*.txtar, the CLI's specification. Each script has a
// home directory ($HOME) and a state directory ($BERTH_HOME) of its own, and its
// daemon is stopped when it ends. commands_test.go has the script commands.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:   "testdata",
		Setup: setUpScript,
		Cmds:  scriptCommands(),
		Condition: func(name string) (bool, error) {
			if name == "root" {
				return os.Geteuid() == 0, nil
			}
			return false, fmt.Errorf("unknown condition %q", name)
		},
		RequireUniqueNames: true,
	})
}

type testKey struct{}

func setUpScript(env *testscript.Env) error {
	home, state := filepath.Join(env.WorkDir, "home"), filepath.Join(env.WorkDir, "state")
	env.Vars = append(env.Vars,
		slices.DeleteFunc(gittest.Env(), func(v string) bool { return strings.HasPrefix(v, "PATH=") })...)
	env.Setenv("HOME", home)
	env.Setenv("BERTH_HOME", state)
	env.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, ".gitconfig"))
	env.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(env.WorkDir))
	t := env.T().(testing.TB)
	env.Values[testKey{}] = t
	env.Defer(func() {
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(state, "daemon", "log"))
			t.Logf("the daemon's log:\n%s", log)
		}
		if _, err := daemon.Dir(state).Stop(t.Context()); err != nil {
			t.Error(err)
		}
	})
	if err := os.MkdirAll(home, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(home, ".gitconfig"),
		[]byte("[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"), 0o644)
}

package main

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/dev/need"
)

// TestCheckoutTools runs testdata/checkout/*.txtar, in which the programs that work in
// the user's checkout have to work in a workspace. Each names those that it needs.
func TestCheckoutTools(t *testing.T) {
	t.Parallel()
	need.Env(t, "BERTH_TEST_LONG")
	commands := scriptCommands()
	commands["need"] = func(ts *testscript.TestScript, _ bool, programs []string) {
		for _, program := range programs {
			need.Program(testOf(ts), program)
		}
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/checkout", Cmds: commands,
		Setup: setUpWithRustup,
	})
}

func setUpWithRustup(env *testscript.Env) error {
	// The script has another home, where rustup would find no toolchain.
	env.Setenv("RUSTUP_HOME", cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(os.Getenv("HOME"), ".rustup")))
	return setUpScript(env)
}

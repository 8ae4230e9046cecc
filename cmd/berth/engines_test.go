package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/dev/kubetest"
	"github.com/berth/berth/internal/dev/need"
)

func TestDockerScripts(t *testing.T) {
	engineScripts(t, "PROVIDER=docker", "IMAGE=localhost/berth-test:git",
		"DOCKER_HOST="+need.Env(t, "BERTH_TEST_DOCKER"))
}

func TestKubernetesScripts(t *testing.T) {
	c := kubetest.New(t)
	engineScripts(t, "PROVIDER=kubernetes", "IMAGE="+c.Image, "KUBECONFIG="+c.Kubeconfig)
}

// engineScripts runs testdata/engines/*.txtar, which hold for every provider of
// containers.
func engineScripts(t *testing.T, vars ...string) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/engines", Cmds: scriptCommands(),
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, vars...)
			return setUpScript(env)
		},
	})
}

package docker

import (
	"testing"

	"github.com/berth/berth/internal/gittest"
	"github.com/berth/berth/internal/need"
	"github.com/berth/berth/provider/providertest"
)

// The images that .ci/docker.sh makes.
const (
	gitImage  = "localhost/berth-test:git"
	bareImage = "localhost/berth-test:busybox"
)

func newProvider(tb testing.TB) *Provider {
	return New(Options{Host: need.Env(tb, "BERTH_TEST_DOCKER"), Dir: gittest.Dir(tb)})
}

func TestTheSuiteOfEveryProvider(t *testing.T) {
	providertest.Run(t, providertest.Config{Provider: newProvider(t), Image: gitImage, BareImage: bareImage})
}

package local_test

import (
	"testing"

	"github.com/berth/berth/provider/local"
	"github.com/berth/berth/provider/providertest"
)

func TestTheSuiteOfEveryProvider(t *testing.T) {
	providertest.Run(t, providertest.Config{Provider: local.New(local.Options{})})
}

package bubblewrap_test

import (
	"testing"

	"example.com/bubblewrap"

	"github.com/berth/berth/provider/providertest"
)

func TestContract(t *testing.T) {
	providertest.Run(t, providertest.Config{Provider: bubblewrap.Provider{}})
}

package e2b

import (
	"testing"

	"github.com/berth/berth/api"
)

// A child agent is in the background, and so is one that a restart has handed over.
func TestAnAgentInTheBackgroundIsNoCommand(t *testing.T) {
	for origin, want := range map[string]bool{"exec": true, "agent": false} {
		p := api.Process{State: api.ProcessRunning, Background: true, Command: []string{"claude"}, Origin: origin}
		if isCommand(p) != want {
			t.Errorf("for the origin %s it is %t", origin, !want)
		}
	}
}

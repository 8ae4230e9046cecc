package record

import (
	"strings"
	"time"

	"github.com/berth/berth/api"
)

// Choices are what a task has chosen for its workspace.
type Choices struct {
	Image string `json:"image,omitempty"`
	// Variables are NAME=value entries, sorted by name. They may hold secrets.
	Variables []string   `json:"variables,omitempty"`
	Limits    api.Limits `json:"limits,omitzero"`
	// TTL is the time to live as it was last set, which a fork or a revival gets too.
	TTL      time.Duration `json:"ttl,omitempty"`
	OnExpiry api.Expiry    `json:"on_expiry,omitempty"`
	// Creator is the name of the token that made it.
	Creator string `json:"creator,omitempty"`
}

func (w Workspace) describeChoices(view *api.Workspace) {
	view.Image, view.Limits, view.Hosts, view.Creator = w.Image, w.Limits, w.Allowed, w.Creator
	for _, entry := range w.Variables {
		name, _, _ := strings.Cut(entry, "=")
		view.Env = append(view.Env, name)
	}
}

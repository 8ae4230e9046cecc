package record

import (
	"cmp"
	"strings"
	"time"

	"github.com/berth/berth/api"
)

// Choices are what a task has chosen for its workspace, beside its labels and hosts.
type Choices struct {
	Image string `json:"image,omitempty"`
	// Variables are NAME=value entries, sorted by name. They may hold secrets.
	Variables api.Strings `json:"variables,omitempty"`
	Limits    api.Limits  `json:"limits,omitzero"`
	OnlyHosts bool        `json:"only_hosts,omitempty"`
	// TTL is the time to live as it was last set, which a fork or a revival gets too.
	TTL      time.Duration `json:"ttl,omitempty"`
	OnExpiry api.Expiry    `json:"on_expiry,omitempty"`
	// Creator is the name of the token that made it.
	Creator string `json:"creator,omitempty"`
}

// AffectSetUp reports whether set-up may give other results than in the repository's
// other workspaces, or run a program of the task's.
func (c Choices) AffectSetUp() bool { return c.Image != "" || len(c.Variables) > 0 }

// SandboxImage is empty if the choice is left to the operator.
func (w Workspace) SandboxImage() string { return cmp.Or(w.Image, w.Contract.Container.Image) }

// PastTTL reports whether the time to live is over.
func (w Workspace) PastTTL() bool { return !w.Expires.IsZero() && !time.Now().Before(w.Expires) }

func (w Workspace) describeChoices(view *api.Workspace) {
	view.Empty, view.URL, view.Image, view.Labels = w.Empty(), w.Request.URL, w.Image, w.Labels
	view.Limits, view.Hosts, view.OnlyHosts, view.Creator = w.Limits, w.Allowed, w.OnlyHosts, w.Creator
	if w.Empty() {
		view.Home = w.RootInside()
	}
	if !w.Expires.IsZero() {
		view.Expires, view.OnExpiry = w.Expires, cmp.Or(w.OnExpiry, api.ExpireRemove)
	}
	for _, entry := range w.Variables {
		name, _, _ := strings.Cut(entry, "=")
		view.Env = append(view.Env, name)
	}
}

// HasLabels reports whether the workspace has each of the labels.
func (w Workspace) HasLabels(labels map[string]string) bool {
	for key, wanted := range labels {
		if value, has := w.Labels[key]; !has || value != wanted {
			return false
		}
	}
	return true
}

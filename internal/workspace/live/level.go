package live

import (
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/state/record"
)

// chooseLevel returns the sandbox level to demand, and the one to fall back to
// when none is. A workspace never gets a weaker level than it has had, and one
// that has only fallen back gets the strongest as soon as that starts.
func chooseLevel(w record.Workspace, cfg config.Sandbox) (level, fallback string, err error) {
	fellBack := w.Level == sandbox.Landlock && w.Request.Sandbox == ""
	switch {
	case fellBack && (cfg.Require == sandbox.Namespaces || cfg.Require == sandbox.Landlock):
		return cfg.Require, "", nil
	case cfg.Require != "" && w.Level != "" && w.Level != cfg.Require:
		return "", "", fault.New(fault.SandboxUnavailable, "%s has the %s sandbox, but the operator now requires %s", w.Name, w.Level, cfg.Require).
			WithHint("to get at its work, lift sandbox.require in config.toml for a moment")
	case fellBack && w.Obtained.IsZero():
		return "", cfg.Fallback, nil // a fork is a new workspace, and needs the operator's consent
	case fellBack:
		return "", w.Level, nil // its work stays within reach
	}
	return w.Level, cfg.Fallback, nil
}

package sandbox

import "testing"

func TestOnlyHarmlessGitSettingsMayBeAdded(t *testing.T) {
	const present = "[core]\n\thookspath = \".husky/_\"\n[filter \"lfs\"]\n\tclean = \"git-lfs clean -- %f\"\n"
	for added, want := range map[string]bool{
		"":                                      true,
		"[branch \"a\\\"b\"]\n\tremote = up\n":  true,
		"[core]\n\thooksPath = .husky/_\n":      true,
		"[core]\n\thooksPath = hooks\n":         false,
		"[CORE]\nFSMonitor=x\n":                 false,
		"[filter \"other\"]\n\tclean = x\n":     false,
		"[hook \"h\"]\n\tcommand = x\n":         false,
		"[remote \"up\"]\n\tuploadpack = x\n":   false,
		"[submodule \"s\"]\n\tupdate = !x\n":    false,
		"[user] [core] fsmonitor = x\n":         false,
		"[user]\nname = a\\\r\n[color]\nb = x":  false,
		"[core \"fsmonitor\x00\"]\neol = x\n":   false,
		"[extensions]\n\tworktreeConfig = true": false,
	} {
		if addsOnlyHarmless(present, present+added) != want {
			t.Errorf("adding %q: want %v", added, want)
		}
	}
}

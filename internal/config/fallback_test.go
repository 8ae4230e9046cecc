package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestAcceptingAFallbackAddsOneLineAndKeepsTheRest(t *testing.T) {
	const line, refused = "fallback = \"landlock\"\n", ""
	for before, want := range map[string]string{
		"":                                "[sandbox]\n" + line,
		"# mine\n[spares]\ncount = 2":     "# mine\n[spares]\ncount = 2\n[sandbox]\n" + line,
		"[sandbox] # why\nhosts = []\n":   "[sandbox] # why\n" + line + "hosts = []\n",
		"[sandbox]":                       "[sandbox]\n" + line,
		"sandbox.host_ports = [1]\n":      "sandbox." + line + "sandbox.host_ports = [1]\n",
		"sandbox.fallback = 'landlock'\n": "sandbox.fallback = 'landlock'\n",
		"sandbox = {hosts = []}\n":        refused,
		"[sandbx]\n":                      refused,
	} {
		dir := gittest.Dir(t)
		gittest.Write(t, dir, map[string]string{"dotfiles/berth.toml": before})
		link := filepath.Join(dir, "config.toml")
		if err := os.Symlink("dotfiles/berth.toml", link); err != nil {
			t.Fatal(err)
		}
		err := config.SetFallback(link, "landlock")
		if (err != nil) != (want == refused) {
			t.Errorf("%q: %v", before, err)
		}
		if want == refused {
			want = before
		}
		if got := gittest.Read(t, dir, "dotfiles/berth.toml"); got != want {
			t.Errorf("%q became %q", before, got)
		}
	}
}

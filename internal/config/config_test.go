package config_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, text string) (config.Config, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config.toml")
	check(t, os.WriteFile(file, []byte(text), 0o600))
	return config.Watch(file).Current()
}

func TestFileOverridesOnlyWhatItSets(t *testing.T) {
	got, err := load(t, "[limits]\nworkspaces = 3\n[checkpoints]\nwatch = false\n[profile]\nnetwork = 'deny'")
	want := config.Default()
	want.Limits.Workspaces, want.Checkpoints.Watch, want.Profile.Network = 3, false, gate.Deny
	if err != nil || !reflect.DeepEqual(got, want) || gate.Profile(got.Profile).Network != gate.Deny {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestManualShowsTheDefaultsAndValidExamples(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	check(t, err)
	blocks := regexp.MustCompile("(?s)```toml\n(.*?)```")
	for _, block := range blocks.FindAllSubmatch(manual, -1) {
		_, err := load(t, string(block[1]))
		check(t, err)
	}
	_, defaults, _ := strings.Cut(string(manual), "## Defaults")
	block := blocks.FindStringSubmatch(defaults)
	if block == nil {
		t.Fatal("the manual shows no defaults")
	}
	got, err := load(t, block[1])
	check(t, err)
	if !reflect.DeepEqual(got, config.Default()) {
		t.Errorf("the manual's defaults are %+v", got)
	}
}

func TestValuesThatCannotWorkAreRefusedAtTheirLine(t *testing.T) {
	for _, text := range []string{
		"\nprovider = ''",
		"[limits]\nrepositories = 17",
		"[limits]\nworkspaces = 0",
		"[limits]\nrecord_bytes = '1GB'",
		"[limits]\ncleanup_operations = -1",
		"[limits]\nlifetime = 7",
		"[limits]\nprocesses = 1",
		"[limits]\nmemory = 512",
		"[limits]\ncpus = nan",
		"[checkpoints]\nmax_file_size = 0",
		"[checkpoints]\nworkspace_budget = 0",
		"[checkpoints]\ntotal_budget = '2EiB'",
		"roots.repositories = ['/src',\n'src']",
		"[roots]\ntrees = ['~other/trees']",
		"[sandbox]\nrequire = 'strict'",
		"[sandbox]\nhosts = ['https://api.example.com']",
		"[sandbox]\nhost_ports = [65536]",
		"[sandbox]\nread = ['']",
		"[sandbox]\nwrite = ['$HOME/out']",
		"rules.deny = ['Bash(rm *)',\n'Bash(rm *']",
		"[rules]\nask = ['']",
		"[rules]\nallow = ['Net(']",
		"[profile]\nwrite = 'never'",
		"[daemon]\nidle = 0",
		"[daemon]\nlease_ttl = '1ms'",
		"[daemon]\nlease = '1m'",
	} {
		_, err := load(t, text)
		if !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "config.toml:2: ") ||
			fault.From(err).Hint == "" {
			t.Errorf("%q: got %v, want invalid at line 2, with a hint", text, err)
		}
	}
}

func TestWatcherFollowsEveryEdit(t *testing.T) {
	w := config.Watch(filepath.Join(t.TempDir(), "config.toml"))
	provider := func(want string) {
		t.Helper()
		if got, err := w.Current(); got.Provider != want || (err != nil) != (want == "") {
			t.Fatalf("got %q, %v; want %q", got.Provider, err, want)
		}
	}
	provider("local")
	for _, name := range []string{"one", "two", "", "two"} {
		check(t, os.WriteFile(w.File(), []byte("provider = '"+name+"'"), 0o600))
		provider(name)
		provider(name)
	}
	check(t, os.Remove(w.File()))
	provider("local")
	check(t, os.Symlink("moved-away.toml", w.File()))
	provider("")
}

// linkedDir holds real/inner, link (to real/inner), dangling and file.
func linkedDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	check(t, os.MkdirAll(dir+"/real/inner", 0o700))
	check(t, os.Symlink("real/inner", dir+"/link"))
	check(t, os.Symlink("nowhere", dir+"/dangling"))
	check(t, os.WriteFile(dir+"/file", nil, 0o600))
	return dir
}

func TestLocate(t *testing.T) {
	dir := linkedDir(t)
	t.Chdir(dir)
	for _, c := range []struct{ env, state, settings, user string }{
		{"BERTH_HOME=@/link/new XDG_STATE_HOME=@/s", "/real/inner/new", "/real/inner/new", ""},
		{"BERTH_HOME=link/../x/", "/real/x", "/real/x", ""},
		{"BERTH_HOME=~/b HOME=@", "/b", "/b", ""},
		{"BERTH_HOME= XDG_STATE_HOME=@/s XDG_CONFIG_HOME=@/c", "/s/berth", "/c/berth", ""},
		{"XDG_STATE_HOME=relative HOME=@/link", "/real/inner/.local/state/berth", "/real/inner/.config/berth",
			dir + "/link"},
	} {
		got, err := config.Locate(strings.Fields(strings.ReplaceAll(c.env, "@", dir)))
		want := config.Home{State: dir + c.state, ConfigFile: dir + c.settings + "/config.toml", User: c.user}
		if err != nil || got != want {
			t.Errorf("%s: got %+v, %v", c.env, got, err)
		}
	}
	for _, env := range []string{"HOME=", "HOME=relative", "BERTH_HOME=file/x", "BERTH_HOME=dangling/x"} {
		if _, err := config.Locate(caller.Environ{env}); !fault.Is(err, fault.Invalid) {
			t.Errorf("%s: got %v, want invalid", env, err)
		}
	}
}

func TestRootsAreComparedAfterResolvingLinks(t *testing.T) {
	dir := linkedDir(t)
	check(t, os.Symlink(dir, dir+"/real/inner/out"))
	env, roots := caller.Environ{"HOME=" + dir}, config.Roots{Repositories: []string{"~/dangling", "~/link"}}
	for path, admitted := range map[string]bool{
		"/real/inner": true, "/link/new/app": true, "/link/..app": true,
		"/real": false, "/real/inner2": false, "/link/out/app": false, "/link/out/../app": false,
		"/link/new/../out": false,
	} {
		if err := roots.AdmitRepository(env, dir+path); admitted && err != nil ||
			!admitted && !fault.Is(err, fault.PathEscape) {
			t.Errorf("%s: got %v", path, err)
		}
		check(t, roots.AdmitTree(env, dir+path))
	}
}

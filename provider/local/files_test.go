package local_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

func TestOnlyTheWorkspaceIsWritableAndTheHomeIsHidden(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		hidden := map[string]string{
			".ssh/id": "key", "notes": "mine", "state/token": "t", "state/other/work/f": "f", "state/ws/host/f": "f",
		}
		gittest.Write(t, m.home, hidden)
		m.spec.HostEnv = append(m.spec.HostEnv, "API_TOKEN=hunter2", "LANG=C")
		b := m.start()
		b.run(`echo a > made; echo b > "$HOME/f"; echo c > "$TMPDIR/f"`)
		b.prints(`cat made "$HOME/f" "$TMPDIR/f"`, "a\nb\nc")
		if got := gittest.Read(t, m.spec.Root, "made") + gittest.Read(t, m.spec.Temp, "f"); got != "a\nc\n" {
			t.Errorf("the host sees %q", got)
		}
		for name := range hidden {
			b.cannotRead(filepath.Join(m.home, name))
		}
		b.refuses("echo x > " + m.home + "/new")
		b.refuses("echo x > " + m.spec.Dir + "/new")
		if env := b.run("env"); strings.Contains(env, "hunter2") || !strings.Contains(env, "LANG=C") {
			t.Errorf("the environment is:\n%s", env)
		}
	})
}

func TestRenamesAndLinksCrossFolders(t *testing.T) {
	eachLevel(t, func(_ *testing.T, m *machine) {
		// ln has no fall-back to copying, as mv has.
		m.start().prints("mkdir a b; echo x > a/f; ln a/f b/g; mv a b; cat b/g b/a/f", "x\nx")
	})
}

func TestSharedPathsShowButCredentialsInThemDoNot(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		gittest.Write(t, m.home,
			map[string]string{"data/f": "data", "out/keep": "", ".ssh/id": "key", "state/token": "t"})
		must(t, os.Symlink("out", m.home+"/link"))
		m.spec.Read, m.spec.Write = []string{m.home, m.home + "/absent"}, []string{m.home + "/link"}
		b := m.start()
		b.prints("echo x > "+m.home+"/link/f; echo y > made; cat "+m.home+"/data/f", "data")
		b.refuses("echo x > " + m.home + "/data/f")
		b.cannotRead(m.home + "/.ssh/id")
		b.cannotRead(m.home + "/state/token")
		if got := gittest.Read(t, m.home, "out/f"); got != "x\n" {
			t.Errorf("the shared file holds %q", got)
		}
	})
}

func TestASharedPathCannotOpenTheStateOrFollowTheSandboxesLink(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		gittest.Write(t, m.home, map[string]string{"private/f": "mine", "state/token": "t"})
		must(t, os.Symlink(m.home+"/private", m.spec.Root+"/link"))
		m.spec.Read = []string{m.spec.Root + "/link"}
		m.start().cannotRead(m.home + "/private/f")
		m.spec.Read = []string{m.home + "/state/token"}
		if _, err := m.provider.Provision(t.Context(), m.spec); !fault.Is(err, fault.Denied) {
			t.Errorf("sharing the state directory: %v", err)
		}
	})
}

func TestNarrowedCommandsKeepToTheirScope(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		gittest.Write(t, m.spec.Dir, map[string]string{"work/src/f": "f", "work/out/f": "f", "git/HEAD": "h"})
		m.spec.Git = []provider.GitDir{{Tree: m.spec.Root, Private: m.spec.Dir + "/git"}}
		b := m.start()
		readOnly, scoped := &wire.Confinement{}, &wire.Confinement{Write: []string{m.spec.Root + "/out"}}
		for _, c := range []struct {
			confine *wire.Confinement
			script  string
			allowed bool
		}{
			{readOnly, `cat src/f > /dev/null; echo x > "$TMPDIR/f"; echo x > "$HOME/f"`, true},
			{readOnly, "echo x > out/f", false},
			{readOnly, "echo x > new", false},
			{readOnly, "rm src/f", false},
			{readOnly, "echo x > ../git/HEAD", false},
			{scoped, "mkdir out/d; echo x > out/new; ln out/new out/d/new", true},
			{scoped, "echo x > src/f", false},
			{scoped, "chmod +x src/f", false},
			{scoped, "touch -c -d 2001-01-01 src/f", false},
			{scoped, "ln -s ../src/f out/link; chmod +x out/link", false},
			{scoped, `chmod +x out/f; touch -d 2001-01-01 out/f; cp -p out/f "$TMPDIR/copy"`, true},
			{readOnly, "chmod -x out/f", false},
			{nil, "echo x > src/f", true},
		} {
			if output, code := b.try(c.script, c.confine); (code == 0) != c.allowed {
				t.Errorf("%s under %v: exit %d\n%s", c.script, c.confine, code, output)
			}
		}
		must(t, os.Symlink("src", m.spec.Root+"/alias"))
		_, err := b.client.Start(t.Context(), wire.StartRequest{
			Argv: []string{"true"}, Env: b.Env, Confine: &wire.Confinement{Write: []string{m.spec.Root + "/alias"}},
		})
		if err == nil && m.spec.Level != "seatbelt" {
			t.Error("a scope followed a link to another part of the tree")
		}
	})
}

// Landlock guards truncate(2) only from Linux 6.2, and no shell makes that call.
func TestANarrowedCommandCannotTruncate(t *testing.T) {
	need.Program(t, "perl")
	eachLevel(t, func(t *testing.T, m *machine) {
		gittest.Write(t, m.spec.Root, map[string]string{"src/f": "kept", "out/f": "gone"})
		m.start().try(`perl -e 'truncate "src/f", 0; truncate "out/f", 0'`,
			&wire.Confinement{Write: []string{m.spec.Root + "/out"}})
		if got := gittest.Read(t, m.spec.Root, "src/f") + gittest.Read(t, m.spec.Root, "out/f"); got != "kept" {
			t.Errorf("the files hold %q", got)
		}
	})
}

func TestToolchainsWorkWithoutTheCredentialsBesideThem(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		const node = ".nvm/versions/node/v20"
		m.program(".cargo/bin/cargo", `cat "$RUSTUP_HOME/settings.toml"`)
		m.program(node+"/bin/node", `cat "$(dirname "$0")/../lib/runtime"`)
		m.program("opt/sdk/bin/sdk", `cat "$(dirname "$0")/../libexec/core"`)
		m.program(".local/share/pipx/venvs/lint/bin/lint", "cat "+m.home+"/.local/share/pipx/venvs/lint/lib/rules")
		m.program(".local/bin/own", "echo own")
		m.program("repo/scripts/build", "echo from the checkout")
		must(t, os.Symlink("../share/pipx/venvs/lint/bin/lint", m.home+"/.local/bin/lint"))
		must(t, os.Symlink("opt/sdk", m.home+"/current"))
		gittest.Write(t, m.home, map[string]string{
			".rustup/settings.toml": "rust\n", node + "/lib/runtime": "node\n", "opt/sdk/libexec/core": "sdk\n",
			".local/share/pipx/venvs/lint/lib/rules": "lint\n",
			".config/mise/config.toml":               "[tools]\nnode = '20'\n[env]\nTOKEN = 'hunter2'\n",
		})
		secrets := []string{
			".cargo/credentials.toml", ".npmrc", ".nvm/.npmrc", ".local/share/app/session", "diary",
			"opt/sdk/licence-key",
		}
		for _, name := range secrets {
			gittest.Write(t, m.home, map[string]string{name: "secret"})
		}
		path := m.home
		for _, dir := range []string{".cargo/bin", node + "/bin", "current/bin", ".local/bin", "repo/scripts"} {
			path += ":" + filepath.Join(m.home, dir)
		}
		m.spec.HostEnv = append(m.spec.HostEnv, "PATH="+path+":.:"+os.Getenv("PATH"))
		m.spec.Hide = append(m.spec.Hide, m.home+"/repo")
		b := m.start()
		b.prints("cargo; node; sdk; lint; own", "rust\nnode\nsdk\nlint\nown")
		b.prints("cat ~/.config/mise/config.toml", "[tools]\nnode = '20'")
		for _, name := range append(secrets, "repo/scripts/build") {
			b.cannotRead(filepath.Join(m.home, name))
		}
		b.refuses("echo x >> " + m.home + "/.cargo/bin/cargo")
	})
}

func TestTheTreeLeadsToItsPrivateGitDirectoryOnlyWhileAGuestRuns(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		const original = "gitdir: /somewhere/else\n"
		gittest.Write(t, m.home, map[string]string{
			"repo/.git/objects/o": "object", "repo/.git/config": "config", "victim/.git": "untouched",
		})
		gittest.Write(t, m.spec.Dir, map[string]string{
			"work/.git": original, "work/lib/sub/.git": original, "git/top/HEAD": "", "git/sub/HEAD": "",
		})
		objects := m.home + "/repo/.git/objects"
		m.spec.Hide = append(m.spec.Hide, m.home+"/repo")
		m.spec.Git = []provider.GitDir{
			{Tree: m.spec.Root, Private: m.spec.Dir + "/git/top", Borrowed: []string{objects}},
			{Tree: m.spec.Root + "/lib/sub", Private: m.spec.Dir + "/git/sub"},
			{Tree: m.spec.Root + "/removed", Private: m.spec.Dir + "/git/sub"},
		}
		b := m.start()
		b.prints("cat .git lib/sub/.git; echo x > ../git/top/HEAD; cat "+objects+"/o",
			"gitdir: "+m.spec.Dir+"/git/top\ngitdir: "+m.spec.Dir+"/git/sub\nobject")
		b.run("test -O . && test -O .git && test -O ../git/top") // or git finds the ownership dubious
		b.refuses("echo x > " + objects + "/o")
		b.cannotRead(m.home + "/repo/.git/config")
		if covered := gittest.Read(t, m.spec.Root, ".git") == original; covered != (m.spec.Level == "namespaces") {
			t.Errorf("the host's .git file is unchanged: %v", covered)
		}

		// A command leaves links where the files were, and the guest is never torn down.
		b.try("ln -sf "+m.home+"/victim/.git .git || true; mv lib moved; mkdir lib; ln -s "+m.home+"/victim lib/sub",
			nil)
		m.start()
		must(t, m.provider.Teardown(t.Context(), m.spec.Place, provider.Hibernate))
		if got := gittest.Read(t, m.spec.Root, ".git") +
			gittest.Read(t, m.home, "victim/.git"); got != original+"untouched" {
			t.Errorf("after teardown the files hold %q", got)
		}
		if _, err := os.Lstat(m.spec.Root + "/removed"); !os.IsNotExist(err) {
			t.Errorf("a mount point was made in the tree: %v", err)
		}
	})
}

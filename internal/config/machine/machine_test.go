package machine

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
)

const appArmorSetting = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"

func machine(program string, files map[string]string) Machine {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return Machine{Files: root, Program: program}
}

func ubuntu(program string) Machine {
	return machine(program, map[string]string{appArmorSetting: "1", "etc/apparmor.d/abi/4.0": ""})
}

// standIns returns a PATH with only the given scripts on it.
func standIns(t *testing.T, scripts map[string]string) string {
	dir := gittest.Dir(t)
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+script+"\n"),
			0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestEachUsualCauseHasItsFix(t *testing.T) {
	asRoot := ubuntu("/usr/bin/berth")
	asRoot.Root = true
	for name, c := range map[string]struct {
		machine Machine
		want    []string
	}{
		"Ubuntu": {ubuntu("/home/a b/go/bin/berth"), []string{
			"apparmor_parser --replace --skip-cache", "tee /etc/apparmor.d/home.a.b.go.bin.berth",
		}},
		"a hardened kernel": {machine("/b", map[string]string{
			"proc/sys/kernel/unprivileged_userns_clone": "0",
			"proc/sys/user/max_net_namespaces":          "0",
			"proc/sys/user/max_user_namespaces":         "10",
		}), []string{
			"sysctl -w kernel.unprivileged_userns_clone=1",
			"tee /etc/sysctl.d/zz-berth-kernel.unprivileged_userns_clone.conf",
			"sysctl -w user.max_net_namespaces=15000", "tee /etc/sysctl.d/zz-berth-user.max_net_namespaces.conf",
		}},
		"root, whom AppArmor does not restrict": {asRoot, nil},
		"a container on Ubuntu":                 {machine("/b", map[string]string{appArmorSetting: "1"}), nil},
		"a path that would be a pattern":        {ubuntu("/opt/**/berth"), nil},
		"a path that would be profile text":     {ubuntu("/a\" {}\nprofile b \"/b"), nil},
	} {
		var got []string
		for _, fix := range c.machine.Fixes() {
			for _, command := range fix.Commands {
				got = append(got, strings.Join(command.Argv, " "))
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestFixesRunThroughSudoAndNothingIsKeptThatTheKernelRefused(t *testing.T) {
	m, dir := ubuntu("/usr/bin/berth"), gittest.Dir(t)
	sudo := `echo "$*" >> "$LOG"; cat >> "$LOG"; [ -z "$REFUSE" ] || { echo "$REFUSE" >&2; exit 1; }`
	path := "PATH=" + standIns(t, map[string]string{"sudo": sudo})
	load := "-- apparmor_parser --replace --skip-cache\n" + profile(m.Program)

	if err := m.Apply(t.Context(), []string{path, "LOG=" + dir + "/ran"}, m.Fixes()); err != nil {
		t.Fatal(err)
	}
	if got := gittest.Read(t, dir, "ran"); got != load+"-- tee /etc/apparmor.d/usr.bin.berth\n"+profile(m.Program) {
		t.Errorf("it ran:\n%s", got)
	}

	err := m.Apply(t.Context(), []string{path, "LOG=" + dir + "/refused", "REFUSE=no such interface"}, m.Fixes())
	if !fault.Is(err, fault.SandboxUnavailable) || !strings.Contains(err.Error(), "no such interface") {
		t.Errorf("the failure is %v", err)
	}
	if got := gittest.Read(t, dir, "refused"); got != load {
		t.Errorf("after a refusal it ran:\n%s", got)
	}
}

func TestThePackageInstallsTheProfileOnlyWhereAppArmorCanReadIt(t *testing.T) {
	shipped := gittest.Read(t, "../../../deploy/deb", "usr.bin.berth")
	if shipped != profile("/usr/bin/berth") {
		t.Errorf("the package's profile is not the one that doctor installs:\n%s", shipped)
	}
	for parser, want := range map[string]bool{"exit 0": true, "exit 1": false} {
		root := gittest.Dir(t)
		gittest.Write(t, root, map[string]string{
			"usr/share/berth/apparmor/usr.bin.berth": shipped, "etc/apparmor.d/other": "",
		})
		path := standIns(t, map[string]string{"apparmor_parser": parser})
		installedAfter := func(script, action string) bool {
			cmd := exec.Command("../../../deploy/deb/"+script, action)
			cmd.Env = []string{"PATH=" + path + ":/usr/bin:/bin", "DPKG_ROOT=" + root}
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s %s: %v\n%s", script, action, err, output)
			}
			text, _ := os.ReadFile(root + "/etc/apparmor.d/usr.bin.berth")
			return string(text) == shipped
		}
		got := []bool{
			installedAfter("postinst", "configure"), installedAfter("postrm", "upgrade"),
			installedAfter("postrm", "remove"),
		}
		if !slices.Equal(got, []bool{want, want, false}) {
			t.Errorf("with a parser that does %s, it is there after configure, upgrade and remove: %v", parser, got)
		}
	}
}

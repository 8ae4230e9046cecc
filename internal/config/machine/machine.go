// Package machine finds and changes the system settings that keep the full
// sandbox from starting.
package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// Machine is a system whose settings may keep a program from making namespaces.
type Machine struct {
	// Files is its root directory.
	Files fs.FS
	// Program is the real path of the program that starts sandboxes.
	Program string
	// Root means that the program runs as root.
	Root bool
}

// This describes the machine that the program runs on.
func This() Machine {
	program, _ := os.Executable() // without it there is no profile to offer
	return Machine{Files: os.DirFS("/"), Program: program, Root: os.Geteuid() == 0}
}

// Fixes returns a change for each setting that stands in the way. A change is
// made permanent only after the running kernel has taken it.
func (m Machine) Fixes() []api.Fix {
	var fixes []api.Fix
	if m.needsProfile() {
		fixes = append(fixes, profileFix(m.Program))
	}
	for _, s := range []struct {
		name, bad, good string
		bindsRoot       bool
	}{
		{"kernel.unprivileged_userns_clone", "0", "1", false},
		{"kernel.userns_restrict", "1", "0", false},
		{"user.max_user_namespaces", "0", "15000", true},
		{"user.max_mnt_namespaces", "0", "15000", true},
		{"user.max_pid_namespaces", "0", "15000", true},
		{"user.max_ipc_namespaces", "0", "15000", true},
		{"user.max_net_namespaces", "0", "15000", true},
	} {
		if m.sysctl(s.name) == s.bad && (s.bindsRoot || !m.Root) {
			fixes = append(fixes, sysctlFix(s.name, s.bad, s.good))
		}
	}
	return fixes
}

func (m Machine) sysctl(name string) string {
	value, _ := fs.ReadFile(m.Files, "proc/sys/"+strings.ReplaceAll(name, ".", "/")) // most kernels lack some
	return strings.TrimSpace(string(value))
}

func (m Machine) restrictedByAppArmor() bool {
	return !m.Root && m.sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1"
}

// NeedsAnotherPath reports whether AppArmor is in the way, and no profile can
// name the program where it is.
func (m Machine) NeedsAnotherPath() bool {
	return m.restrictedByAppArmor() && !literalToAppArmor(m.Program)
}

func (m Machine) needsProfile() bool {
	// A container shows its host's setting, and has no profiles of its own.
	_, err := fs.Stat(m.Files, "etc/apparmor.d")
	return err == nil && m.restrictedByAppArmor() && literalToAppArmor(m.Program)
}

// literalToAppArmor reports whether a path, in quotes, names only itself.
func literalToAppArmor(path string) bool {
	return filepath.IsAbs(path) && !strings.ContainsAny(path, `"\*?[]{}^`) &&
		!strings.ContainsFunc(path, unicode.IsControl)
}

// profileName follows AppArmor's custom: /usr/bin/berth has usr.bin.berth.
func profileName(program string) string {
	return strings.Trim(regexp.MustCompile(`[^A-Za-z0-9_-]+`).ReplaceAllString(program, "."), ".")
}

// profile is the AppArmor profile for a program. The .deb ships the one for
// /usr/bin/berth.
func profile(program string) string {
	return fmt.Sprintf(`# Lets berth make the user namespaces that its sandbox needs.
abi <abi/4.0>,

profile %s "%s" flags=(unconfined) {
  userns,
}
`, profileName(program), program)
}

func profileFix(program string) api.Fix {
	text := profile(program)
	return api.Fix{
		Reason: "AppArmor restricts user namespaces. This allows them to the program at " + program +
			" and to what it starts, so to anyone who can run or replace it.",
		Commands: []api.RootCommand{
			{Argv: []string{"apparmor_parser", "--replace", "--skip-cache"}, Input: text},
			{Argv: []string{"tee", "/etc/apparmor.d/" + profileName(program)}, Input: text},
		},
	}
}

func sysctlFix(name, bad, good string) api.Fix {
	// Of the files that set a value, the one whose name sorts last decides.
	file := "/etc/sysctl.d/zz-berth-" + name + ".conf"
	return api.Fix{
		Reason: fmt.Sprintf("%s is %s, which forbids the sandbox's namespaces. This allows them to every program.",
			name, bad),
		Commands: []api.RootCommand{
			{Argv: []string{"sysctl", "-w", name + "=" + good}},
			{Argv: []string{"tee", file}, Input: name + " = " + good + "\n"},
		},
	}
}

// Apply runs the commands of fixes in order, through sudo unless the program is
// root, and stops at the first that fails. Repeating it is safe.
func (m Machine) Apply(ctx context.Context, env caller.Environ, fixes []api.Fix) error {
	for _, fix := range fixes {
		for _, command := range fix.Commands {
			err := m.run(ctx, env, command)
			if err != nil {
				return fault.New(fault.SandboxUnavailable, "%s failed: %w", strings.Join(command.Argv, " "), err).
					WithHint("the commands before it have been run; " +
						"berth doctor --json lists the rest, for an administrator")
			}
		}
	}
	return nil
}

func (m Machine) run(ctx context.Context, env caller.Environ, command api.RootCommand) error {
	argv := command.Argv
	if !m.Root {
		argv = slices.Concat([]string{"sudo", "--"}, argv)
	}
	path, err := findProgram(env, argv[0])
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, path, argv[1:]...)
	cmd.Env, cmd.Stdin = env, strings.NewReader(command.Input)
	_, err = cmd.Output() // sudo asks for a password on the terminal itself
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return errors.New(strings.TrimSpace(string(exit.Stderr)))
	}
	return err
}

// findProgram also looks where su leaves the PATH short.
func findProgram(env caller.Environ, name string) (string, error) {
	for _, dir := range append(filepath.SplitList(env.Get("PATH")), "/usr/sbin", "/sbin") {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}

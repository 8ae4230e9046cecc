package guest

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/guest/search"
	"github.com/berth/berth/internal/guest/workfile"
	"github.com/berth/berth/internal/protocol/wire"
)

// unattended overrides whatever would wait for a person who is not there. An
// editor that succeeds at once accepts the proposed text, which is what
// `git rebase --continue` needs.
func unattended() []string {
	return []string{
		"PAGER=cat", "GIT_PAGER=cat", "GH_PAGER=cat", "MANPAGER=cat", "PSQL_PAGER=cat", "AWS_PAGER=",
		"EDITOR=true", "VISUAL=true", "GIT_EDITOR=true", "GIT_SEQUENCE_EDITOR=true", "GIT_MERGE_AUTOEDIT=no",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never",
		"GH_PROMPT_DISABLED=1", "SYSTEMD_PAGER=cat", "DEBIAN_FRONTEND=noninteractive", "PIP_NO_INPUT=1",
	}
}

// newCommand checks a request, and makes a command of it that has no streams yet.
func newCommand(o Options, r wire.StartRequest) (*exec.Cmd, error) {
	if len(r.Argv) == 0 || r.Argv[0] == "" {
		return nil, fault.New(fault.Invalid, "there is no command to run")
	}
	if slices.ContainsFunc(slices.Concat(r.Argv, r.Env), func(s string) bool { return strings.Contains(s, "\x00") }) {
		return nil, fault.New(fault.Invalid, "an argument or variable holds a NUL byte, which no program can be given")
	}
	dir := cmp.Or(r.Dir, o.Root)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, wire.WorkdirMissing.Because(
			fault.New(fault.Missing, "the working directory %s does not exist, or is not a directory", dir).
				WithHint("name another one, or none to start in the workspace's root"))
	}
	env := append(slices.Clip(r.Env), "PWD="+dir)
	if r.Terminal == nil && !r.Attended {
		env = append(env, unattended()...)
	}
	path, err := findProgram(r.Argv[0], dir, env)
	if err != nil {
		return nil, err
	}
	return &exec.Cmd{Path: path, Args: r.Argv, Dir: dir, Env: env, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}, nil
}

// findProgram searches the command's own PATH, not the guest's.
func findProgram(name, dir string, env caller.Environ) (string, error) {
	dirs, set := env.Lookup("PATH")
	if !set {
		dirs = "/usr/local/bin:/usr/bin:/bin"
	}
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for entry := range strings.SplitSeq(dirs, ":") {
			candidates = append(candidates, filepath.Join(entry, name))
		}
	}
	refused := ""
	for _, path := range candidates {
		if !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
		info, err := os.Stat(path)
		if err != nil || info.IsDir() && !strings.Contains(name, "/") {
			continue
		}
		if info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil {
			return path, nil
		}
		refused = cmp.Or(refused, filepath.Clean(path))
	}
	if refused != "" {
		return "", wire.NotExecutable.Because(fault.New(fault.Denied, "%s is not an executable file", refused).
			WithHint("make it executable with chmod +x, or run it through its interpreter"))
	}
	missing := fault.New(fault.NotFound, "%s: command not found in the workspace", name)
	switch {
	case strings.ContainsAny(name, " |;&"):
		missing = missing.WithHint("that looks like a shell line: run it with sh -c")
	case strings.Contains(name, "/"):
		missing = missing.WithHint("the sandbox shows only the workspace, system directories and toolchains; "+
			"a relative path starts at %s", dir)
	default:
		missing = missing.WithHint("it was looked for in %s", dirs)
	}
	return "", wire.ProgramNotFound.Because(missing)
}

// policy returns what confines a command. The paths to hide are those that match
// its globs just now, where the level can hide them.
func (o Options) policy(ctx context.Context, r wire.StartRequest) (sandbox.Policy, error) {
	policy := o.Base
	if r.Confine != nil {
		if err := makeScope(o.Root, r.Confine.Make); err != nil {
			return policy, wire.NotConfined.Because(fault.New(fault.Invalid, "a path cannot be reserved: %w", err))
		}
		policy = policy.Narrow(o.Root, r.Confine.Write)
	}
	if len(r.Hide) == 0 || !sandbox.CanHide(o.Level) {
		return policy, nil
	}
	paths, err := inTree(o, ".", func(tree workfile.Tree) ([]string, error) {
		return search.Hidden(ctx, tree, o.Root, r.Hide)
	})
	return policy.Hiding(paths), err
}

func makeScope(root string, dirs []string) error {
	if len(dirs) == 0 {
		return nil
	}
	tree, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer tree.Close()
	for _, dir := range dirs {
		if err := tree.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	}
	return nil
}

// fork starts a command and leaves the waiting to the reaper.
func fork(cmd *exec.Cmd, policy sandbox.Policy) (pid int, err error) {
	err = sandbox.Start(cmd, policy)
	if err != nil {
		return 0, startFault(cmd.Args[0], err)
	}
	pid = cmd.Process.Pid
	return pid, cmd.Process.Release()
}

func startFault(name string, err error) error {
	switch known, ok := errors.AsType[*fault.Error](err); {
	case ok:
		return wire.NotConfined.Because(known)
	case errors.Is(err, fs.ErrNotExist):
		return wire.NotExecutable.Because(
			fault.New(fault.NotFound, "%s cannot be run: its interpreter does not exist in the workspace", name).
				WithHint("check its #! line, which must not end in CRLF"))
	case errors.Is(err, syscall.ENOEXEC):
		return wire.NotExecutable.Because(fault.New(fault.Invalid, "%s is not a program for this machine", name).
			WithHint("if it is a script, give it a #! line"))
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ETXTBSY):
		return wire.NotExecutable.Because(fault.New(fault.Denied, "%s cannot be run: %w", name, err))
	case errors.Is(err, syscall.E2BIG):
		return wire.NoResources.Because(fault.New(fault.Limit, "the arguments of %s are too long", name).
			WithHint("pass them in a file or on stdin"))
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.EMFILE),
		errors.Is(err, syscall.ENFILE):
		return wire.NoResources.Because(fault.New(fault.Limit, "%s cannot start: %w", name, err).
			WithHint("the workspace is at a limit on processes, memory or open files; stop something that runs in it"))
	}
	return wire.StartFailed.Because(fault.New(fault.Internal, "%s cannot start: %w", name, err))
}

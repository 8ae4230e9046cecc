package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// Runner runs git with one directory and environment. The With methods return changed copies.
type Runner struct {
	dir   string
	env   []string
	stdin io.Reader
	// options go before the subcommand.
	options []string
	inherit *os.File
	// copyConfig is set by guardingLFS.
	copyConfig bool
	confined   confinement
}

// In returns a runner that lets git find the repository from a directory of
// the user's. Never use it on a tree that a sandbox can write.
func In(dir string) Runner { return Runner{dir: dir} }

// Git returns a runner for the repository's refs and objects, with the
// checkout that the repository was discovered from as its work tree.
func (r Repo) Git() Runner {
	if r.Root == "" {
		return r.withStore(Runner{dir: r.GitDir, env: []string{"GIT_DIR=" + r.GitDir}})
	}
	git := r.withStore(inTree(r.GitDir, r.Root))
	if r.Sandboxed() {
		git.confined.repo = &r
	}
	return git
}

func inTree(gitDir, tree string) Runner {
	return Runner{dir: tree, env: []string{"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + tree}}
}

// Shared returns a runner for what all worktrees share: refs and objects. It
// keeps working when the checkout that a workspace was made from is gone.
func (r Repo) Shared() Runner { return r.withStore(inTree(r.CommonDir, r.CommonDir)) }

// Git returns a runner for the worktree's tree and real git directory. Once a
// sandbox has had the tree, use it only for commands that do not enter nested
// repositories, whose configuration the sandbox controls.
func (w Worktree) Git() Runner {
	git := inTree(w.Admin, w.Tree)
	git.confined.repo = &w.Repo
	if w.spareIndex != "" {
		return git.WithEnv("GIT_INDEX_FILE=" + w.spareIndex)
	}
	return git
}

// WithEnv adds KEY=value entries to git's environment.
func (r Runner) WithEnv(env ...string) Runner {
	r.env = slices.Concat(r.env, env)
	return r
}

// withConfig overrides one setting. Unlike -c, --config-env takes any key.
func (r Runner) withConfig(key, value string) Runner {
	name := fmt.Sprintf("BERTH_GIT_CONFIG_%d", len(r.options))
	r.options = append(slices.Clip(r.options), "--config-env="+key+"="+name)
	return r.WithEnv(name + "=" + value)
}

// WithStdin sets git's standard input.
func (r Runner) WithStdin(stdin io.Reader) Runner {
	r.stdin = stdin
	return r
}

// Run runs git for its effect.
func (r Runner) Run(ctx context.Context, args ...string) error { return r.Stream(ctx, nil, args...) }

// Output returns what git printed, with an error too.
func (r Runner) Output(ctx context.Context, args ...string) ([]byte, error) {
	var out bytes.Buffer
	err := r.Stream(ctx, &out, args...)
	return out.Bytes(), err
}

// Line is [Runner.Output] without the final newline.
func (r Runner) Line(ctx context.Context, args ...string) (string, error) {
	out, err := r.Output(ctx, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// Lookup is [Runner.Line] for a command that exits with 1 when it finds nothing. The answer is then "".
func (r Runner) Lookup(ctx context.Context, args ...string) (string, error) {
	line, err := r.Line(ctx, args...)
	if Exited(err, 1) {
		return "", nil
	}
	return line, err
}

// Fields returns git's NUL-terminated output, for commands run with -z.
func (r Runner) Fields(ctx context.Context, args ...string) ([]string, error) {
	out, err := r.Output(ctx, args...)
	if len(out) == 0 {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"), err
}

// Stream copies git's output to stdout.
func (r Runner) Stream(ctx context.Context, stdout io.Writer, args ...string) error {
	if r.confined.repo != nil {
		return r.streamConfined(ctx, stdout, args)
	}
	if r.copyConfig {
		return r.streamWithConfigCopy(ctx, stdout, args)
	}
	cmd, err := r.command(ctx, args...)
	if err != nil {
		return err
	}
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	err = cmd.Run()
	var exit *exec.ExitError
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &exit):
		return &Error{Args: args, Status: exit.ExitCode(), Stderr: strings.TrimSpace(stderr.String())}
	default:
		return fmt.Errorf("run git in %s: %w", r.dir, err)
	}
}

// command prepares git. Unlike [Runner.Stream], it is not for a tree that a sandbox can write.
func (r Runner) command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	program, err := lookPath(caller.Env(ctx).Get("PATH"))
	if err == nil && !inert(args) {
		r, err = r.hooksOff(ctx)
	}
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, slices.Concat(hardening, r.options, args)...)
	if r.inherit != nil {
		cmd.ExtraFiles = []*os.File{r.inherit}
	}
	cmd.Dir, cmd.Stdin = r.dir, r.stdin
	cmd.Env = r.environ(ctx)
	// On SIGTERM git removes its lock files; on SIGKILL it cannot.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	return cmd, nil
}

func (r Runner) environ(ctx context.Context) []string {
	callers := withoutRelativePaths(caller.Env(ctx).Filter(harmless))
	return slices.Concat(callers, []string{"GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C"}, r.env)
}

// subcommand is the first of git's arguments after any settings.
func subcommand(args []string) string {
	for len(args) > 2 && args[0] == "-c" {
		args = args[2:]
	}
	return args[0]
}

// hardening overrides whatever in the user's configuration would run a
// program, prompt, or start background work on berth's behalf.
var hardening = []string{
	"--no-pager",
	"-c", "core.hooksPath=/dev/null",
	"-c", "core.fsmonitor=false",
	"-c", "commit.gpgSign=false",
	"-c", "gc.auto=0",
	"-c", "maintenance.auto=false",
	"-c", "submodule.recurse=false",
}

// harmless rejects the variables that would aim git at another repository
// (see git rev-parse --local-env-vars) or change how it reads its arguments.
func harmless(name string) bool {
	switch name {
	case "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_COMMON_DIR", "GIT_CONFIG", "GIT_CONFIG_PARAMETERS",
		"GIT_DIR", "GIT_GRAFT_FILE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_INTERNAL_SUPER_PREFIX",
		"GIT_NAMESPACE", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX", "GIT_QUARANTINE_PATH", "GIT_REPLACE_REF_BASE",
		"GIT_SHALLOW_FILE", "GIT_WORK_TREE", "GIT_EXTERNAL_DIFF", "GIT_DIFF_OPTS":
		return false
	}
	return !strings.HasSuffix(name, "_PATHSPECS")
}

// lookPath finds git on the caller's PATH, which is not the daemon's.
func lookPath(path string) (string, error) {
	if program := (caller.Environ{"PATH=" + path}).LookPath("git"); program != "" {
		return program, nil
	}
	return "", fault.New(fault.Invalid, "git is not on PATH").WithHint("install git 2.39 or later")
}

// Error is a git command that ended with a status other than zero.
type Error struct {
	Args   []string
	Status int
	Stderr string
}

func (e *Error) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("git %s: exit status %d", subcommand(e.Args), e.Status)
	}
	return fmt.Sprintf("git %s: %s", subcommand(e.Args), e.Stderr)
}

// Exited reports whether err is git's own exit with that status, which is how
// several commands answer no.
func Exited(err error, status int) bool {
	var e *Error
	return errors.As(err, &e) && e.Status == status
}

// WithLines sets git's standard input to one item a line.
func (r Runner) WithLines(items ...string) Runner { return r.WithStdin(Lines(items)) }

// withList sets git's standard input to NUL-terminated items.
func (r Runner) withList(items ...string) Runner { return r.WithStdin(terminated(items, "\x00")) }

// Lines returns input with one item a line.
func Lines(items []string) io.Reader { return terminated(items, "\n") }

func terminated(items []string, end string) io.Reader {
	return strings.NewReader(strings.Join(append(slices.Clip(items), ""), end))
}

// pipe runs git while consume reads its output.
func (r Runner) pipe(ctx context.Context, args []string, consume func(io.Reader) error) error {
	read, write := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		write.CloseWithError(r.Stream(ctx, write, args...))
	}()
	err := consume(read)
	if err == nil {
		_, err = io.Copy(io.Discard, read)
	}
	read.Close()
	<-done
	return err
}

// OfflineEnv keeps a partial clone from asking its remote for an object that is
// only being looked for, and replacement refs from hiding one.
func OfflineEnv() []string {
	return []string{"GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_REPLACE_OBJECTS=1"}
}

// Offline adds [OfflineEnv].
func (r Runner) Offline() Runner { return r.WithEnv(OfflineEnv()...) }

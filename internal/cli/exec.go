package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

const exitTimedOut = 124

type execOptions struct {
	workdir            string
	env                []string
	timeout            time.Duration
	tty, detach, stdin bool
	combined, survive  bool
	reserve            api.Reservation
}

func (a *app) execCommand() *cobra.Command {
	var o execOptions
	cmd := passthrough(a.workspaceCommand(&cobra.Command{
		Use:   "exec [NAME] -- ARGV...",
		Short: "Run a command in a workspace's sandbox",
		Long: `Run a command in the sandbox, as a step that can be undone. Its stdin, stdout,
stderr and exit code pass through. The exit code is 124 after a time-out, and
125 when berth itself fails or cannot start the command.

With --read-only or --write, the sandbox limits what it can change. Other
writers of a --write path wait until the command has ended.`,
		Example: `berth exec fix -- make test
berth exec fix --tty -- vim README.md
berth exec fix --detach -- npm run dev
berth exec fix --detach --write dist/ -- npm run watch`,
		PreRunE: o.check,
	}, func(ctx context.Context, ws *client.Workspace, argv []string) error {
		req := a.execRequest(ws, o, argv)
		if o.detach {
			p, err := ws.Start(ctx, req)
			if err != nil {
				return err
			}
			return a.printf(p, "%s", p.Handle)
		}
		p, err := a.foreground(ctx, ws, req)
		if err != nil && o.survive && p.State == api.ProcessRunning {
			a.note("the command goes on as the process %s", p.Handle)
		}
		if err != nil {
			return err
		}
		return a.exitLike(ws, p)
	}))
	o.addDirAndEnvFlags(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&o.timeout, "timeout", 0, "terminate it after `DURATION`, such as 90s or 5m")
	flags.BoolVarP(&o.tty, "tty", "t", false, "run it on a terminal")
	flags.BoolVarP(&o.detach, "detach", "d", false, "run it in the background, and print its handle")
	flags.BoolVarP(&o.stdin, "stdin", "i", false, "with --detach, keep its input open for berth attach")
	flags.BoolVar(&o.combined, "combined", false, "join its stderr to its stdout, in their exact order")
	flags.BoolVar(&o.survive, "survive", false, "if the connection breaks, let it go on in the background")
	flags.BoolVar(&o.reserve.ReadOnly, "read-only", false, "keep it from changing the workspace")
	flags.StringArrayVar(&o.reserve.Write, "write", nil, "reserve `PATH` for it, and let it change nothing else")
	return cmd
}

func (o *execOptions) addDirAndEnvFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&o.workdir, "workdir", "w", "", "start in `DIR`, relative to the workspace")
	cmd.Flags().StringArrayVarP(&o.env, "env", "e", nil, "set `NAME[=VALUE]`; without a value, pass yours")
}

func (o *execOptions) check(cmd *cobra.Command, _ []string) error {
	if o.timeout < 0 {
		return usage(cmd, "--timeout %s is negative", o.timeout)
	}
	if o.reserve.ReadOnly && len(o.reserve.Write) > 0 {
		return usage(cmd, "--read-only and --write exclude each other; with --write, the rest is read-only")
	}
	if slices.Contains(o.reserve.Write, "") {
		return usage(cmd, "--write needs a path; . is the whole workspace")
	}
	for _, entry := range o.env {
		if entry == "" || entry[0] == '=' {
			return usage(cmd, "--env %q has no name", entry)
		}
	}
	return nil
}

func (a *app) execRequest(ws *client.Workspace, o execOptions, argv []string) api.ExecRequest {
	req := api.ExecRequest{
		Argv: argv, Workdir: o.workdir, Stdin: o.stdin, Reserve: o.reserve, Combined: o.combined, Survive: o.survive,
		TimeoutMS: int64((o.timeout + time.Millisecond - 1) / time.Millisecond),
	}
	// Someone who stands in the workspace means the directory that they are in.
	if dir, err := a.dir(); err == nil && ws.Name() == "" && o.workdir == "" && !a.remote() {
		req.Workdir, _ = filepath.EvalSymlinks(dir)
		req.Reserve.Write = beneath(req.Workdir, o.reserve.Write)
	}
	names := o.env
	if o.tty {
		size := a.terminalSize()
		req.Terminal, names = &size, append([]string{"TERM", "COLORTERM"}, names...)
	}
	for _, entry := range names {
		if strings.Contains(entry, "=") {
			req.Env = append(req.Env, entry)
		} else if value, set := a.env.Lookup(entry); set {
			req.Env = append(req.Env, entry+"="+value)
		}
	}
	return req
}

// beneath makes paths absolute, and keeps the slash that one may end in.
func beneath(dir string, names []string) (paths []string) {
	for _, name := range names {
		if dir != "" && !filepath.IsAbs(name) {
			name = dir + "/" + name
		}
		paths = append(paths, name)
	}
	return paths
}

// foreground runs a command on this process's own streams.
func (a *app) foreground(ctx context.Context, ws *client.Workspace, req api.ExecRequest) (api.Process, error) {
	ctx, c := a.newConsole(ctx, false)
	req.Combined = req.Combined || sameFile(a.stdout, a.stderr)
	p, err := ws.Exec(ctx, req, c.streams())
	if err == nil && p.Reason == api.EndExited && !c.interrupted.Load() { // there is nothing to explain
		c.closeForExit()
		return p, nil
	}
	c.close()
	if c.interrupted.Load() && p.Signal == "SIGINT" && isTerminal(a.stderr) {
		// A shell breaks out of a loop or script only if its child died of
		// Ctrl-C, and not if it exited with the matching code.
		_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
		time.Sleep(time.Second) // another thread may be the one to take the signal
	}
	return p, err
}

// exitLike ends the run as a process ended, and explains an end that was not
// its own doing.
func (a *app) exitLike(ws *client.Workspace, p api.Process) error {
	switch p.Reason {
	case api.EndTimedOut:
		a.note("the command timed out, and was stopped with all that it started")
		return exitStatus(exitTimedOut)
	case api.EndShutdown:
		a.note("the command was ended: its workspace was stopped or removed, or a file that it wrote to was replaced")
	case api.EndQuota:
		a.note("the command was ended: its workspace grew past the tenant's quota of disk; see berth quota show")
	case api.EndFailed, api.EndLost:
		a.note("the command's sandbox ended before it did")
	}
	if p.State == api.ProcessLingering {
		a.note("left running: %s; stop with berth kill %s",
			oneLine(strings.Join(p.Survivors, ", ")), strings.TrimSpace(ws.Name()+" "+p.Handle))
	}
	if p.ExitCode == nil {
		return exitStatus(exitOwnFailure)
	}
	return exitStatus(*p.ExitCode)
}

func (a *app) shellCommand() *cobra.Command {
	var o execOptions
	cmd := passthrough(a.workspaceCommand(&cobra.Command{
		Use:   "shell [NAME]",
		Short: "Open a shell in a workspace's sandbox",
		Long: `Open your $SHELL in the sandbox, or sh where it does not exist. All that you do
in it is one step that can be undone, and its prompt has the workspace's name.
When stdin is not a terminal, the shell reads its commands from it.`,
		Example: "berth shell fix",
		PreRunE: o.check,
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		o.tty = isTerminal(a.stdin)
		p, err := a.foreground(ctx, ws, a.execRequest(ws, o, []string{cmp.Or(a.env.Get("SHELL"), "bash")}))
		if fault.Is(err, fault.NotFound) && p.Handle == "" {
			p, err = a.foreground(ctx, ws, a.execRequest(ws, o, []string{"sh"}))
		}
		if err != nil {
			return err
		}
		return a.exitLike(ws, p)
	}))
	o.addDirAndEnvFlags(cmd)
	return cmd
}

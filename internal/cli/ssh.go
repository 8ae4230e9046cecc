package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/server/sshd"
)

type sshOptions struct {
	local, dynamic []string
	tty, noCommand bool
}

func (a *app) sshCommand() *cobra.Command {
	var o sshOptions
	cmd := passthrough(a.workspaceCommand(&cobra.Command{
		Use:   "ssh [NAME] [-- ARGV...]",
		Short: "Connect to a workspace's sandbox with ssh",
		Long: `Run your OpenSSH client into the sandbox, for a shell or for one command. That
is a step that can be undone. A single word after -- is a line for the shell;
several are a program and its arguments.

It needs no set-up. For scp, rsync and editors, see berth ssh-config.`,
		Example: `berth ssh fix
berth ssh fix -- make test
berth ssh fix -N -L 8080:localhost:3000`,
	}, func(ctx context.Context, ws *client.Workspace, argv []string) error {
		return a.runSSH(ctx, ws, o, argv)
	}))
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.local, "local", "L", nil, "forward `PORT:HOST:PORT`, as ssh -L does")
	flags.StringArrayVarP(&o.dynamic, "dynamic", "D", nil, "offer SOCKS on `PORT`, as ssh -D does")
	flags.BoolVarP(&o.noCommand, "no-command", "N", false, "only forward")
	flags.BoolVarP(&o.tty, "tty", "t", false, "run the command on a terminal")
	return cmd
}

// runSSH becomes ssh, which then has the terminal and the signals to itself.
func (a *app) runSSH(ctx context.Context, ws *client.Workspace, o sshOptions, argv []string) error {
	w, err := reachable(ctx, ws)
	if err != nil {
		return err
	}
	program := a.env.LookPath("ssh")
	if program == "" {
		return fault.New(fault.NotFound, "ssh is not on your PATH").
			WithHint("install OpenSSH's client, or use berth shell %s", w.Name)
	}
	settings, err := a.sshSettings("")
	if err != nil {
		return err
	}
	args := []string{"ssh", "-F", os.DevNull, "-o", "ExitOnForwardFailure yes"}
	for _, setting := range settings {
		args = append(args, "-o", setting)
	}
	args = append(append(args, o.args()...), "--", w.SSH)
	for _, word := range argv {
		if len(argv) > 1 {
			word = quoteForAnyShell(word)
		}
		args = append(args, word)
	}
	return syscall.Exec(program, args, a.env)
}

func (o sshOptions) args() (args []string) {
	for _, forward := range o.local {
		args = append(args, "-L", forward)
	}
	for _, forward := range o.dynamic {
		args = append(args, "-D", forward)
	}
	if o.tty {
		args = append(args, "-tt")
	}
	if o.noCommand {
		args = append(args, "-N")
	}
	return args
}

// quoteForAnyShell uses only what sh and fish read alike.
func quoteForAnyShell(word string) string {
	if shellword.Quote(word) == word {
		return word
	}
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(word) + "'"
}

// reachable describes a workspace that has a host name.
func reachable(ctx context.Context, ws *client.Workspace) (api.Workspace, error) {
	w, err := ws.Info(ctx)
	switch {
	case err != nil:
		return w, err
	case w.State == api.Closed:
		return w, fault.New(fault.NotFound, "%s has been removed", w.Name).
			WithHint("berth revive %s brings it back", w.Name)
	case !isWorkspaceHost(w.SSH):
		return w, fault.New(fault.Unsupported, "the server gave %.80q as the host name of %s", w.SSH, w.Name).
			WithHint("it may need a newer berth; berth shell works without one")
	}
	return w, nil
}

// isWorkspaceHost checks a name from a server, which goes into ssh's settings, a file's
// name and a shell's command as it is.
func isWorkspaceHost(host string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyz0123456789"
	return strings.HasSuffix(host, api.SSHDomain) && strings.Contains(alphanumeric, host[:1]) &&
		strings.Trim(host, alphanumeric+"-_.") == ""
}

func (a *app) sshProxyCommand() *cobra.Command {
	var tokenFile string
	cmd := passthrough(a.command(&cobra.Command{
		Use:   "ssh-proxy HOST",
		Short: "Speak SSH for a workspace on stdin and stdout",
		Long: `Be the SSH server of one workspace, on stdin and stdout. This is the
ProxyCommand that berth ssh-config prints. HOST is the name that berth show
gives, or NAME.berth.`,
		Example: "berth ssh-proxy fix.berth",
	}, func(ctx context.Context, args []string) error { return a.runSSHProxy(ctx, args[0], tokenFile) }))
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "read the server's token from `FILE`")
	return cmd
}

func (a *app) runSSHProxy(ctx context.Context, host, tokenFile string) error {
	if isTerminal(a.stdin) {
		return fault.New(fault.Invalid, "ssh-proxy is for ssh to run").WithHint("use berth ssh NAME")
	}
	if tokenFile != "" {
		token, err := os.ReadFile(tokenFile)
		if err != nil {
			return fault.New(fault.Invalid, "the token cannot be read: %w", err)
		}
		a.env = append(a.env, "BERTH_TOKEN="+strings.TrimPrefix(string(token), "\ufeff"))
	}
	ws, err := a.workspaceOfHost(ctx, host)
	if err == nil {
		_, err = reachable(ctx, ws)
	}
	if err != nil {
		return err
	}
	// ssh sends a hang-up as it exits, and shares the terminal's Ctrl-C. The end of the
	// stream follows either, and the commands have yet to be ended in order.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGPIPE)
	// ssh may have the terminal in raw mode.
	note := func(text string) { fmt.Fprintf(a.stderr, "berth: %s\r\n", oneLine(text)) }
	ctx = client.WithProgress(ctx, func(line api.Progress) {
		if line.Kind == api.ProgressNote {
			note(line.Message)
		}
	})
	err = sshd.Server{Workspace: ws, Note: note}.Serve(ctx, struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(a.stdin), a.stdout})
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// workspaceOfHost finds the workspace of NAME.ID.berth, or of NAME.berth. That is the one
// in the repository that the command stands in, or else the only one anywhere.
func (a *app) workspaceOfHost(ctx context.Context, host string) (*client.Workspace, error) {
	name := strings.TrimSuffix(host, api.SSHDomain)
	c, err := a.client(ctx)
	if err != nil {
		return nil, err
	}
	if dot := strings.LastIndex(name, "."); dot > 0 {
		ws, err := c.Get(ctx, name[dot+1:])
		if err == nil && strings.EqualFold(ws.Name(), name[:dot]) {
			return ws, nil
		}
	}
	if ws, err := a.find(ctx, name); err == nil && name != "" && ws.Seen().State != api.Closed {
		return ws, nil
	}
	var ids, hosts []string
	for request := (api.ListRequest{Limit: 1000}); ; {
		page, err := c.List(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, w := range page.Workspaces {
			if strings.EqualFold(w.Name, name) {
				ids, hosts = append(ids, w.ID), append(hosts, w.SSH)
			}
		}
		request.Cursor = page.NextCursor
		if request.Cursor == "" {
			break
		}
	}
	switch len(ids) {
	case 0:
		return nil, fault.New(fault.NotFound, "no workspace has the host name %.200q", host).
			WithHint("berth show NAME gives a workspace's")
	case 1:
		return c.Get(ctx, ids[0])
	}
	return nil, fault.New(fault.Invalid, "several workspaces are called %s", name).
		WithHint("choose from: %s", few(hosts))
}

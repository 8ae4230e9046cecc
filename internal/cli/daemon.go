package cli

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/server/daemon"
)

func (a *app) daemonCommand() *cobra.Command {
	return parent(&cobra.Command{
		Use:   "daemon",
		Short: "Look at or stop the background server",
		Long: `One daemon serves each state directory. The first command that needs it starts
it, and it exits after ten minutes (daemon.idle in config.toml) with no client
and no running process.`,
		Example: "berth daemon status",
	},
		a.command(&cobra.Command{
			Use: "status", Short: "Say whether the daemon is running", Example: "berth daemon status",
		}, a.runDaemonStatus),
		a.command(&cobra.Command{
			Use: "stop", Short: "End the daemon and its workspaces' processes; no work is lost",
			Example: "berth daemon stop",
		}, a.runDaemonStop),
		passthrough(a.command(&cobra.Command{Use: "run", Hidden: true}, a.runDaemon)),
	)
}

func (a *app) runDaemonStatus(ctx context.Context, _ []string) error {
	launcher, err := a.launcher()
	if err != nil {
		return err
	}
	status, err := launcher.Dir.Status(ctx)
	if err != nil {
		return err
	}
	return a.print(status, func(w io.Writer) {
		if !status.Running {
			fmt.Fprintln(w, "the daemon is not running")
			return
		}
		fmt.Fprintf(w, "the daemon is running (pid %d)\n", status.PID)
		if status.Version != "" {
			field(w, "version", "%s", status.Version)
			field(w, "started", "%s ago", age(status.Started))
			field(w, "clients", "%d", status.Clients)
		}
		if len(status.Busy) > 0 {
			field(w, "busy", "%s", strings.Join(status.Busy, ", "))
		}
		field(w, "state", "%s", status.State)
		field(w, "log", "%s", status.Log)
	})
}

func (a *app) runDaemonStop(ctx context.Context, _ []string) error {
	launcher, err := a.launcher()
	if err != nil {
		return err
	}
	status, err := launcher.Dir.Stop(ctx)
	if err != nil {
		return err
	}
	if status.PID == 0 {
		return a.printf(status, "the daemon was not running")
	}
	if len(status.Busy) > 0 {
		a.note("ended the processes of %s", strings.Join(status.Busy, ", "))
	}
	return a.printf(status, "stopped the daemon (pid %d)", status.PID)
}

func (a *app) runDaemon(ctx context.Context, _ []string) error {
	launcher, err := a.launcher()
	if err != nil {
		return err
	}
	// With so small a heap, each git index that is read would start a collection.
	// This is never written, so it takes no memory itself.
	ballast := make([]byte, 16<<20)
	defer runtime.KeepAlive(ballast)
	return daemon.Run(ctx, launcher.Dir, daemon.OpenService)
}

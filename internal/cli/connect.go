package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/server/daemon"
)

func (a *app) remote() bool { return a.env.Get("BERTH_SERVER") != "" }

// sandboxLevel is the level that the user asks for, or "".
func (a *app) sandboxLevel() string { return strings.TrimSpace(a.env.Get("BERTH_SANDBOX")) }

// client connects to BERTH_SERVER, else to the daemon, which it starts if need
// be. Check the arguments first, so that a mistake starts nothing.
func (a *app) client(ctx context.Context) (c *client.Client, err error) {
	server, token := a.env.Get("BERTH_SERVER"), a.env.Get("BERTH_TOKEN")
	switch {
	case a.connected != nil:
	case a.remote():
		a.connected, err = client.New(client.Options{Server: server, Token: token})
	default:
		var launcher daemon.Launcher
		launcher, err = a.launcher()
		if err == nil {
			a.connected, err = launcher.Connect(ctx)
		}
	}
	return a.connected, err
}

func (a *app) launcher() (daemon.Launcher, error) {
	home, err := config.Locate(a.env)
	if err != nil {
		return daemon.Launcher{}, err
	}
	// The daemon keeps only what tells it where its files are.
	env := a.env.Filter(func(name string) bool {
		return slices.Contains([]string{"HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "GOCOVERDIR"}, name)
	})
	env = append(env, "PATH=/usr/local/bin:/usr/bin:/bin")
	if a.env.Get("BERTH_HOME") != "" {
		env = append(env, "BERTH_HOME="+home.State)
	}
	return daemon.Launcher{
		Dir: daemon.Dir(home.State), Args: []string{"daemon", "run"}, Env: env, Preflight: a.preflight,
	}, nil
}

// repository is [app.client] for a command that needs to stand in a
// repository, with the directory to put in its request.
func (a *app) repository(ctx context.Context) (c *client.Client, dir string, err error) {
	dir, err = a.dir()
	if err != nil {
		return nil, "", err
	}
	a.preflight = func(ctx context.Context) error { return daemon.CheckRepository(ctx, dir) }
	c, err = a.client(ctx)
	return c, dir, err
}

// workspace returns a handle by name; "" is the workspace that the command
// stands in.
func (a *app) workspace(ctx context.Context, name string) (*client.Workspace, error) {
	dir, err := a.dir()
	if err != nil {
		return nil, err
	}
	c, err := a.client(ctx)
	if err != nil {
		return nil, err
	}
	return c.Named(dir, name), nil
}

// find is [app.workspace], and fails at once if there is no such workspace.
func (a *app) find(ctx context.Context, name string) (*client.Workspace, error) {
	ws, err := a.workspace(ctx, name)
	if err == nil {
		_, err = ws.Info(ctx)
	}
	return ws, err
}

// dir is the directory that the command acts in. A remote server has its own
// files, so there it is a registered repository's name, path or URL.
func (a *app) dir() (string, error) {
	if named := cmp.Or(a.chdir, a.env.Get("BERTH_REPO")); a.remote() && named != "" {
		return named, nil
	}
	dir, err := filepath.Abs(a.chdir)
	if err != nil {
		return "", fault.New(fault.Invalid, "the current directory is gone: %w", err).
			WithHint("change to the repository, or name it with -C")
	}
	if info, err := os.Stat(dir); a.chdir != "" && (err != nil || !info.IsDir()) {
		return "", fault.New(fault.Invalid, "-C %s: there is no such directory", a.chdir)
	}
	return dir, nil
}

// path makes a path from the command line absolute, relative to -C.
func (a *app) path(arg string) (string, error) {
	if filepath.IsAbs(arg) {
		return arg, nil
	}
	if a.remote() {
		return filepath.Abs(arg)
	}
	dir, err := a.dir()
	return filepath.Join(dir, arg), err
}

// serverPath is [app.path] for a directory that the server is to open.
func (a *app) serverPath(arg string) (string, error) {
	if a.remote() {
		return arg, nil
	}
	return a.path(arg)
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/statedir"
)

// desk is where the user's editor and pager start. The command may stand in a
// workspace, where a sandbox wrote the scripts, .vimrc and git configuration that
// they would find. So it is the user's own checkout, or else an empty directory.
type desk struct {
	dir string
	// scratch is that empty directory.
	scratch string
	env     caller.Environ
	config  git.Config
}

func (a *app) openDesk(ctx context.Context, w api.Workspace) (d desk, err error) {
	d.scratch, err = os.MkdirTemp("", "berth-")
	if err != nil {
		return d, err
	}
	trees := []string{w.Path}
	if home, err := config.Locate(a.env); err == nil {
		for _, site := range statedir.Dir(home.State).Sites() {
			trees = append(trees, site.Trees())
		}
	}
	d.dir, d.env = d.scratch, a.env.Outside(trees...)
	ctx = caller.WithEnv(ctx, d.env)
	runner := git.In(d.dir).WithEnv("GIT_CEILING_DIRECTORIES=" + filepath.Dir(d.dir))
	if len(w.Repos) > 0 && a.isUsersOwn(ctx, w.Repos[0].Root) && !subpath.WithinAny(trees, w.Repos[0].Root) {
		repo, err := git.Discover(ctx, w.Repos[0].Root)
		if err == nil && !repo.Sandboxed() {
			d.dir, runner = w.Repos[0].Root, repo.Git()
		}
	}
	d.config, _ = runner.Config(ctx) // without git, only the environment counts
	return d, nil
}

// isUsersOwn reports whether a directory of the server's is on this machine, and in
// no workspace. The server knows the adopted ones too.
func (a *app) isUsersOwn(ctx context.Context, dir string) bool {
	c, err := a.client(ctx)
	if err != nil || a.remote() {
		return false
	}
	_, err = c.Find(ctx, dir, "")
	return fault.Is(err, fault.NotFound) || fault.Is(err, fault.Invalid)
}

func (d desk) close() { _ = os.RemoveAll(d.scratch) }

// command runs a line of the user's configuration as git does. Ctrl-C is the
// program's to handle, so no context ends it.
func (d desk) command(line string, args ...string) *exec.Cmd {
	if len(args) > 0 {
		line += ` "$@"`
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", line, "sh"}, args...)...)
	cmd.Dir, cmd.Env = d.dir, append(d.env.Filter(func(name string) bool { return name != "OLDPWD" }), "PWD="+d.dir)
	return cmd
}

// scissors is the line below which git ignores a message. Unlike comments, it
// lets a line of the message start with #.
const scissors = "# ------------------------ >8 ------------------------"

// editMessage has the user edit a message, by default berth's own for what is
// uncommitted. If nothing is, it returns the message as it is.
func (a *app) editMessage(ctx context.Context, ws *client.Workspace, message string) (string, error) {
	draft, err := ws.Commit(ctx, api.CommitRequest{Message: message, DryRun: true})
	if err != nil || draft.Already {
		return message, err
	}
	return a.edit(ctx, ws, draft.Message)
}

// edit returns a commit's message as the user's editor leaves it.
func (a *app) edit(ctx context.Context, ws *client.Workspace, draft string) (string, error) {
	w, err := ws.Info(ctx)
	if err != nil {
		return "", err
	}
	d, err := a.openDesk(ctx, w)
	if err != nil {
		return "", err
	}
	defer d.close()
	file := filepath.Join(d.scratch, "COMMIT_EDITMSG")
	text := draft + "\n\n" + scissors +
		"\n# All below that line is ignored. An empty message stops the commit.\n"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return "", err
	}
	editor := cmp.Or(d.env.Get("GIT_EDITOR"), d.config["core.editor"], d.env.Get("VISUAL"), d.env.Get("EDITOR"))
	if editor == "" && d.env.LookPath("editor") != "" {
		editor = "editor" // the system's choice, on Debian
	}
	a.progress.stop()
	cmd := d.command(cmp.Or(editor, "vi"), file)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.stdin, a.stdout, a.stderr
	if a.json {
		cmd.Stdout = a.stderr
	}
	if err := cmd.Run(); err != nil {
		return "", fault.New(fault.Invalid, "the editor %s failed (%w); nothing was committed",
			cmp.Or(editor, "vi"), err).
			WithHint("set core.editor, or give the message with -m")
	}
	edited, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	message := cleanMessage(string(edited))
	if message == "" {
		return "", fault.New(fault.Invalid, "the message is empty; nothing was committed")
	}
	return message, nil
}

func cleanMessage(text string) string {
	text, _, _ = strings.Cut(strings.TrimPrefix(text, "\ufeff"), scissors)
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimRight(line, " \t\r\n"))
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// pager returns the pager that git diff would use, or "" for none.
func (d desk) pager() string {
	configured, set := d.config["core.pager"]
	switch own, has := d.config["pager.diff"]; strings.ToLower(own) {
	case "false", "no", "off", "0":
		return ""
	case "true", "yes", "on", "1":
	default:
		if has {
			configured, set = own, true
		}
	}
	pager, chosen := d.env.Lookup("GIT_PAGER")
	if !chosen {
		pager, chosen = configured, set
	}
	if !chosen {
		pager, chosen = d.env.Lookup("PAGER")
	}
	if !chosen && d.env.LookPath("less") != "" && !slices.Contains([]string{"", "dumb"}, d.env.Get("TERM")) {
		return "less"
	}
	if pager == "cat" {
		return ""
	}
	return pager
}

// page sends what write produces through the user's pager. That starts with the
// first byte, so an error or an empty result shows none.
func (a *app) page(ctx context.Context, ws *client.Workspace, write func(io.Writer) error) error {
	w, err := ws.Info(ctx)
	if err != nil {
		return err
	}
	d, err := a.openDesk(ctx, w)
	if err != nil {
		return err
	}
	defer d.close()
	if d.pager() == "" {
		return write(a.output())
	}
	p := &pagerInput{app: a, cmd: d.command(d.pager())}
	// As for git: less shows colours, and ends at once if all fits on the screen.
	p.cmd.Env = append([]string{"LESS=FRX", "LV=-c"}, p.cmd.Env...)
	// Ctrl-C stops a search in less, and berth has to outlast that.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, syscall.SIGINT)
	defer signal.Stop(interrupts)
	err = write(p)
	if p.pipe == nil {
		return err
	}
	_ = p.pipe.Close()
	if exit, ok := errors.AsType[*exec.ExitError](p.cmd.Wait()); ok && exit.ExitCode() == 127 {
		return fault.New(fault.Invalid, "the pager %s was not found", d.pager()).
			WithHint("set core.pager, or add --no-pager")
	}
	return err
}

type pagerInput struct {
	app  *app
	cmd  *exec.Cmd
	pipe io.WriteCloser
}

func (p *pagerInput) Write(data []byte) (int, error) {
	if p.pipe == nil {
		p.app.progress.stop()
		p.cmd.Stdout, p.cmd.Stderr = p.app.stdout, p.app.stderr
		pipe, err := p.cmd.StdinPipe()
		if err != nil {
			return 0, err
		}
		if err := p.cmd.Start(); err != nil {
			return 0, err
		}
		p.pipe = pipe
	}
	// When the user leaves the pager the rest is dropped, but what follows it is still shown.
	if _, err := p.pipe.Write(data); !errors.Is(err, syscall.EPIPE) {
		return len(data), err
	}
	return len(data), nil
}

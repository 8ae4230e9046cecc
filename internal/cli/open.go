package cli

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

type openOptions struct {
	editor string
	onPath bool
}

// opening is how an editor was started.
type opening struct {
	Editor string   `json:"editor"`
	Args   []string `json:"args"`
	// SSH is the host that it connects to; empty when it has the files on this machine.
	SSH string `json:"ssh,omitempty"`
}

// The editors that can open a folder over SSH, in the order in which one is looked for.
var (
	codeEditors = []string{"code", "cursor", "windsurf", "codium", "code-insiders"}
	zedEditors  = []string{"zed", "zeditor"}
)

func (a *app) openCommand() *cobra.Command {
	var o openOptions
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "open [NAME]",
		Short: "Open a workspace in your editor",
		Long: `Open the workspace in VS Code, a fork of it or Zed over SSH, so that language
servers, tasks and terminals run in the sandbox. That needs the settings from
berth ssh-config, which it offers to install.

Any other editor gets the workspace's path, and runs outside the sandbox. The
editor is $BERTH_EDITOR, $VISUAL or $EDITOR, or else one that is on your PATH.`,
		Example: "berth open fix\nberth open fix --editor zed",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error { return a.runOpen(ctx, ws, o) })
	cmd.Flags().StringVar(&o.editor, "editor", "", "use this `COMMAND`")
	cmd.Flags().BoolVar(&o.onPath, "path", false, "open the path, even if the editor can use SSH")
	return cmd
}

func (a *app) runOpen(ctx context.Context, ws *client.Workspace, o openOptions) error {
	w, err := reachable(ctx, ws)
	if err != nil {
		return err
	}
	d, err := a.openDesk(ctx, w)
	if err != nil {
		return err
	}
	defer d.close()
	how := opening{Editor: cmp.Or(strings.TrimSpace(o.editor), d.folderEditor())}
	if how.Editor == "" {
		return fault.New(fault.NotFound, "no editor was found").WithHint("name one with --editor, or set VISUAL")
	}
	a.progress.stop()
	if args := remoteArgs(how.Editor, w.SSH, cmp.Or(w.Home, w.Path)); args != nil && !o.onPath {
		known, err := a.offerSSHConfig(ctx, w.SSH)
		if err != nil {
			return err
		}
		if known {
			how.Args, how.SSH = args, w.SSH
			a.note("the editor trusts its server in the sandbox, so hostile code there can reach this machine")
		} else {
			a.note("ssh does not know this host yet; to work inside the sandbox: berth ssh-config --install")
		}
	}
	if how.SSH == "" {
		if err := a.checkOpenByPath(ctx, ws); err != nil {
			return err
		}
		how.Args = []string{w.Path}
		a.note("the editor gets the path, so what it runs is outside the sandbox")
	}
	cmd := d.command(how.Editor, how.Args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.stdin, a.stdout, a.stderr
	if a.json {
		cmd.Stdout = a.stderr
	}
	if err := cmd.Run(); err != nil {
		return fault.New(fault.Invalid, "the editor %s failed: %w", how.Editor, err).
			WithHint("name another with --editor")
	}
	return a.print(how, func(io.Writer) {})
}

// folderEditor returns a command line, or "".
func (d desk) folderEditor() string {
	for _, name := range []string{"BERTH_EDITOR", "VISUAL", "EDITOR"} {
		// Such a line is written for git, which needs the editor to wait.
		line := strings.TrimSpace(d.env.Get(name))
		if name != "BERTH_EDITOR" && remoteArgs(line, "", "") != nil {
			line = strings.TrimSuffix(strings.TrimSuffix(line, " --wait"), " -w")
		}
		if line != "" {
			return line
		}
	}
	for _, name := range slices.Concat(codeEditors, zedEditors) {
		if d.env.LookPath(name) != "" {
			return name
		}
	}
	return ""
}

// remoteArgs returns nil for an editor that cannot be told to connect.
func remoteArgs(editor, host, path string) []string {
	for word := range strings.FieldsSeq(editor) {
		switch name := filepath.Base(strings.Trim(word, `"'`)); {
		case slices.Contains(codeEditors, name):
			// Given as a path, a folder with a dot in its name would be taken for a file.
			folder := url.URL{Scheme: "vscode-remote", Host: "ssh-remote+" + host, Path: path}
			return []string{"--folder-uri", folder.String()}
		case slices.Contains(zedEditors, name):
			return []string{(&url.URL{Scheme: "ssh", Host: host, Path: path}).String()}
		}
	}
	return nil
}

// offerSSHConfig reports whether ssh can reach a host, if need be after asking to set that up.
func (a *app) offerSSHConfig(ctx context.Context, host string) (bool, error) {
	proxy := a.installedProxy(ctx, host)
	if a.leadsHere(proxy) {
		return true, nil
	}
	if !a.interactive() || a.env.LookPath("ssh") == "" {
		return false, nil
	}
	yes, err := a.confirm(ctx, "To work inside the sandbox, the editor needs a line in ~/.ssh/config. Add it?")
	if err != nil || !yes {
		return false, err
	}
	hosts := everyHost
	if proxy != "" { // the others stay with the server or the state that they have
		hosts = host
	}
	text, err := a.sshConfig(hosts, "")
	if err == nil {
		_, err = a.installSSHConfig(hosts, text)
	}
	return err == nil, err
}

// checkOpenByPath refuses a path that lacks the workspace's files, or is not safe for an editor.
func (a *app) checkOpenByPath(ctx context.Context, ws *client.Workspace) error {
	can, err := ws.Capabilities(ctx)
	problem := ""
	switch {
	case err != nil:
		return err
	case !can.SharedFiles || a.remote():
		problem = "its files are not on this machine"
	case ws.Seen().Empty:
		problem = "it has no repository, so the editor's git would obey any .git that the sandbox has made"
	default:
		return nil
	}
	return fault.New(fault.Unsupported, "%s cannot be opened by its path: %s", ws.Name(), problem).
		WithHint("use VS Code or Zed after berth ssh-config --install, or an editor inside: berth ssh %s -t -- vi",
			ws.Name())
}

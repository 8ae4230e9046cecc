package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/config"
)

// everyHost leaves out a name with a quote, which would end those around it in the
// ProxyCommand. A submodule's URL can bring one, and ssh refuses it only since 9.6.
const everyHost = "*" + api.SSHDomain + ` "!*'*"`

type sshConfigOptions struct {
	install   bool
	tokenFile string
}

func (a *app) sshConfigCommand() *cobra.Command {
	var o sshConfigOptions
	cmd := a.command(&cobra.Command{
		Use:   "ssh-config [NAME]",
		Short: "Print the settings by which ssh reaches workspaces",
		Long: `Print the lines for ~/.ssh/config by which ssh, scp, rsync and editors reach
every workspace, or with NAME only that one. Its host name is in berth show, and
NAME.berth will do where that is clear. They name the present BERTH_HOME or
BERTH_SERVER, and never hold a token.`,
		Example: `berth ssh-config --install
ssh fix.berth make test`,
		ValidArgsFunction: a.completeInWorkspace,
	}, func(ctx context.Context, args []string) error { return a.runSSHConfig(ctx, o, args) })
	flags := cmd.Flags()
	flags.BoolVar(&o.install, "install", false, "save them in ~/.ssh/berth, and include that in ~/.ssh/config")
	flags.StringVar(&o.tokenFile, "token-file", "", "have connections read the server's token from `FILE`")
	return cmd
}

func (a *app) runSSHConfig(ctx context.Context, o sshConfigOptions, args []string) error {
	hosts := everyHost
	if len(args) > 0 {
		ws, err := a.workspace(ctx, args[0])
		if err != nil {
			return err
		}
		w, err := reachable(ctx, ws)
		if err != nil {
			return err
		}
		hosts = w.SSH
	}
	text, err := a.sshConfig(hosts, o.tokenFile)
	if err != nil {
		return err
	}
	result := struct {
		Config string `json:"config"`
		File   string `json:"file,omitempty"`
	}{Config: text}
	if !o.install {
		return a.print(result, func(w io.Writer) { fmt.Fprint(w, text) })
	}
	result.File, err = a.installSSHConfig(hosts, text)
	if err != nil {
		return err
	}
	return a.printf(result, "saved in %s, which ~/.ssh/config includes", result.File)
}

func (a *app) sshConfig(hosts, tokenFile string) (string, error) {
	settings, err := a.sshSettings(tokenFile)
	return "Host " + hosts + "\n  " + strings.Join(settings, "\n  ") + "\n", err
}

// proxyMark is in every ProxyCommand of berth's.
const proxyMark = " ssh-proxy "

// sshSettings are lines of ssh_config(5). There is no host key to check, because the
// server is a child of ssh. Forwarding is turned off where the user has it on for all hosts.
// So is sharing a connection, since NAME.berth is another workspace in another repository.
func (a *app) sshSettings(tokenFile string) ([]string, error) {
	words, err := a.proxyCommand(tokenFile)
	if err != nil {
		return nil, err
	}
	for _, word := range words {
		if strings.ContainsAny(word, "\r\n") {
			return nil, fault.New(fault.Invalid, "%q has a line break, which ssh's settings cannot hold", word)
		}
	}
	return []string{
		"ProxyCommand " + quoteForSSH(words) + "-- '%h'",
		"StrictHostKeyChecking no", "UserKnownHostsFile /dev/null", "GlobalKnownHostsFile /dev/null",
		"UpdateHostKeys no", "ForwardAgent no", "ForwardX11 no", "ControlPath none", "LogLevel ERROR",
		"Ciphers aes128-gcm@openssh.com", // processors have it built in, unlike ssh's first choice
	}, nil
}

// quoteForSSH writes words of a ProxyCommand, each with a space after it.
func quoteForSSH(words []string) (text string) {
	for _, word := range words {
		text += strings.ReplaceAll(quoteForAnyShell(word), "%", "%%") + " "
	}
	return text
}

// proxyEnv starts a command with all that finds the workspaces: an editor has none of the
// shell's variables. It is empty where there is no need.
func (a *app) proxyEnv() (words []string, _ error) {
	home, err := config.Locate(a.env)
	switch {
	case a.remote():
		words = []string{"env", "BERTH_SERVER=" + a.env.Get("BERTH_SERVER")}
	case err != nil:
		return nil, err
	case a.env.Get("BERTH_HOME") != "":
		words = []string{"env", "BERTH_HOME=" + home.State}
	default:
		for _, name := range []string{"XDG_STATE_HOME", "XDG_CONFIG_HOME"} {
			if value := a.env.Get(name); value != "" {
				words = append(words, name+"="+value)
			}
		}
		if words != nil {
			words = append([]string{"env"}, words...)
		}
	}
	return words, nil
}

func (a *app) proxyCommand(tokenFile string) ([]string, error) {
	words, err := a.proxyEnv()
	if err != nil {
		return nil, err
	}
	program, err := a.lastingPath()
	if err != nil {
		return nil, err
	}
	words = append(words, program, strings.TrimSpace(proxyMark))
	if tokenFile == "" {
		return words, nil
	}
	tokenFile, err = filepath.Abs(tokenFile)
	return append(words, "--token-file", tokenFile), err
}

// lastingPath names this program as the PATH does if it can, since a package manager keeps
// that link right across upgrades.
func (a *app) lastingPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	linked := a.env.LookPath("berth")
	own, _ := os.Stat(self)
	if found, _ := os.Stat(linked); filepath.IsAbs(linked) && os.SameFile(own, found) {
		return linked, nil
	}
	return self, nil
}

// sshInclude has to come first: ssh takes the first value that it finds, and after a Host
// line it would apply to that host alone. The path is relative to ~/.ssh.
const sshInclude = "Include berth/*.conf"

// installSSHConfig returns the file that it saved the settings in.
func (a *app) installSSHConfig(hosts, text string) (string, error) {
	dir := filepath.Join(a.env.Get("HOME"), ".ssh")
	if !filepath.IsAbs(dir) {
		return "", fault.New(fault.Invalid, "HOME is not set, so there is no ~/.ssh to save in")
	}
	// Files are included in the order of their names, and one host's must precede the pattern's.
	file := filepath.Join(dir, "berth", "workspaces.conf")
	if hosts != everyHost {
		file = filepath.Join(dir, "berth", "host-"+hosts+".conf")
	}
	err := os.MkdirAll(filepath.Dir(file), 0o700)
	if err == nil {
		err = atomicfile.Write(file, []byte(text), atomicfile.Options{Perm: 0o600})
	}
	if err == nil {
		err = includeFirst(filepath.Join(dir, "config"))
	}
	if err != nil {
		return "", fault.New(fault.Invalid, "the settings for ssh could not be saved: %w", err).
			WithHint("put what berth ssh-config prints at the top of your ssh configuration")
	}
	return file, nil
}

func includeFirst(path string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // as in a repository of dotfiles
	}
	present, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.Lines(string(present)) {
		if strings.TrimSpace(line) == sshInclude {
			return nil
		}
		if setting := strings.TrimSpace(line); setting != "" && setting[0] != '#' {
			break // any later one may be too late
		}
	}
	text := sshInclude + "\n\n" + strings.TrimPrefix(string(present), "\ufeff")
	return atomicfile.Write(path, []byte(text), atomicfile.Options{Perm: 0o600, KeepPerm: true, Sync: true})
}

// installedProxy asks ssh for the ProxyCommand of berth's by which it would reach a host.
// It returns "" if there is none.
func (a *app) installedProxy(ctx context.Context, host string) string {
	// ssh takes the home from the account, where berth and editors take HOME.
	own := filepath.Join(a.env.Get("HOME"), ".ssh", "config")
	for _, args := range [][]string{{"-G", "--", host}, {"-G", "-F", own, "--", host}} {
		cmd := exec.CommandContext(ctx, a.env.LookPath("ssh"), args...)
		cmd.Env = a.env
		settings, _ := cmd.Output()
		for line := range strings.Lines(string(settings)) {
			if proxy, ok := strings.CutPrefix(line, "proxycommand "); ok && strings.Contains(proxy, proxyMark) {
				return proxy
			}
		}
	}
	return ""
}

// leadsHere reports whether a ProxyCommand finds the workspaces that this command does.
func (a *app) leadsHere(proxy string) bool {
	words, err := a.proxyEnv()
	program, same := strings.CutPrefix(proxy, quoteForSSH(words))
	return err == nil && same && !strings.HasPrefix(program, "env ")
}

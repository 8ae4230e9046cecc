package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

// The functions find the command among the arguments, past -C DIR, and run the program
// with BERTH_CD set. It then prints a directory, or else text such as its help.
const (
	posixFunction = `function berth {
	local word skip= out
	for word in "$@"; do
		if [ -n "$skip" ]; then skip=; continue; fi
		case $word in
		-C | --directory) skip=1 ;;
		-C* | --directory=*) ;;
		cd)
			out=$(BERTH_CD=1 command berth "$@") || { set -- $?; [ -z "$out" ] || printf '%s\n' "$out"; return "$1"; }
			case $out in
			/*) builtin cd -- "$out" ;;
			*) printf '%s\n' "$out" ;;
			esac
			return
			;;
		*) break ;;
		esac
	done
	command berth "$@"
}
`
	fishFunction = `function berth
    set -l skip 0
    for word in $argv
        if test $skip = 1
            set skip 0
            continue
        end
        switch $word
            case -C --directory
                set skip 1
            case '-C*' '--directory=*'
            case cd
                set -l out (env BERTH_CD=1 berth $argv)
                set -l code $status
                if test $code = 0; and string match -q '/*' -- "$out[1]"
                    cd (string join \n -- $out | string collect)
                    return
                end
                string join \n -- $out
                return $code
            case '*'
                break
        end
    end
    command berth $argv
end
`
)

func (a *app) shellInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shell-init SHELL",
		Short: "Print what bash, zsh or fish needs for berth cd",
		Long: `Print a shell function named berth, which changes the shell's directory for
berth cd and passes every other command on. Load it from your start-up file.`,
		Example: `eval "$(berth shell-init bash)"
eval "$(berth shell-init zsh)"
berth shell-init fish | source`,
		ValidArgsFunction: oneOf("bash", "zsh", "fish"),
	}
	return a.command(cmd, func(_ context.Context, args []string) error {
		script, known := map[string]string{"bash": posixFunction, "zsh": posixFunction, "fish": fishFunction}[args[0]]
		if !known {
			return usage(cmd, "the shell %q is not bash, zsh or fish", args[0])
		}
		return a.print(map[string]string{"script": script}, func(w io.Writer) { fmt.Fprint(w, script) })
	})
}

func (a *app) cdCommand() *cobra.Command {
	return a.workspaceCommand(&cobra.Command{
		Use:   "cd [NAME]",
		Short: "Change your shell's directory to a workspace's",
		Long: `Go to a workspace's directory; with no name, to the top of the one that you are
in. Your shell stays outside the sandbox: berth shell opens one inside. It needs
the function that berth shell-init prints.`,
		Example: "berth cd fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		w, err := withDirectory(ctx, ws)
		switch {
		case err != nil:
			return err
		case a.json:
		case a.remote():
			return fault.New(fault.Unsupported, "the directory of %s is on the server", w.Name).
				WithHint("open a shell there: berth shell %s", w.Name)
		case w.Empty: // a prompt runs git, which would obey a .git that the sandbox has made
			return fault.New(fault.Unsupported, "%s has no repository, so your own git is not safe to run in it",
				w.Name).
				WithHint("go there inside the sandbox: berth shell %s", w.Name)
		case a.env.Get("BERTH_CD") == "":
			return fault.New(fault.Unsupported,
				"only your shell can change its directory, and it is not set up for that").
				WithHint("add this to ~/.bashrc:   eval \"$(berth shell-init bash)\"\n" +
					"or to ~/.zshrc:          eval \"$(berth shell-init zsh)\"\n" +
					"or to config.fish:       berth shell-init fish | source")
		}
		return a.printPath(w)
	})
}

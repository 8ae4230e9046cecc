package cli

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/fault"
)

const helpWidth = 80

// Commands yields each heading of the help with its commands, for describing
// them. They cannot be run.
func Commands() iter.Seq2[string, []*cobra.Command] {
	return func(yield func(string, []*cobra.Command) bool) {
		_, groups := (&app{}).tree()
		for _, g := range groups {
			if !yield(g.title, g.commands) {
				return
			}
		}
	}
}

// Root is the berth command itself, for describing it. It cannot be run.
func Root() *cobra.Command { return (&app{}).root() }

func (a *app) root() *cobra.Command {
	root, _ := a.tree()
	return root
}

func (a *app) tree() (*cobra.Command, []group) {
	root := parent(&cobra.Command{
		Use:   "berth",
		Short: "Workspaces for coding agents: ready to run, sandboxed and undoable",
		Long: `berth gives each task a git worktree that is ready to run, sandboxed, undoable
step by step, and never removed with work in it.

A name belongs to the repository that you stand in. Inside a workspace's own
directory, NAME may be left out.`,
		Example: `berth new fix
berth exec fix -- make test
berth diff fix && berth merge fix && berth rm fix`,
		SilenceErrors: true, SilenceUsage: true,
	})
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVarP(&a.chdir, "directory", "C", "", "act as if started in `DIR`")
	flags.BoolVar(&a.json, "json", false, "print one JSON object, for a failure too")
	_ = root.MarkPersistentFlagDirname("directory") // it fails only for a flag that does not exist
	version := root.Flags().Bool("version", false, "print the version")
	listCommands := root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if *version {
			return a.runVersion(cmd.Context(), nil)
		}
		return listCommands(cmd, args)
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usage(cmd, "%s", err.Error()) })

	groups := a.groups()
	for _, g := range groups {
		root.AddCommand(g.commands...)
	}
	root.SetHelpCommand(helpCommand())
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		if cmd == root {
			writeHelp(a.stdout, cmd, groups)
		} else {
			writeHelp(a.stdout, cmd, []group{{"Commands", cmd.Commands()}})
		}
	})
	return root, groups
}

// parent makes a command that only holds others.
func parent(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.Args, cmd.SuggestionsMinimumDistance = cobra.ArbitraryArgs, 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknownCommand(cmd, args[0])
		}
		if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
			return fault.New(fault.Invalid, "%s needs a command", cmd.CommandPath()).
				WithHint("%s --help lists them", cmd.CommandPath())
		}
		return cmd.Help()
	}
	return cmd
}

func unknownCommand(cmd *cobra.Command, name string) error {
	err := fault.New(fault.Invalid, "%s has no command %q", cmd.CommandPath(), name)
	if near := cmd.SuggestionsFor(name); len(near) > 0 {
		return err.WithHint("did you mean %s?", strings.Join(near, " or "))
	}
	return err.WithHint("%s --help lists the commands", cmd.CommandPath())
}

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND]", Short: "Explain a command", Example: "berth help new",
		ValidArgsFunction: func(
			cmd *cobra.Command, args []string, typed string,
		) (names []cobra.Completion, _ cobra.ShellCompDirective) {
			if topic, rest, err := cmd.Root().Find(args); err == nil && len(rest) == 0 {
				for _, sub := range topic.Commands() {
					if sub.IsAvailableCommand() {
						names = append(names, cobra.CompletionWithDesc(sub.Name(), sub.Short))
					}
				}
			}
			return starting(typed, names), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err != nil || len(rest) > 0 {
				return unknownCommand(topic, strings.Join(rest, " "))
			}
			return topic.Help()
		},
	}
}

func writeHelp(w io.Writer, cmd *cobra.Command, groups []group) {
	about := cmp.Or(cmd.Long, cmd.Short+".")
	fmt.Fprintf(w, "%s\n\nUsage:\n  %s\n", strings.TrimSpace(about), synopsis(cmd))
	if cmd.Example != "" {
		fmt.Fprintln(w, "\nExamples:")
		for line := range strings.Lines(strings.TrimSpace(cmd.Example)) {
			fmt.Fprintln(w, " ", strings.TrimSpace(line))
		}
	}
	for _, g := range groups {
		heading := "\n" + g.title + ":\n"
		for _, sub := range g.commands {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(w, "%s  %-11s %s\n", heading, sub.Name(), sub.Short)
				heading = ""
			}
		}
	}
	if cmd.HasAvailableLocalFlags() {
		fmt.Fprintf(w, "\nFlags:\n%s", cmd.LocalFlags().FlagUsagesWrapped(helpWidth))
	}
	if cmd.HasAvailableInheritedFlags() {
		fmt.Fprintf(w, "\nGlobal flags:\n%s", cmd.InheritedFlags().FlagUsagesWrapped(helpWidth))
	}
}

func synopsis(cmd *cobra.Command) string {
	line := cmd.Use
	if cmd.HasParent() {
		line = cmd.Parent().CommandPath() + " " + line
	}
	if cmd.HasAvailableSubCommands() {
		line += " COMMAND"
	}
	return line
}

package compat

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth/berth/internal/dev/berthtest"
)

// describeCommand takes in hidden commands too: other programs' settings and
// older daemons call them.
func describeCommand(f facts, cmd *cobra.Command) {
	subject := cmd.CommandPath()
	f.add(subject, "exists")
	for _, alias := range cmd.Aliases {
		f.add(subject, "is also %s", alias)
	}
	describeArguments(f, subject, strings.Fields(cmd.Use)[1:])
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		of := subject + " --" + flag.Name
		f.add(of, "%s, by default %q", flag.Value.Type(), flag.DefValue)
		if flag.Shorthand != "" {
			f.add(of, "is also -%s", flag.Shorthand)
		}
		if cmd.PersistentFlags().Lookup(flag.Name) != nil {
			f.add(of, "is inherited")
		}
		if flag.Annotations[cobra.BashCompOneRequiredFlag] != nil {
			f.add(subject, "requires --%s", flag.Name)
		}
	})
	for _, sub := range cmd.Commands() {
		describeCommand(f, sub)
	}
}

func describeArguments(f facts, subject string, words []string) {
	if dash := slices.IndexFunc(words, func(w string) bool { return strings.HasSuffix(w, "--") }); dash >= 0 {
		f.add(subject, "takes a command after --")
		if words[dash] == "--" {
			f.add(subject, "requires a command after --")
		}
		words = words[:dash]
	}
	least := 0
	for i, word := range words {
		f.add(subject, "has %s as argument %d", strings.Trim(word, "[]."), i+1)
		if word[0] != '[' {
			least++
		}
	}
	f.add(subject, "requires at least %d arguments", least)
	if !strings.Contains(strings.Join(words, " "), "...") {
		f.add(subject, "requires at most %d arguments", len(words))
	}
}

func TestEachKindOfBreakInACommandIsCaught(t *testing.T) {
	// A line is a command's Use, or a flag: name, shorthand, type and default.
	const sample = "diff [NAME] FROM\n--limit,n,string,10\nkill HANDLE...\nshell [-- ARGV...]"
	judge(t, sample, func(text string) facts {
		root := &cobra.Command{Use: "berth"}
		cmd := root
		for line := range strings.SplitSeq(text, "\n") {
			switch flag := strings.Split(line[2:], ","); {
			case line[0] != '-':
				cmd = &cobra.Command{Use: line}
				root.AddCommand(cmd)
			case flag[2] == "list":
				cmd.Flags().StringArrayP(flag[0], flag[1], nil, "")
			default:
				cmd.Flags().StringP(flag[0], flag[1], flag[3], "")
				if flag[2] == "required" {
					berthtest.Must(t, cmd.MarkFlagRequired(flag[0]))
				}
			}
		}
		f := facts{}
		describeCommand(f, root)
		return f
	}, []edit{
		{"rename a command", "diff", "compare", true},
		{"rename a flag", "limit", "most", true},
		{"drop a shorthand", ",n,", ",,", true},
		{"change a flag's type", "string", "list", true},
		{"change a default", "10", "20", true},
		{"add a required flag", "kill", "--to,,required,\nkill", true},
		{"require an argument", "[NAME]", "NAME", true},
		{"add a required argument", "FROM", "FROM TO", true},
		{"swap arguments", "[NAME] FROM", "FROM [NAME]", true},
		{"stop repeating", "HANDLE...", "HANDLE", true},
		{"require a command to run", "[-- ARGV...]", "-- ARGV...", true},
		{"add a command", "kill", "new NAME\nkill", false},
		{"add a flag", "kill", "--stat,s,string,\nkill", false},
		{"add an optional argument", "FROM", "FROM [TO]", false},
		{"make an argument optional", "FROM", "[FROM]", false},
	})
}

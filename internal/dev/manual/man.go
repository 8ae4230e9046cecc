package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth/berth/internal/cli"
)

// Cobra's own generator reads help as Markdown, which loses the brackets,
// backslashes and redirections that it is full of.

func writeManPages(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for queue := []*cobra.Command{cli.Root()}; len(queue) > 0; queue = queue[1:] {
		if cmd := queue[0]; !cmd.Hidden {
			queue = append(queue, cmd.Commands()...)
			if err := os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), []byte(manPage(cmd)), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func manPage(cmd *cobra.Command) string {
	var w strings.Builder
	synopsis := strings.TrimSuffix(cmd.CommandPath(), cmd.Name()) + cmd.Use
	if cmd.HasAvailableSubCommands() {
		synopsis += " COMMAND"
	}
	fmt.Fprintf(&w, ".TH %s 1 \"\" berth \"berth manual\"\n.nh\n.ad l\n", strings.ToUpper(pageName(cmd)))
	fmt.Fprintf(&w, ".SH NAME\n%s \\- %s\n.SH SYNOPSIS\n.B %s\n.SH DESCRIPTION\n",
		roff(pageName(cmd)), roff(cmd.Short), roff(synopsis))
	for paragraph := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n") {
		if laidOut(paragraph) {
			fmt.Fprintf(&w, ".PP\n.nf\n%s\n.fi\n", roff(paragraph))
		} else {
			fmt.Fprintf(&w, ".PP\n%s\n", roff(paragraph))
		}
	}
	if !cmd.HasParent() {
		for title, commands := range cli.Commands() {
			listPages(&w, "COMMANDS TO "+strings.ToUpper(title), commands)
		}
	} else if cmd.HasAvailableSubCommands() {
		listPages(&w, "COMMANDS", cmd.Commands())
	}
	fmt.Fprintln(&w, ".SH OPTIONS")
	for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		flags.VisitAll(func(f *pflag.Flag) {
			if form, effect := describeFlag(f); !f.Hidden {
				fmt.Fprintf(&w, ".TP\n.B %s\n%s\n", roff(form), roff(effect))
			}
		})
	}
	fmt.Fprintf(&w, ".SH EXAMPLES\n.nf\n%s\n.fi\n", roff(strings.TrimSpace(cmd.Example)))
	if cmd.HasParent() {
		fmt.Fprintf(&w, ".SH SEE ALSO\n.BR %s (1)\n", roff(pageName(cmd.Parent())))
	}
	return w.String()
}

func listPages(w io.Writer, heading string, commands []*cobra.Command) {
	fmt.Fprintln(w, ".SH", heading)
	for _, cmd := range commands {
		if !cmd.Hidden {
			fmt.Fprintf(w, ".TP 22\n.BR %s (1)\n%s\n", roff(pageName(cmd)), roff(cmd.Short))
		}
	}
}

// roff escapes text, so that it is shown and can be pasted as it was written.
func roff(text string) string {
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`,
		"\n.", "\n\\&.")
	return escape.Replace("\n" + text)[1:]
}

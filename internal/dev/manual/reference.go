package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth/berth/internal/cli"
)

const regenerate = "go run ./internal/dev/manual docs/commands.md"

const conventions = `Results go to stdout and progress to stderr. With ` + "`--json`" +
	` a command prints one object, and a failure is ` +
	"`" + `{"error": {"code", "message", "hint"}}` + "`" + `.

| exit code | meaning |
|---|---|
| 0 | done |
| 1 | failed |
| 2 | bad usage or configuration |
| 3 | refused, and nothing changed |
| 4 | not ready |
| 124, 125 | where a program's own code is passed through: it timed out; berth itself failed |
| 130 | interrupted |
`

func reference() string {
	var w strings.Builder
	root := cli.Root()
	fmt.Fprintf(&w, "<!-- Generated from the help by: %s -->\n\n# Commands\n\n%s\n\n| group | commands |\n|---|---|\n",
		regenerate, prose(root.Long))
	for title, commands := range cli.Commands() {
		var links []string
		for _, cmd := range commands {
			if !cmd.Hidden {
				links = append(links, fmt.Sprintf("[%[1]s](#berth-%[1]s)", cmd.Name()))
			}
		}
		fmt.Fprintf(&w, "| %s | %s |\n", title, strings.Join(links, " · "))
	}
	fmt.Fprint(&w, "\nEvery command takes these flags:\n")
	writeFlags(&w, root.PersistentFlags())
	fmt.Fprint(&w, "\n", conventions)
	for title, commands := range cli.Commands() {
		fmt.Fprintf(&w, "\n## %s\n", title)
		for _, cmd := range commands {
			writeCommand(&w, cmd)
		}
	}
	return w.String()
}

func writeCommand(w io.Writer, cmd *cobra.Command) {
	if cmd.Hidden {
		return
	}
	fmt.Fprintf(w, "\n### %s\n\n`%s %s`\n\n%s\n",
		cmd.CommandPath(), cmd.Parent().CommandPath(), cmd.Use, prose(cmp.Or(cmd.Long, cmd.Short+".")))
	writeFlags(w, cmd.LocalFlags())
	if !cmd.HasAvailableSubCommands() {
		fmt.Fprintf(w, "\n```sh\n%s\n```\n", strings.TrimSpace(cmd.Example))
	}
	for _, sub := range cmd.Commands() {
		writeCommand(w, sub)
	}
}

func writeFlags(w io.Writer, flags *pflag.FlagSet) {
	header := "\n| flag | effect |\n|---|---|\n"
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		form, effect := describeFlag(f)
		fmt.Fprintf(w, "%s| `%s` | %s |\n", header, strings.ReplaceAll(form, "|", `\|`), prose(effect))
		header = ""
	})
}

func describeFlag(f *pflag.Flag) (form, effect string) {
	value, effect := pflag.UnquoteUsage(f)
	form = strings.TrimSpace("--" + f.Name + " " + value)
	if f.Shorthand != "" {
		form = "-" + f.Shorthand + ", " + form
	}
	switch f.DefValue {
	case "", "0", "0s", "false", "[]":
		return form, effect
	}
	return form, fmt.Sprintf("%s (default %s)", effect, f.DefValue)
}

// prose keeps plain text from being read as Markdown, and its indented lines as
// they are.
func prose(text string) string {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`, "|", `\|`, "`", "\\`")
	paragraphs := strings.Split(strings.TrimSpace(text), "\n\n")
	for i, p := range paragraphs {
		paragraphs[i] = strings.ReplaceAll(escape.Replace(p), "\n", " ")
		if laidOut(p) {
			paragraphs[i] = "```\n" + p + "\n```"
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

// laidOut reports whether a paragraph of help has lines that must stay lines.
func laidOut(paragraph string) bool { return strings.Contains("\n"+paragraph, "\n  ") }

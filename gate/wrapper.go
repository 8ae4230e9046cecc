package gate

import (
	"slices"
	"strings"
)

// wrapper describes a program that runs the rest of its arguments.
type wrapper struct {
	// valued lists the options that take the next word as their value.
	valued string
	// skip counts the operands that come before the command.
	skip int
	// assigns means that NAME=value operands come before the command.
	assigns bool
	// appends means that the command gets further arguments from the input.
	appends bool
	// transparent means that allowing the command is enough to allow it so
	// wrapped.
	transparent bool
}

var wrappers = map[string]wrapper{
	"command": {transparent: true},
	"builtin": {transparent: true},
	"nohup":   {transparent: true},
	"setsid":  {transparent: true},
	"exec":    {valued: "-a", transparent: true},
	"env":     {valued: "-u --unset -C --chdir", assigns: true, transparent: true},
	"nice":    {valued: "-n --adjustment", transparent: true},
	"ionice":  {valued: "-c --class -n --classdata", transparent: true},
	"stdbuf":  {valued: "-i -o -e --input --output --error", transparent: true},
	"timeout": {valued: "-s --signal -k --kill-after", skip: 1, transparent: true},
	"time":    {valued: "-f --format -o --output"},
	"sudo":    {valued: "-u --user -g --group -C -D --chdir -h --host -p --prompt -R -T -U", assigns: true},
	"doas":    {valued: "-u --user -g --group -C -D --chdir -h --host -p --prompt -R -T -U", assigns: true},
	"flock":   {valued: "-w --timeout -E --conflict-exit-code", skip: 1},
	"busybox": {},
	"xargs": {
		valued: "-a --arg-file -d --delimiter -E -I -L -n --max-args -P --max-procs -s --max-chars", appends: true,
	},
}

func (w wrapper) operands(args []string) (operands, options []string) {
	for len(args) > 0 && (strings.HasPrefix(args[0], "-") || listed(w.valued, args[0])) {
		option := args[0]
		options, args = append(options, option), args[1:]
		if option == "--" {
			break
		}
		cluster := !strings.HasPrefix(option, "--") && len(option) > 2 && !listed(w.valued, option[:2])
		if len(args) > 0 && (listed(w.valued, option) || cluster && listed(w.valued, "-"+option[len(option)-1:])) {
			args = args[1:]
		}
	}
	return args, options
}

// unwrap returns the command inside, and why it cannot be taken at its word.
func (w wrapper) unwrap(args []string) (words []string, caveat string) {
	words, options := w.operands(args)
	splits := func(o string) bool { return strings.HasPrefix(o, "-S") || strings.HasPrefix(o, "--split-string") }
	if w.assigns && slices.ContainsFunc(options, splits) {
		return []string{anyWords}, "it builds a command as it runs"
	}
	words = words[min(w.skip, len(words)):]
	for w.assigns && len(words) > 0 && strings.Contains(words[0], "=") {
		if name, _, _ := strings.Cut(words[0], "="); changesWhatRuns(name) {
			caveat = assigns(name)
		}
		words = words[1:]
	}
	if w.appends && len(words) > 0 {
		words = append(slices.Clone(words), anyWords)
	}
	return words, caveat
}

// subcommands returns a command under its program's bare name, and again from
// each word that could be its subcommand. Which options take a value differs
// by program, so both readings of each are kept.
func subcommands(program string, args []string) []string {
	const maxOptions = 64
	forms := []string{strings.Join(append([]string{program}, args...), gap)}
	for i := 1; i < len(args); i++ {
		option := strings.HasPrefix(args[i-1], "-") || strings.HasPrefix(args[i-1], "+")
		value := i > 1 && strings.HasPrefix(args[i-2], "-") && !strings.Contains(args[i-2], "=") &&
			(program != "git" || gitOptionHasValue(args[i-2]))
		if !option && !value {
			break
		}
		if i > maxOptions {
			return append(forms, program+gap+anyWords)
		}
		if !strings.HasPrefix(args[i], "-") && (program != "git" || !gitOptionHasValue(args[i-1])) {
			forms = append(forms, program+gap+strings.Join(args[i:], gap))
		}
	}
	return forms
}

func gitOptionHasValue(option string) bool {
	return listed("-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix", option)
}

// afterGitOptions drops those global options of git that cannot change which
// programs it runs. It returns nil when there are none.
func afterGitOptions(words []string) []string {
	if words[0] != "git" {
		return nil
	}
	rest := words[1:]
	for len(rest) > 1 {
		if rest[0] == "-C" && !strings.Contains(rest[1], anyWords) {
			rest = rest[2:]
		} else if listed("--no-pager -P --no-optional-locks --literal-pathspecs", rest[0]) {
			rest = rest[1:]
		} else {
			break
		}
	}
	if len(rest) == len(words)-1 {
		return nil
	}
	return append([]string{"git"}, rest...)
}

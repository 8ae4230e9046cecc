package gate

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Bounds on the work that one command line can cause. What lies past them is
// judged as a command that is not known.
const (
	maxScript  = 256 << 10
	maxNesting = 8
	maxOpeners = 2000
)

// script is a command line taken apart.
type script struct {
	pieces []piece
	// files are the redirections whose targets are known.
	files []Requirement
}

func (s *script) opaque(source, why string) {
	s.pieces = append(s.pieces, piece{source: source, forms: []string{anyWords}, caveat: why})
}

func (s *script) parse(line string, depth int) {
	// The parser recurses on brackets, and a stack overflow cannot be recovered.
	if len(line) > maxScript || depth > maxNesting || strings.Count(line, "(")-strings.Count(line, ")") > maxOpeners {
		s.opaque(line, "it is too large to be judged")
		return
	}
	if strings.ContainsAny(line, marks) {
		s.opaque(line, "it has a control character")
		return
	}
	// The shell runs the statements before a syntax error, so they are judged.
	// The loop must not be left early: the parser can yield again after an error.
	valid := true
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(line)) {
		valid = valid && err == nil
		if valid {
			syntax.Walk(statement, func(node syntax.Node) bool {
				s.visit(node, line, depth)
				return true
			})
		}
	}
	if !valid {
		s.opaque(line, "it is not valid shell")
	}
}

func (s *script) visit(node syntax.Node, line string, depth int) {
	source := func() string {
		from, to := min(int(node.Pos().Offset()), len(line)), min(int(node.End().Offset()), len(line))
		return line[from:max(from, to)]
	}
	switch node := node.(type) {
	case *syntax.CallExpr:
		c := piece{source: source(), caveat: riskyAssignment(node.Assigns)}
		words := make([]string, len(node.Args))
		for i, arg := range node.Args {
			words[i] = expand(arg)
		}
		if len(words) > 0 || c.caveat != "" {
			s.command(c, words, depth)
		}
	case *syntax.DeclClause:
		if caveat := riskyAssignment(node.Args); caveat != "" {
			s.pieces = append(s.pieces, piece{source: source(), caveat: caveat})
		}
	case *syntax.WordIter:
		if changesWhatRuns(node.Name.Value) {
			s.pieces = append(s.pieces, piece{source: source(), caveat: assigns(node.Name.Value)})
		}
	case *syntax.Redirect:
		s.redirect(node)
	}
}

func (s *script) redirect(r *syntax.Redirect) {
	target := expand(r.Word)
	if !known(target) || strings.HasPrefix(target, "~") {
		return
	}
	switch r.Op {
	case syntax.RdrIn:
		s.files = append(s.files, Requirement{Kind: Read, Target: target})
	case syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll, syntax.RdrClob, syntax.RdrInOut:
		s.files = append(s.files, Requirement{Kind: Write, Target: target})
	default:
	}
}

// command adds a simple command, seen through its wrappers, and then whatever
// commands its arguments hold.
func (s *script) command(c piece, words []string, depth int) {
	transparent := true
	for layer := 0; len(words) > 0; layer++ {
		if layer > maxNesting {
			s.opaque(c.source, "it is too large to be judged")
			break
		}
		name := path.Base(words[0])
		written := append([]string{installedName(words[0])}, words[1:]...)
		c.forms = append(c.forms, strings.Join(written, gap))
		c.forms = append(c.forms, subcommands(name, words[1:])...)
		if transparent {
			c.plain = append(c.plain, strings.Join(written, gap))
			if rest := afterGitOptions(written); rest != nil {
				c.plain = append(c.plain, strings.Join(rest, gap))
			}
		}
		s.embedded(c.source, name, words[1:], depth)
		w, wraps := wrappers[name]
		if !wraps {
			break
		}
		transparent = transparent && w.transparent && written[0] == name
		var caveat string
		words, caveat = w.unwrap(words[1:])
		if caveat != "" {
			c.caveat = caveat
		}
	}
	if c.caveat != "" {
		c.plain = nil
	}
	s.pieces = append(s.pieces, c)
}

// embedded adds the commands that a program is given as arguments.
func (s *script) embedded(source, program string, args []string, depth int) {
	text := func(line string) {
		if known(line) {
			s.parse(line, depth+1)
		} else {
			s.opaque(source, "it builds a command as it runs")
		}
	}
	switch program {
	case "eval":
		text(strings.Join(args, " "))
	case "trap":
		if len(args) > 1 {
			text(args[0])
		}
	case "sh", "bash", "dash", "zsh", "ksh":
		operands, options := wrapper{valued: "-o +o -O +O --rcfile --init-file"}.operands(args)
		has := func(letter string) bool {
			return slices.ContainsFunc(options, func(o string) bool {
				return !strings.HasPrefix(o, "--") && strings.Contains(o, letter)
			})
		}
		switch {
		case has("c") && len(operands) > 0:
			text(operands[0])
		case slices.Contains(options, "--version"):
		case len(operands) == 0 || has("s") || !known(operands[0]):
			s.opaque(source, "it runs commands from its input")
		}
	case "find":
		for i := 0; i < len(args); i++ {
			if !slices.Contains([]string{"-exec", "-execdir", "-ok", "-okdir"}, args[i]) {
				continue
			}
			var words []string
			for i++; i < len(args) && args[i] != ";" && args[i] != "+"; i++ {
				words = append(words, strings.ReplaceAll(args[i], "{}", anyText))
			}
			if depth >= maxNesting {
				s.opaque(source, "it is too large to be judged")
				return
			}
			s.command(piece{source: source}, words, depth+1)
		}
	case "git":
		for i := 1; i < len(args); i++ {
			if args[i-1] == "-c" && strings.HasPrefix(strings.ToLower(args[i]), "alias.") {
				s.opaque(source, "it defines a git alias")
			}
		}
	}
}

// expand gives a word's value, with marks for what only running it can tell.
func expand(word *syntax.Word) string {
	isBraces := func(part syntax.WordPart) bool {
		_, is := part.(*syntax.BraceExp)
		return is
	}
	braced := *word
	if syntax.SplitBraces(&braced) && slices.ContainsFunc(braced.Parts, isBraces) {
		word = &braced
	}
	if word.Lit() == "[" {
		return "["
	}
	value := flatten(word.Parts, func(c byte) string {
		switch c {
		case '*', '?':
			return anyText
		case '[':
			return anyText + gap // what follows is cut off below
		}
		return string([]byte{c})
	})
	value, _, _ = strings.Cut(value, gap)
	return value
}

// flatten removes a word's quoting. Each byte that was not quoted goes through
// bare.
func flatten(parts []syntax.WordPart, bare func(byte) string) string {
	var b strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			for i := 0; i < len(part.Value); i++ {
				if part.Value[i] == '\\' && i+1 < len(part.Value) {
					i++
					b.WriteByte(part.Value[i])
				} else {
					b.WriteString(bare(part.Value[i]))
				}
			}
		case *syntax.SglQuoted:
			if part.Dollar && strings.Contains(part.Value, `\`) {
				b.WriteString(anyText)
			} else {
				b.WriteString(part.Value)
			}
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				b.WriteString(quoted(inner))
			}
		default:
			b.WriteString(anyWords)
		}
	}
	return b.String()
}

func quoted(part syntax.WordPart) string {
	switch part := part.(type) {
	case *syntax.Lit:
		var b strings.Builder
		for i := 0; i < len(part.Value); i++ {
			if part.Value[i] == '\\' && i+1 < len(part.Value) && strings.IndexByte("$`\"\\", part.Value[i+1]) >= 0 {
				i++
			}
			b.WriteByte(part.Value[i])
		}
		return b.String()
	case *syntax.ParamExp:
		if part.Index != nil || part.Excl || part.Exp != nil || part.Param == nil || part.Param.Value == "@" {
			return anyWords
		}
	}
	return anyText
}

func riskyAssignment(all []*syntax.Assign) string {
	for _, a := range all {
		if a.Name != nil && changesWhatRuns(a.Name.Value) {
			return assigns(a.Name.Value)
		}
		if a.Name == nil && a.Value != nil {
			if name, _, _ := strings.Cut(expand(a.Value), "="); changesWhatRuns(name) {
				return assigns(name)
			}
		}
	}
	return ""
}

func assigns(name string) string {
	if !known(name) {
		name = "a variable"
	}
	return "it sets " + name + ", which can change what runs"
}

func changesWhatRuns(name string) bool {
	const names = "PATH IFS ENV BASH_ENV SHELL SHELLOPTS BASHOPTS PS4 PROMPT_COMMAND HOME XDG_CONFIG_HOME " +
		"EDITOR VISUAL PAGER CC CXX MAKE MAKEFLAGS MAKEFILES GOFLAGS NODE_OPTIONS NODE_PATH " +
		"PYTHONPATH PYTHONHOME PYTHONSTARTUP PERL5OPT PERL5LIB RUBYOPT RUBYLIB RUSTC RUSTC_WRAPPER JAVA_TOOL_OPTIONS " +
		"GIT_SSH GIT_SSH_COMMAND GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_PAGER GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_ASKPASS"
	starts := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return !known(name) || listed(names, name) ||
		starts("LD_") || starts("DYLD_") || starts("GIT_CONFIG") || starts("BASH_FUNC_")
}

func listed(list, word string) bool {
	return word != "" && !strings.Contains(word, " ") && strings.Contains(" "+list+" ", " "+word+" ")
}

package gate

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A command and a pattern are both compared as their words joined by gap. The
// other marks stand for text that is not known.
const (
	gap      = "\x00"
	anyWords = "\x01" // a * in a pattern, or an expansion that is split into words
	anyText  = "\x02" // an expansion that stays within its word
	marks    = gap + anyWords + anyText
)

func known(text string) bool { return !strings.ContainsAny(text, anyWords+anyText) }

func (p Policy) judgeCommand(r Requirement, fallback Effect) []verdict {
	if fallback == Allow && len(p.Rules.Deny)+len(p.Rules.Ask) == 0 {
		return []verdict{{effect: Allow, reason: "run " + excerpt(r.Target) + ": allowed by the profile"}}
	}
	var s script
	s.parse(r.Target, 0)
	if len(s.pieces) == 0 {
		s.pieces = []piece{{source: r.Target, forms: []string{""}}}
	}
	var verdicts []verdict
	for _, piece := range s.pieces {
		verdicts = append(verdicts, p.weigh(piece.subject(), fallback))
	}
	for _, file := range s.files {
		if !path.IsAbs(file.Target) {
			file.Target = path.Join(cmp.Or(r.Dir, p.Places.Root), file.Target)
		}
		file.Target = path.Clean(file.Target)
		if !path.IsAbs(file.Target) || strings.HasPrefix(file.Target, "/dev/") {
			continue
		}
		if v := p.judge(file)[0]; v.effect != Allow {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}

// piece is one simple command of a command line.
type piece struct {
	source string
	// forms are all the ways to read it: as written, without its wrappers,
	// without its leading options. A deny or ask rule may match any.
	forms []string
	// plain are the forms that say all that matters about it, which an allow
	// rule may match. The last is the shortest.
	plain []string
	// caveat says why there is no plain form.
	caveat string
}

func (c piece) subject() subject {
	matcher := func(forms []string, doubt bool) func(Rule) bool {
		return func(rule Rule) bool {
			return rule.kind == Command && (rule.pattern == "" || rule.compiled == anyWords ||
				slices.ContainsFunc(forms, func(form string) bool { return matchCommand(rule.compiled, form, doubt) }))
		}
	}
	s := subject{
		name:      "run " + excerpt(c.source),
		restricts: matcher(c.forms, false), doubt: matcher(c.forms, true), permits: matcher(c.plain, false),
	}
	if c.caveat != "" {
		s.unmatched = " (" + c.caveat + ")"
	}
	if len(c.plain) > 0 && known(strings.Join(c.forms, gap)) {
		s.always = exactRule(c.plain[0])
	}
	return s
}

func exactRule(form string) string {
	words := strings.Split(form, gap)
	for i, word := range words {
		quoted, err := syntax.Quote(word, syntax.LangPOSIX)
		if err != nil {
			return ""
		}
		words[i] = quoted
	}
	return "Bash(" + strings.Join(words, " ") + ")"
}

// matchCommand reports whether a form matches for certain or, with doubt,
// whether some value of its unknown parts would.
func matchCommand(pattern, form string, doubt bool) bool {
	if doubt && known(form) {
		return false
	}
	if head, open := strings.CutSuffix(pattern, gap+anyWords); open && overlap(head, form, doubt) {
		return true
	}
	return overlap(pattern, form, doubt)
}

// overlap runs the pattern as an automaton over the form: at[i] says that the
// first i bytes of the pattern can account for what has been read.
func overlap(pattern, form string, doubt bool) bool {
	at, next := make([]bool, len(pattern)+1), make([]bool, len(pattern)+1)
	at[0] = true
	for j := 0; ; j++ {
		unknown := doubt && j < len(form) && !known(form[j:j+1])
		for i := range len(pattern) {
			if at[i] && (pattern[i] == anyWords[0] || unknown && (form[j] == anyWords[0] || pattern[i] != gap[0])) {
				at[i+1] = true
			}
		}
		if j == len(form) || !slices.Contains(at, true) {
			return at[len(pattern)]
		}
		if unknown {
			continue
		}
		clear(next)
		for i := range len(pattern) {
			if at[i] && pattern[i] == anyWords[0] {
				next[i] = true
			} else if at[i] && pattern[i] == form[j] {
				next[i+1] = true
			}
		}
		at, next = next, at
	}
}

func compileCommand(pattern string) (string, error) {
	if prefix, old := strings.CutSuffix(pattern, ":*"); old {
		pattern = prefix + " *"
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(pattern), "")
	if err != nil {
		return "", err
	}
	var call *syntax.CallExpr
	if len(file.Stmts) == 1 && len(file.Stmts[0].Redirs) == 0 && !file.Stmts[0].Background && !file.Stmts[0].Negated {
		call, _ = file.Stmts[0].Cmd.(*syntax.CallExpr)
	}
	if call == nil || len(call.Args) == 0 {
		return "", errors.New("commands are judged one at a time, so a rule is one program and its arguments, " +
			"with no &&, |, ; or redirection")
	}
	if len(call.Assigns) > 0 {
		return "", errors.New("a rule starts with the program, not with an assignment")
	}
	words := make([]string, len(call.Args))
	for i, arg := range call.Args {
		words[i] = flatten(arg.Parts, func(c byte) string { return string([]byte{c}) })
		if !known(words[i]) {
			return "", errors.New("variables and substitutions are not expanded; write * for any text")
		}
		words[i] = flatten(arg.Parts, func(c byte) string {
			return strings.ReplaceAll(string([]byte{c}), "*", anyWords)
		})
	}
	words[0] = installedName(words[0])
	return strings.Join(words, gap), nil
}

// installedName drops the directory of a program that is part of the system.
// Any other path is kept, since ./make need not be make.
func installedName(program string) string {
	switch dir, name := path.Split(program); dir {
	case "/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/local/bin/", "/opt/homebrew/bin/":
		return name
	}
	return program
}

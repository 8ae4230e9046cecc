package gate

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berth/berth/fault"
)

const maxRule = 4096

// Rule matches requirements of one kind. It is written as a name and a
// pattern; the name alone matches everything of its kind inside the sandbox,
// and as a deny or ask rule everything outside it too.
//
//	Bash(git push *)           * is any text; a last " *" may also be nothing
//	Read(secrets/**)           a glob, from the top of the workspace
//	Read(.env)                 with no slash, at any depth
//	Write(~/notes)             also /absolute; Edit is another name for Write
//	Net(*.example.com:443)     with no port, any port
//
// A path rule that matches a directory matches everything in it.
type Rule struct {
	text    string
	kind    Kind
	pattern string
	// compiled is the pattern in the form that its kind's matcher takes.
	compiled string
}

// Rules are a policy's rules, by effect.
type Rules struct {
	Deny, Ask, Allow []Rule
	// Always are those that a person saved by answering [Always]. Unlike
	// Allow they outrank Ask, or the question would come back.
	Always []Rule
}

// ParseRules parses the three lists of a configuration.
func ParseRules(deny, ask, allow []string) (Rules, error) {
	var rules Rules
	for _, list := range []struct {
		texts []string
		into  *[]Rule
	}{{deny, &rules.Deny}, {ask, &rules.Ask}, {allow, &rules.Allow}} {
		for _, text := range list.texts {
			rule, err := ParseRule(text)
			if err != nil {
				return Rules{}, err
			}
			*list.into = append(*list.into, rule)
		}
	}
	return rules, nil
}

// ParseRule fails with invalid for a rule that is malformed or could never
// match, since a deny rule that silently does nothing is worse than none.
func ParseRule(text string) (Rule, error) {
	rule, err := parseRule(strings.TrimSpace(text))
	if err != nil {
		return Rule{}, fault.New(fault.Invalid, "the rule %s cannot be used: %w", excerpt(text), err).
			WithHint("rules look like Bash(git push *), Read(secrets/**), Write(*.lock) or Net(api.example.com:443)")
	}
	return rule, nil
}

func parseRule(text string) (Rule, error) {
	if len(text) > maxRule {
		return Rule{}, errors.New("it is longer than 4096 bytes")
	}
	isControl := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\t' }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, isControl) {
		return Rule{}, errors.New("it has a control character")
	}
	name, pattern, bracketed := strings.Cut(text, "(")
	if bracketed {
		var closed bool
		pattern, closed = strings.CutSuffix(pattern, ")")
		if !closed {
			return Rule{}, errors.New("it does not end with )")
		}
		pattern = strings.TrimSpace(pattern)
		if pattern == "" {
			return Rule{}, errors.New("its pattern is empty")
		}
	}
	rule := Rule{text: text, pattern: pattern}
	var compile func(string) (string, error)
	switch strings.TrimSpace(name) {
	case "Bash":
		rule.kind, compile = Command, compileCommand
	case "Read":
		rule.kind, compile = Read, compilePath
	case "Write", "Edit":
		rule.kind, compile = Write, compilePath
	case "Net":
		rule.kind, compile = Network, compileHost
	case "Glob", "Grep":
		return Rule{}, errors.New("searches follow the Read rules, so write Read instead")
	default:
		return Rule{}, errors.New("it must start with Bash, Read, Write, Edit or Net")
	}
	if !bracketed {
		return rule, nil
	}
	var err error
	rule.compiled, err = compile(pattern)
	return rule, err
}

// Kind is the kind of requirement that the rule is about.
func (r Rule) Kind() Kind { return r.kind }

// Pattern is what stands between the brackets, or "" when the rule has none.
func (r Rule) Pattern() string { return r.pattern }

// String returns the rule as it was written.
func (r Rule) String() string { return r.text }

// Package gate decides whether a prepared tool call may run.
//
// A call states what it needs as a list of [Requirement]. A [Policy] judges
// each one, and the first of these that applies decides it:
//
//  1. the [Profile] denies its kind, or a deny rule matches: denied
//  2. a rule that an earlier "always" answer saved matches: allowed
//  3. an ask rule matches, or a command is too dynamic to rule out a deny or
//     ask rule: asked
//  4. an allow rule matches, or the profile allows its kind: allowed
//  5. otherwise: asked
//
// One denial denies the call. Whatever is left to ask becomes one [Question].
// A call that passes gets a [Grant].
//
// Rules keep honest mistakes from happening. They do not contain a hostile
// program, which can always put a command in a script: the sandbox does that.
package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
)

// Kind is a kind of access.
type Kind string

// The kinds, with what a requirement's target is for each.
const (
	Command Kind = "command" // a shell command line
	Read    Kind = "read"    // an absolute path with no symbolic link in it
	Write   Kind = "write"   // the same
	Network Kind = "network" // host:port
)

// Requirement is one thing that a call needs.
type Requirement struct {
	Kind   Kind
	Target string
	// Dir is the absolute directory that a command starts in: by default, the workspace's top.
	Dir string
	// Outside marks a path that the sandbox does not offer. It stands for
	// everything beneath it, and no profile allows it unasked.
	Outside bool
}

// Widens reports whether the requirement asks for more than the sandbox gives.
func (r Requirement) Widens() bool { return r.Outside || r.Kind == Network }

// Effect is what a profile, a rule or a whole policy says.
type Effect string

// The effects.
const (
	Allow Effect = "allow"
	Ask   Effect = "ask"
	Deny  Effect = "deny"
)

// Profile gives each kind the effect that holds where no rule matches; a kind
// that it denies stays denied whatever the rules say. The zero value allows
// work inside the sandbox and asks about the network.
type Profile struct {
	Command, Read, Write, Network Effect
}

func (p Profile) effect(r Requirement) Effect {
	var effect Effect
	switch r.Kind {
	case Command:
		effect = p.Command
	case Read:
		effect = p.Read
	case Write:
		effect = p.Write
	case Network:
		effect = p.Network
	default:
		return Deny
	}
	switch {
	case effect == Ask, effect == "" && r.Widens(), effect == Allow && r.Outside:
		return Ask
	case effect == "", effect == Allow:
		return Allow
	}
	return Deny
}

// Policy is everything that a decision depends on.
type Policy struct {
	Profile Profile
	Rules   Rules
	Places  Places
}

// Decision is a policy's verdict on a call.
type Decision struct {
	Effect Effect
	// Reasons say what was denied, asked or allowed, and name the rule or the
	// profile that decided.
	Reasons []string
	// Always are the narrowest rules that would settle what is asked. It is
	// empty when some part of the question cannot be put as a rule.
	Always []Rule
}

// verdict is the decision on one path, host or piece of a command.
type verdict struct {
	effect Effect
	reason string
	always string
}

// Judge decides a call. It asks nobody and changes nothing.
func (p Policy) Judge(requirements ...Requirement) Decision {
	var verdicts []verdict
	for _, r := range requirements {
		verdicts = append(verdicts, p.judge(r)...)
	}
	d := Decision{Effect: Allow}
	for _, effect := range []Effect{Ask, Deny} {
		if slices.ContainsFunc(verdicts, func(v verdict) bool { return v.effect == effect }) {
			d.Effect = effect
		}
	}
	savable, seen := d.Effect == Ask, map[verdict]bool{}
	for _, v := range verdicts {
		if v.effect != d.Effect || seen[v] {
			continue
		}
		seen[v] = true
		d.Reasons = append(d.Reasons, v.reason)
		if savable {
			rule, err := ParseRule(v.always)
			d.Always, savable = append(d.Always, rule), err == nil
		}
	}
	if !savable {
		d.Always = nil
	}
	return d
}

func (p Policy) judge(r Requirement) []verdict {
	fallback := p.Profile.effect(r)
	switch {
	case fallback == Deny:
		reason := fmt.Sprintf("%s %s: the profile denies every %[1]s", r.Kind, excerpt(r.Target))
		return []verdict{{effect: Deny, reason: reason}}
	case r.Kind == Command:
		return p.judgeCommand(r, fallback)
	case r.Kind == Network:
		return []verdict{p.judgeHost(r, fallback)}
	}
	return []verdict{p.judgePath(r, fallback)}
}

// subject is something that rules can be matched against.
type subject struct {
	name string
	// restricts and permits match a deny or ask rule, and an allow rule. They
	// differ because doubt must count against the call both times.
	restricts, permits func(Rule) bool
	// doubt, if set, matches the deny and ask rules that cannot be ruled out.
	doubt func(Rule) bool
	// unmatched says why no allow rule could apply, if that is not obvious.
	unmatched string
	always    string
}

func (p Policy) weigh(s subject, fallback Effect) verdict {
	steps := []struct {
		rules  []Rule
		match  func(Rule) bool
		effect Effect
		words  string
	}{
		{p.Rules.Deny, s.restricts, Deny, "denied by the rule"},
		{p.Rules.Deny, s.doubt, Ask, "what it runs is not known in advance, and may match the deny rule"},
		{p.Rules.Always, s.permits, Allow, "allowed by the saved rule"},
		{p.Rules.Ask, s.restricts, Ask, "needs approval by the rule"},
		{p.Rules.Ask, s.doubt, Ask, "what it runs is not known in advance, and may match the ask rule"},
		{p.Rules.Allow, s.permits, Allow, "allowed by the rule"},
	}
	for _, step := range steps {
		if step.match == nil {
			continue
		}
		if i := slices.IndexFunc(step.rules, step.match); i >= 0 {
			return verdict{step.effect, fmt.Sprintf("%s: %s %s", s.name, step.words, step.rules[i]), s.always}
		}
	}
	if fallback == Allow {
		return verdict{effect: Allow, reason: s.name + ": allowed by the profile"}
	}
	return verdict{Ask, s.name + ": no rule allows it" + s.unmatched, s.always}
}

// excerpt quotes untrusted text for a person, so that it can neither hide
// behind control characters nor fill the screen.
func excerpt(text string) string {
	const most = 300
	if head := clip.Head(text, most); head != text {
		return fmt.Sprintf("%q and %d more bytes", head, len(text)-len(head))
	}
	return fmt.Sprintf("%q", text)
}

// Request is a prepared call at the gate.
type Request struct {
	// Execution is unique to this attempt to run the call.
	Execution    string
	Tool         string
	Requirements []Requirement
	// Digest stands for whatever else an answer is about, such as the content
	// to be written. Two requests that differ only in Execution are the same
	// question.
	Digest string
}

// Question is what a person is asked: all the open points of one call.
type Question struct {
	Request
	Decision
}

// Answer is what a person says to a [Question].
type Answer string

// The answers.
const (
	Once   Answer = "once"
	Always Answer = "always" // also save the question's rules
	No     Answer = "no"
)

// Approver puts questions to a person and keeps their lasting answers.
type Approver interface {
	// Saved returns the rules that [Always] answers have left. It is called
	// only when there would otherwise be a question.
	Saved(ctx context.Context) ([]Rule, error)
	// Ask returns the answer, having saved the rules if that is [Always]. It
	// fails with approval_required when the answer will come later.
	Ask(ctx context.Context, q Question) (Answer, error)
}

// Authorize judges a call and asks about what is left open; a nil approver is
// nobody to ask. It fails with approval_required or, for every other reason
// and any error on the way, with denied.
func (p Policy) Authorize(ctx context.Context, r Request, approver Approver) (*Grant, error) {
	d := p.Judge(r.Requirements...)
	if d.Effect == Ask && approver != nil {
		saved, err := approver.Saved(ctx)
		if err != nil {
			return nil, undecided(err)
		}
		p.Rules.Always = slices.Concat(p.Rules.Always, saved)
		d = p.Judge(r.Requirements...)
	}
	reasons := strings.Join(d.Reasons, "; ")
	switch {
	case d.Effect == Allow:
		return mint(r), nil
	case d.Effect == Deny:
		return nil, fault.New(fault.Denied, "%s; nothing was run", reasons).
			WithHint("only the operator can change this; do not try to get the same effect another way")
	case approver == nil:
		return nil, fault.New(fault.ApprovalRequired, "%s; there is nobody to ask, so nothing was run", reasons)
	}
	answer, err := approver.Ask(ctx, Question{r, d})
	switch {
	case fault.Is(err, fault.ApprovalRequired):
		return nil, err
	case err != nil:
		return nil, undecided(err)
	case answer != Once && answer != Always:
		return nil, fault.New(fault.Denied, "the user said no (%s); nothing was run", reasons).
			WithHint("ask the user what to do instead")
	}
	return mint(r), nil
}

// undecided keeps the cause for errors.Is but out of the message, which a
// model will read.
func undecided(cause error) error {
	err := fault.New(fault.Denied, "%w", cause).WithHint("repeat the call")
	err.Message = "the permission check failed, so nothing was run"
	return err
}

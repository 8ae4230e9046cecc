package gate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
)

func policy(t testing.TB, deny, ask, allow []string) gate.Policy {
	t.Helper()
	rules, err := gate.ParseRules(deny, ask, allow)
	if err != nil {
		t.Fatal(err)
	}
	return gate.Policy{Rules: rules, Places: gate.Places{
		Root: "/state/w[1]/app", Home: "/home/me", Checkouts: map[string]string{"/state/w[1]/app": "/home/me/app"},
	}}
}

func run(line string) gate.Requirement {
	return gate.Requirement{Kind: gate.Command, Target: line, Dir: "/state/w[1]/app"}
}

func file(kind gate.Kind, rel string) gate.Requirement {
	return gate.Requirement{Kind: kind, Target: "/state/w[1]/app/" + rel}
}

func expect(t *testing.T, p gate.Policy, want gate.Effect, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if d := p.Judge(run(line)); d.Effect != want {
			t.Errorf("%s: got %s %q, want %s", line, d.Effect, d.Reasons, want)
		}
	}
}

func TestWorkInsideTheSandboxNeedsNoQuestion(t *testing.T) {
	var p gate.Policy
	if d := p.Judge(run("$X | sh"), file(gate.Read, "a"), file(gate.Write, "b")); d.Effect != gate.Allow {
		t.Errorf("got %+v", d)
	}
	p.Profile = gate.Profile{Read: gate.Allow, Write: gate.Allow}
	for _, r := range []gate.Requirement{
		{Kind: gate.Network, Target: "example.com:443"}, {Kind: gate.Write, Target: "/srv", Outside: true},
	} {
		if d := p.Judge(r); d.Effect != gate.Ask {
			t.Errorf("%v: got %+v", r, d)
		}
	}
}

func TestADenyAnywhereInACommandLineWins(t *testing.T) {
	p := policy(t, []string{"Bash(git clean *)"}, nil, []string{"Bash"})
	expect(t, p, gate.Deny,
		"git clean", "make && git status; git clean -fd", "true | git clean -n", "echo $(git clean -f)",
		"echo `git clean -f`",
		"(cd x && git clean -f) &", "if true; then git clean -f; fi", "for d in a b; do git clean -f $d; done",
		"f() { git clean -f; }", "cat <(git clean -f)", "cat <<E\n$(git clean -f)\nE", "X=$(git clean -f)",
		"time git clean",
		`g"it" 'clean'`, `\git cl\ean`, "git clean -f\nif", "git \\\n clean", `trap 'git clean -f' EXIT`)
	expect(t, p, gate.Allow, "echo git clean", "git cleanup", "git commit -m 'git clean'", "git log --grep clean",
		"git add $F *.go", "[ -f x ]")
}

func TestOptionsPathsAndWrappersDoNotHideACommand(t *testing.T) {
	p := policy(t, nil, []string{"Bash(git push:*)", "Bash(kubectl delete *)"}, nil)
	expect(t, p, gate.Ask,
		"git -C dir push", "git -c a=b --no-pager --git-dir=x push origin", "/usr/bin/git push", "../bin/git push",
		"env -u X A=b git push", "timeout -s KILL 5 nice -n 3 git push", "sudo -u me git push", "command git push",
		"bash -lc 'cd x && git push'", "bash -euo pipefail -c 'git push'", `sh -c "sh -c 'git push'"`, "eval git push",
		"echo a | xargs -n 1 git push", `find . -exec git push {} \;`, "kubectl -n prod delete pod x")
	expect(t, p, gate.Allow, "git -C push status", "git --no-pager log push", "bash build.sh", "bash --version",
		`find . -exec wc {} +`)
}

func TestACommandThatCannotBeDeterminedIsAskedAbout(t *testing.T) {
	p := policy(t, []string{"Bash(git push *)"}, nil, nil)
	lines := []string{
		"$GIT push", `git "$verb"`, "git pu*", "git pus[h]", "git {push,origin}", `eval "$x"`,
		"echo git push | sh", `sh -c "$x"`,
		"git -c alias.p=push p", "echo push | xargs git", "env -S 'git push'", `git $'\x70ush'`, "if", `"$@"`,
		strings.Repeat("(", 100_000), strings.Repeat("env ", 50) + "git push",
	}
	expect(t, p, gate.Ask, lines...)
	for _, line := range lines {
		if d := p.Judge(run(line)); d.Always != nil {
			t.Errorf("%.40s: offers %v", line, d.Always)
		}
	}
}

func TestAnAllowRuleMatchesTheRealProgram(t *testing.T) {
	p := policy(t, nil, nil, []string{"Bash(make *)", "Bash(git status)"})
	p.Profile.Command = gate.Ask
	expect(t, p, gate.Allow, "make", "CI=1 make test", "make -j$N \"$T\"", "V=1; make", "timeout 5 /usr/bin/make",
		"git -C sub status && make")
	expect(t, p, gate.Ask, "PATH=. make", "env LD_PRELOAD=x make", "export PATH=.; make", "PATH=.; make",
		"./make", "./env make",
		"sudo make", "make && rm x", "make $(rm x)", "git -c core.fsmonitor=x status", "git status $X", "maker")
	if d := p.Judge(run("PATH=. make")); !strings.Contains(d.Reasons[0], "sets PATH") {
		t.Errorf("reasons: %q", d.Reasons)
	}
	if d := p.Judge(run("CI=1 make")); !strings.Contains(d.Reasons[0], "Bash(make *)") {
		t.Errorf("reasons: %q", d.Reasons)
	}
}

func TestEverySpellingOfAPathRuleMatches(t *testing.T) {
	for _, pattern := range []string{
		"secrets/**", "./secrets", "secrets/", "secrets", "/secrets/*", "*.pem", "**/k.pem", " secrets//k.pem ",
		"~/app/secrets/**", "/home/me/app/secrets", "//home/*/app/secrets/**", `/state/w\[1\]/app/secrets`,
	} {
		p := policy(t, []string{"Read(" + pattern + ")", "Edit(" + pattern + ")"}, nil, nil)
		for _, kind := range []gate.Kind{gate.Read, gate.Write} {
			if d := p.Judge(file(kind, "secrets/k.pem")); d.Effect != gate.Deny {
				t.Errorf("%s %s: got %+v", kind, pattern, d)
			}
			if d := p.Judge(file(kind, "secrets.md")); d.Effect != gate.Allow {
				t.Errorf("%s %s matches too much: %+v", kind, pattern, d)
			}
		}
		expect(t, p, gate.Deny, "cat < secrets/k.pem", "echo x >> ./secrets/k.pem")
	}
}

func TestRulesThatCannotMatchAreRefused(t *testing.T) {
	for _, text := range []string{
		"", "bash(ls)", "Bash(", "Bash()", "Bash(a && b)", "Bash(a > b)", "Bash(X=1 make)", "Bash(echo $X)",
		"Bash('a)", "Grep(x)",
		"Read([)", "Read(../x)", "Read($HOME/x)", "Read(~bob/x)", "Read(!x)", "Net(https://example.com)", "Net(a:0)",
		"Net(a*b)", "Net(a b)",
		"Read(a\x00)", "Read(" + strings.Repeat("a", 5000) + ")",
	} {
		if _, err := gate.ParseRule(text); !fault.Is(err, fault.Invalid) {
			t.Errorf("%.30q: got %v", text, err)
		}
	}
}

func TestAGrantNeverOverridesADeny(t *testing.T) {
	p := policy(t, []string{"Read(~/.ssh/**)", "Net(*.example.org)"}, nil, []string{"Net", "Read(~)", "Write(~)"})
	for _, r := range []gate.Requirement{
		{Kind: gate.Read, Target: "/home/me", Outside: true}, {Kind: gate.Write, Target: "/home", Outside: true},
		{
			Kind: gate.Read, Target: "/home/me/.ssh/id", Outside: true,
		}, {Kind: gate.Network, Target: "A.Example.org.:0443"},
		{Kind: gate.Network, Target: "*.org:443"}, {Kind: gate.Read, Target: "/home/me/x/../.ssh"}, {Kind: "other"},
	} {
		if _, err := p.Authorize(t.Context(), gate.Request{Requirements: []gate.Requirement{r}},
			&person{answer: gate.Always}); !fault.Is(err, fault.Denied) {
			t.Errorf("%+v: got %v", r, err)
		}
	}
	if d := p.Judge(gate.Requirement{Kind: gate.Read, Target: "/home/me/data", Outside: true}); d.Effect != gate.Allow {
		t.Errorf("got %+v", d)
	}
}

type person struct {
	answer gate.Answer
	err    error
	asked  []gate.Question
	saved  []gate.Rule
}

func (p *person) Saved(context.Context) ([]gate.Rule, error) { return p.saved, nil }

func (p *person) Ask(_ context.Context, q gate.Question) (gate.Answer, error) {
	p.asked = append(p.asked, q)
	if p.answer == gate.Always {
		p.saved = append(p.saved, q.Always...)
	}
	return p.answer, p.err
}

func TestOpenPointsBecomeOneQuestionAndAlwaysSettlesExactlyThem(t *testing.T) {
	p := policy(t, nil, []string{"Bash(git push *)"}, nil)
	request := gate.Request{
		Requirements: []gate.Requirement{
			run("make && git push origin '*'"), {Kind: gate.Network, Target: "example.com:443"},
		},
	}
	user := &person{answer: gate.Always}
	for range 2 {
		if _, err := p.Authorize(t.Context(), request, user); err != nil {
			t.Fatal(err)
		}
	}
	if got := fmt.Sprint(user.saved); len(user.asked) != 1 ||
		got != "[Bash(git push origin '*') Net(example.com:443)]" {
		t.Errorf("asked %d times, saved %s", len(user.asked), got)
	}
	p.Rules.Always = user.saved
	expect(t, p, gate.Ask, "git push origin main")
}

func TestAnythingButYesDenies(t *testing.T) {
	request := gate.Request{Requirements: []gate.Requirement{{Kind: gate.Network, Target: "example.com:443"}}}
	for _, user := range []*person{
		{answer: gate.No}, {answer: "maybe"}, {answer: gate.Once, err: errors.New("password hunter2")},
	} {
		if _, err := (gate.Policy{}).Authorize(t.Context(), request, user); !fault.Is(err, fault.Denied) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", user, err)
		}
	}
	if _, err := (gate.Policy{}).Authorize(t.Context(), request, nil); !fault.Is(err, fault.ApprovalRequired) {
		t.Errorf("nobody to ask: got %v", err)
	}
	if d := (gate.Policy{Profile: gate.Profile{Command: "alow"}}).Judge(run("ls")); d.Effect != gate.Deny {
		t.Errorf("misspelt profile: got %+v", d)
	}
}

func TestAGrantIsBoundSingleUseExpiringAndUnprintable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mint := func() *gate.Grant {
			g, err := gate.Policy{}.Authorize(t.Context(),
				gate.Request{Execution: "e1", Requirements: []gate.Requirement{run("ls")}}, nil)
			if err != nil {
				t.Fatal(err)
			}
			return g
		}
		g, elsewhere := mint(), run("ls")
		elsewhere.Dir = "/"
		if g.Redeem("e2", run("ls")) == nil || g.Redeem("e1", run("rm")) == nil || g.Redeem("e1", elsewhere) == nil {
			t.Error("redeemed for something else")
		}
		if g.Redeem("e1", run("ls")) != nil || g.Redeem("e1", run("ls")) == nil {
			t.Error("not redeemable exactly once")
		}
		encoded, _ := json.Marshal(map[string]*gate.Grant{"g": g})
		if shown := fmt.Sprintf("%v %#v %s", g, g, encoded); strings.Contains(shown, "e1") {
			t.Errorf("printed %s", shown)
		}
		g = mint()
		time.Sleep(time.Hour)
		if g.Redeem("e1", run("ls")) == nil {
			t.Error("redeemed after an hour")
		}
	})
}

func FuzzParseRule(f *testing.F) {
	for _, seed := range []string{
		"Bash(git push *)", "Bash(a:*)", "Read(~/{a,b/c}/**)", "Edit(/x)", "Net([::1]:80)",
		"Net(*.example.com)", "Read",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := gate.ParseRule(text)
		if err != nil {
			return
		}
		if again, err := gate.ParseRule(rule.String()); err != nil || again != rule {
			t.Fatalf("%q does not survive being saved: %v", text, err)
		}
		p := policy(t, []string{text}, nil, nil)
		p.Judge(run("a $b"), file(gate.Read, "a"), gate.Requirement{Kind: gate.Write, Target: "/a", Outside: true},
			gate.Requirement{Kind: gate.Network, Target: "a:1"})
	})
}

func FuzzAlwaysRulesSettleTheirQuestion(f *testing.F) {
	for _, seed := range []string{
		"make a:*", "a 'b c' | env X=1 d > f", `sh -c 'x "*"'`, "find . -exec a {} +", "'if' x=y", "a ''",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		p := policy(t, []string{"Bash(git clean *)"}, nil, nil)
		p.Profile = gate.Profile{Command: gate.Ask, Write: gate.Ask}
		p.Rules.Always = p.Judge(run(line)).Always
		if p.Rules.Always != nil {
			expect(t, p, gate.Allow, line)
		}
		expect(t, p, gate.Deny, "git clean -f\n"+strings.Map(func(r rune) rune { return max(r, ' ') }, line))
	})
}

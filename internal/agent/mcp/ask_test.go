package mcp_test

import (
	"context"
	"regexp"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/dev/berthtest"
)

const askConfig = "[rules]\nask = ['Bash(echo *)']"

// user answers each form with the next of its replies.
type user struct {
	replies []*sdk.ElicitResult
	shown   []string
}

func (u *user) options() sdk.ClientOptions {
	return sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			u.shown = append(u.shown, r.Params.Message)
			return u.replies[min(len(u.shown), len(u.replies))-1], nil
		},
	}
}

func accept(answer string) *sdk.ElicitResult {
	return &sdk.ElicitResult{Action: "accept", Content: args{"answer": answer}}
}

// approveAndRetry is the way for a client that cannot be asked.
func (s *site) approveAndRetry(p peer, call args) {
	s.Helper()
	refusal := textOf(p.fails("Bash", call, "approval_required"))
	s.berth("approve", regexp.MustCompile(`berth approve (\w+)`).FindStringSubmatch(refusal)[1])
	p.ok("Bash", call)
}

func TestAQuestionGoesToTheClientsUser(t *testing.T) {
	overBoth(t, askConfig, files{"a": ""}, func(s *site) {
		for _, version := range []string{older, newest} {
			u := &user{
				replies: []*sdk.ElicitResult{
					accept("once"), accept("no"), {Action: "decline"}, {Action: "cancel"}, accept("always"),
				},
			}
			p, call := s.connect(setup{workspace: "fix", version: version, options: u.options()}),
				args{"command": "echo " + version}
			if s.url != "" && version == older {
				// Stateless HTTP has no way to send the client a request.
				s.approveAndRetry(p, call)
				continue
			}
			p.ok("Bash", call, version)
			p.fails("Bash", call, "the user said no")
			p.fails("Bash", call, "the user said no")
			p.fails("Bash", call, "approval_required")
			p.ok("Bash", call)
			p.ok("Bash", call)
			if len(u.shown) != len(u.replies) {
				s.Fatalf("%s: the user was shown %q", version, u.shown)
			}
			has(s, u.shown[0], "workspace fix", "Bash(echo *)", "Bash(echo "+version+")")
		}
		s.approveAndRetry(s.connect(setup{workspace: "fix"}), args{"command": "echo with nobody to ask"})
	})
}

func TestAnAnswerCountsOnlyForTheCallThatRaisedItsQuestion(t *testing.T) {
	t.Parallel()
	s := newSite(t, askConfig, files{"a": ""})
	options := (&user{}).options()
	options.MultiRoundTrip = &sdk.MultiRoundTripOptions{Disabled: true}
	p := s.connect(setup{workspace: "fix", options: options})
	send := func(command, state string) (*sdk.CallToolResult, error) {
		return p.CallTool(t.Context(), &sdk.CallToolParams{
			Name: "Bash", Arguments: args{"command": command}, RequestState: state,
			InputResponses: sdk.InputResponseMap{"approval": accept("once")},
		})
	}
	question, err := send("echo shown", "")
	berthtest.Must(t, err)
	if !question.NeedsInput() {
		t.Fatalf("a call ran that nobody was asked about: %s", textOf(question))
	}
	if other, err := send("echo other", question.RequestState); err == nil {
		t.Fatalf("another call's answer gave %+v", other)
	}
	answered, err := send("echo shown", question.RequestState)
	berthtest.Must(t, err)
	if textOf(answered) != "shown\n" {
		t.Errorf("the answered call gave %q", textOf(answered))
	}
}

func TestAnAgentsTokenCannotAnswerItsOwnQuestions(t *testing.T) {
	t.Parallel()
	s := newSite(t, askConfig, files{"a": ""}).serve()
	s.token = s.berth("token", "create", "bot")
	u := &user{replies: []*sdk.ElicitResult{accept("once")}}
	s.connect(setup{workspace: "fix", options: u.options()}).fails("Bash", args{"command": "echo hi"},
		"approval_required")
	if len(u.shown) > 0 {
		t.Errorf("it was shown %q", u.shown)
	}
}

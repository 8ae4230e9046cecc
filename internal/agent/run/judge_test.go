package run

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/process/screen"
	"github.com/berth/berth/internal/protocol/wire"
)

// A scene plays to a judge, on a clock of its own.
type scene struct {
	judge
	t       *testing.T
	now     time.Time
	reading wire.Reading
}

func newScene(t *testing.T, reads bool) *scene {
	s := &scene{t: t, now: time.Unix(1000, 0), reading: wire.Reading{Reads: reads}}
	s.become(s.now, api.AgentWorking, "", bySilence)
	return s
}

func (s *scene) pass(seconds int, printing bool) {
	for end := s.now.Add(time.Duration(seconds) * time.Second); s.now.Before(end); {
		s.now = s.now.Add(sample)
		seen := sight{changed: printing, question: "Name?"}
		if s.needsReading(s.now, printing) {
			seen.reading = s.reading
		}
		s.look(s.now, seen)
	}
}

func (s *scene) hook(event string) { s.hear(s.now, profile.ReadState(strings.NewReader(event), "/w")) }

func (s *scene) is(state api.AgentState, message string) {
	s.t.Helper()
	if s.state != state || state != api.AgentWorking && s.message != message {
		s.t.Fatalf("it is %s with %q, want %s with %q", s.state, s.message, state, message)
	}
}

const (
	prompted = `{"hook_event_name": "UserPromptSubmit"}`
	asks     = `{"hook_event_name": "PermissionRequest", "tool_name": "Edit", "tool_input": {"file_path": "/w/a.go"}}`
	mayEdit  = "Allow Edit a.go?"
)

func TestSilenceIsWaitingOnlyWhileAProgramReads(t *testing.T) {
	s := newScene(t, false)
	s.pass(600, false)
	s.is(api.AgentWorking, "")
	s.reading.Reads = true
	s.pass(1, false)
	s.is(api.AgentWaiting, "Name?")

	s.touch(s.now, screen.Character)
	s.pass(1, true)
	s.is(api.AgentWaiting, "Name?")
	s.pass(3, true)
	s.is(api.AgentWorking, "")

	s.reading.Busy = true
	s.pass(10, false)
	s.is(api.AgentWorking, "")
	s.pass(10, false)
	s.is(api.AgentWaiting, "Name?")
}

func TestABellCountsUnlessItAnswersAKeyOrWorkGoesOn(t *testing.T) {
	s := newScene(t, false)
	s.touch(s.now, screen.Move)
	s.alert(s.now, "tab")
	s.is(api.AgentWorking, "")
	s.pass(2, true)
	s.alert(s.now, "Look")
	s.pass(1, true)
	s.pass(60, false)
	s.is(api.AgentWaiting, "Look")
	s.pass(1, true)
	s.is(api.AgentWorking, "")
}

func TestAQuestionStandsUntilItIsAnswered(t *testing.T) {
	s := newScene(t, true)
	s.hook(prompted)
	s.pass(20, false)
	s.is(api.AgentWorking, "")
	s.hook(asks)
	s.hook(`{"hook_event_name": "Notification", "notification_type": "permission_prompt", "message": "Vague"}`)
	s.hook(`{"hook_event_name": "PostToolUse", "agent_id": "another"}`)
	s.touch(s.now, screen.Move)
	s.pass(10, true)
	s.is(api.AgentWaiting, mayEdit)

	s.touch(s.now, screen.Character) // which the menu ignores
	s.pass(3, false)
	s.is(api.AgentWaiting, mayEdit)
	s.touch(s.now, screen.Enter)
	s.pass(60, true)
	s.is(api.AgentWorking, "")

	s.hook(`{"hook_event_name": "Stop", "last_assistant_message": "Fixed."}`)
	s.hook(`{"hook_event_name": "Notification", "notification_type": "idle_prompt", "message": "Vague"}`)
	s.alert(s.now, "bell")
	s.touch(s.now, screen.Character)
	s.pass(10, true)
	s.is(api.AgentDone, "Fixed.")
}

func TestAnInterruptedTurnIsDoneThoughNoHookSaysSo(t *testing.T) {
	for _, last := range []string{prompted, asks} {
		s := newScene(t, true)
		s.hook(last)
		s.touch(s.now, screen.Cancel)
		s.pass(1, true)
		s.pass(3, false)
		s.is(api.AgentDone, "")
	}
}

func TestAnAgentsWordsStayTextInANotification(t *testing.T) {
	agent := api.Agent{
		State: api.AgentWaiting, Program: "--x", Message: plainLine("<a href='u'>\x1b[2J\u202e\n\"\\n\xff"),
	}
	got := notification(config.Notify{}, "linux", "fix", agent)
	want := []string{"notify-send", "berth: fix is waiting", `x: &lt;a href='u'&gt; [2J "\\n`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	got = notification(config.Notify{}, "darwin", "fix", agent)
	if slices.IndexFunc(got, func(arg string) bool { return strings.Contains(arg, "href") }) != len(got)-1 {
		t.Errorf("the message is in the script: %q", got)
	}
	if got := notification(config.Notify{Command: &[]string{}}, "linux", "fix", agent); got != nil {
		t.Errorf("an empty command gives %q", got)
	}
}

func TestSeveralLinesAreOnePasteThatTextCannotEnd(t *testing.T) {
	if keys, _ := keysOf("a\r\nb\n", true, false); keys != pasteStart+"a\rb"+pasteEnd {
		t.Errorf("got %q", keys)
	}
	if keys, err := keysOf("a"+pasteEnd+"\nb", true, false); err == nil {
		t.Errorf("got %q", keys)
	}
}

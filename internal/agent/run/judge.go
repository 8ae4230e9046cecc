package run

import (
	"cmp"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/process/screen"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	// sample is the time between looks at a screen that is in use. No spinner's period divides it.
	sample = 530 * time.Millisecond
	// silence is how long a screen must stand still before its program may be waiting. An
	// agent whose hooks would say so gets startSilence before its first turn, and
	// turnSilence in one.
	silence      = 2 * time.Second
	startSilence = 5 * time.Second
	turnSilence  = 30 * time.Second
	// busySilence is how long a silent program that uses the processor counts as working.
	busySilence = 15 * time.Second
	// echo is how long after a key or a resize what is printed may be only the response to that.
	echo = time.Second
	// longestLook is the most time between looks at a silent program that works.
	longestLook = 5 * time.Second
)

// basis is how a state is known.
type basis int

const (
	bySilence basis = iota
	byAlert
	byHook
)

// A judge works out an agent's state. Its hooks are believed first, but none says
// that a question was answered or a turn interrupted, so the terminal counts for
// every agent. It keeps no clock and takes no lock.
type judge struct {
	state   api.AgentState
	message string
	since   time.Time
	basis   basis

	// known says that its profile has hooks, and hooked that one has run.
	known, hooked bool
	// turn is the last event that gave a state, or the zero value.
	turn profile.StateEvent
	// key is the last one since that event that was more than a move.
	key screen.Key
	// changed is when the screen last did, and touched when it last got a key or a size.
	changed, touched time.Time
}

func (j *judge) become(now time.Time, state api.AgentState, message string, b basis) {
	if state != j.state {
		j.since = now
	}
	if state == api.AgentWorking {
		j.changed = now
	}
	if state == api.AgentDone && j.state != api.AgentDone {
		j.message = "" // a turn with no reply is not to show an earlier one, or its question
	}
	j.state, j.message, j.basis = state, cmp.Or(message, j.message), b
}

func (j *judge) hear(now time.Time, e profile.StateEvent) {
	j.hooked = true
	asking := j.state == api.AgentWaiting && j.basis == byHook
	switch {
	case e.State == "":
	case asking && e.Reminder:
	case asking && e.OfTool && e.Subagent != j.turn.Subagent:
	default:
		j.turn, j.key = e, screen.Report
		j.become(now, e.State, e.Message, byHook)
	}
}

// question is how the last one that a hook told of stands.
type question int

const (
	notAsking question = iota
	untouched
	// touched means that a key has been pressed, and no hook has shown that it was an answer.
	touched
)

func (j *judge) question() question {
	switch {
	case j.turn.State != api.AgentWaiting || j.state == api.AgentDone:
		return notAsking
	case j.basis == byHook:
		return untouched
	}
	return touched
}

func (j *judge) touch(now time.Time, key screen.Key) {
	j.touched = now
	if key < screen.Character {
		return
	}
	j.key = key
	// One character chooses from a menu, but is only the start of a prompt.
	if key == screen.Enter || j.state == api.AgentWaiting && j.basis == byHook {
		j.become(now, api.AgentWorking, "", bySilence)
	}
}

func (j *judge) alert(now time.Time, message string) {
	mistyped := now.Sub(j.touched) < echo && j.key != screen.Enter
	if !j.hooked && !mistyped {
		j.become(now, api.AgentWaiting, message, byAlert)
	}
}

// A sight is one look at the terminal.
type sight struct {
	changed  bool
	question string
	// reading is asked for only when [judge.needsReading] says so.
	reading wire.Reading
}

func (j *judge) patience() time.Duration {
	switch {
	case j.turn.State == api.AgentWorking && j.key != screen.Cancel:
		return turnSilence
	case j.known && j.turn.State == "":
		return startSilence
	}
	return silence
}

func (j *judge) needsReading(now time.Time, changed bool) bool {
	if j.state == api.AgentWorking {
		return !changed && now.Sub(j.changed) >= j.patience()
	}
	return changed && !j.hooked
}

// look returns how long to wait for the next one, or zero if only output calls for one.
func (j *judge) look(now time.Time, s sight) time.Duration {
	if s.changed {
		if j.state != api.AgentWorking && j.resumed(now, s) {
			j.become(now, api.AgentWorking, "", bySilence)
		}
		j.changed = now
	}
	still := now.Sub(j.changed)
	switch {
	case j.state != api.AgentWorking:
		return 0
	case still < j.patience():
		return sample
	case !s.reading.Reads || s.reading.Busy && still < busySilence:
		return min(max(sample, still/4), longestLook)
	case !j.hooked:
		j.become(now, api.AgentWaiting, s.question, bySilence)
	case j.turn.State == api.AgentWaiting && j.key != screen.Cancel: // the key was no answer
		j.become(now, api.AgentWaiting, "", bySilence)
	default:
		j.become(now, api.AgentDone, "", bySilence)
	}
	return 0
}

// resumed reports whether a change on the screen of an idle program is work.
func (j *judge) resumed(now time.Time, s sight) bool {
	provoked := now.Sub(j.touched) < echo+sample
	switch {
	case j.basis == byHook:
		return false
	case j.hooked:
		return !provoked && j.turn.State != "" && j.turn.State != api.AgentDone && j.key != screen.Cancel
	case j.basis == byAlert: // a prompt may follow its bell
		return !s.reading.Reads && (provoked || now.Sub(j.since) > silence)
	}
	return !provoked || !s.reading.Reads
}

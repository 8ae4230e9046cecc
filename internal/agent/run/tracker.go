package run

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/screen"
	"github.com/berth/berth/internal/process/terminal"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
)

const (
	maxMessage = 500
	// An agent chooses how often its state changes, so after a burst the record is
	// written, and the user notified, only so often.
	recordEvery, recordBurst = 500 * time.Millisecond, 20
	notifyEvery, notifyBurst = 10 * time.Second, 10
)

// A tracker keeps an agent's state in its workspace's record, and tells the user
// when the agent needs them.
type tracker struct {
	ws *live.Workspace
	// terminal is nil unless the agent has one of its own.
	terminal *terminal.Terminal
	// started is closed once process and secrets are set.
	started chan struct{}
	process *process.Process
	secrets []string
	// news says that the judge may have some, and printed that there is output to look at.
	news, printed chan struct{}
	// changed says that another state has been recorded.
	changed                chan struct{}
	records, notifications *rate.Limiter

	mu    sync.Mutex
	judge judge
	// questions counts those that hooks have told of.
	questions int
	// guessed says that a state which no hook gave has been notified, and nobody has come since.
	guessed bool

	// publishing guards recorded and notified.
	publishing sync.Mutex
	recorded   api.Agent
	// notified is the last state before the exit if the user was told of it, and otherwise empty.
	notified api.AgentState
}

func newTracker(ws *live.Workspace, agent Agent, program string) *tracker {
	t := &tracker{
		ws: ws, started: make(chan struct{}),
		news: make(chan struct{}, 1), printed: make(chan struct{}, 1), changed: make(chan struct{}, 1),
		records:       rate.NewLimiter(rate.Every(recordEvery), recordBurst),
		notifications: rate.NewLimiter(rate.Every(notifyEvery), notifyBurst),
		recorded:      api.Agent{Program: plainLine(profile.Of(program)), Detachable: agent.Hosted != nil},
	}
	_, t.judge.known = profile.Builtin(agent.Profile.Name)
	t.judge.become(time.Now(), api.AgentWorking, "", bySilence)
	if agent.Hosted != nil {
		t.terminal = agent.Hosted.terminal
		t.terminal.Observe(t)
	}
	return t
}

// follow records the agent as working, and keeps track of it until finish is told its end.
func (t *tracker) follow(ctx context.Context, p *process.Process, secrets []string) (finish func(api.Process)) {
	t.process, t.secrets, t.recorded.Handle = p, secrets, p.Handle()
	close(t.started)
	t.publish(ctx)
	watching, cancel := context.WithCancel(ctx)
	var watch sync.WaitGroup
	if t.terminal != nil {
		watch.Go(func() { t.watch(watching) })
	}
	return func(end api.Process) {
		cancel()
		watch.Wait()
		t.publishing.Lock()
		defer t.publishing.Unlock()
		agent := t.recorded
		agent.State, agent.Since, agent.ExitCode = api.AgentExited, time.Now(), end.ExitCode
		if t.terminal != nil {
			t.keepScreen(context.WithoutCancel(ctx))
		}
		if t.terminal != nil && t.recorded.State != api.AgentDone {
			agent.Message = t.clean(t.terminal.LastLine())
		}
		t.record(context.WithoutCancel(ctx), agent)
	}
}

func (t *tracker) with(f func(j *judge, now time.Time)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f(&t.judge, time.Now())
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Printed implements [terminal.Observer].
func (t *tracker) Printed(effects screen.Effects) {
	poke(t.printed)
	if effects.Alerted {
		message := effects.Alert
		if message == "" {
			message = t.terminal.Question()
		}
		t.with(func(j *judge, now time.Time) { j.alert(now, message) })
		poke(t.news)
	}
}

// Touched implements [terminal.Observer].
func (t *tracker) Touched(key screen.Key) {
	t.with(func(j *judge, now time.Time) {
		before := j.state
		j.touch(now, key)
		t.guessed = false
		if j.state != before {
			poke(t.news)
		}
	})
}

// hook takes one of the agent's events, and returns once the state is recorded.
func (t *tracker) hook(ctx context.Context, in io.Reader, _ io.Writer) {
	event := profile.ReadState(io.LimitReader(in, maxHookEvent), t.ws.Record().RootInside())
	_, _ = io.Copy(io.Discard, in)
	select {
	case <-t.started:
	case <-ctx.Done():
		return
	}
	// With nobody to ask, as under claude -p, the agent answers itself.
	if event.State == api.AgentWaiting && !t.process.Reading(ctx).Reads {
		event.State = ""
	}
	t.with(func(j *judge, now time.Time) {
		j.hear(now, event)
		if event.State == api.AgentWaiting && !event.Reminder {
			t.questions++
		}
	})
	t.publish(ctx)
	poke(t.news)
}

// asked counts the questions that hooks have told of, and says how the last one stands.
func (t *tracker) asked() (questions int, last question) {
	t.with(func(j *judge, _ time.Time) { questions, last = t.questions, j.question() })
	return questions, last
}

func (t *tracker) since() (since time.Time) {
	t.with(func(j *judge, _ time.Time) { since = j.since })
	return since
}

// idle reports whether the agent waits for someone.
func (t *tracker) idle() (idle bool) {
	t.with(func(j *judge, _ time.Time) { idle = j.state != api.AgentWorking })
	return idle
}

// watch looks at the terminal. For an agent that is idle and prints nothing, it sleeps.
func (t *tracker) watch(ctx context.Context) {
	timer := time.NewTimer(sample)
	defer timer.Stop()
	digest := t.terminal.Digest()
	// Unless a look is due soon, printed is listened to.
	var printed <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.news:
			t.publish(ctx)
		case <-printed:
		case <-timer.C:
			before := digest
			digest = t.terminal.Digest()
			next := t.look(ctx, digest != before)
			t.publish(ctx)
			if next > 0 {
				timer.Reset(next)
			}
			if printed = nil; next != sample {
				printed = t.printed
			}
			continue
		}
		if printed != nil {
			printed = nil
			timer.Reset(sample)
		}
	}
}

func (t *tracker) look(ctx context.Context, changed bool) (next time.Duration) {
	s, ask := sight{changed: changed, question: t.terminal.Question()}, false
	t.with(func(j *judge, now time.Time) { ask = j.needsReading(now, changed) })
	if ask {
		s.reading = t.process.Reading(ctx)
	}
	t.with(func(j *judge, now time.Time) { next = j.look(now, s) })
	return next
}

// publish records the judge's state, if that has changed.
func (t *tracker) publish(ctx context.Context) {
	t.publishing.Lock()
	defer t.publishing.Unlock()
	agent, _ := t.present()
	if agent == t.recorded || t.recorded.State == api.AgentExited || t.records.Wait(ctx) != nil {
		return
	}
	agent, b := t.present()
	// It may have worked meanwhile for too short a time to be recorded.
	changed := !agent.Since.Equal(t.recorded.Since)
	t.record(context.WithoutCancel(ctx), agent)
	if !changed {
		return
	}
	t.notified = ""
	if agent.State != api.AgentWorking && t.shouldNotify(b) {
		t.notified = agent.State
		go notify(context.WithoutCancel(ctx), t.ws.Config().Notify, t.ws.Record().Name, agent)
	}
}

// announceEnd notifies of an exit, unless the user asked for it or has just been told that
// the agent is done. A setback is always news.
func (t *tracker) announceEnd(ctx context.Context, end api.Process, setback string) {
	t.publishing.Lock()
	defer t.publishing.Unlock()
	agent := t.recorded
	asked := slices.Contains(
		[]api.EndReason{api.EndInterrupted, api.EndTerminated, api.EndKilled, api.EndShutdown}, end.Reason)
	switch {
	case setback != "":
		agent.Message = t.clean(setback)
	case asked, t.notified == api.AgentDone && !hasFailed(agent):
		return
	}
	go notify(context.WithoutCancel(ctx), t.ws.Config().Notify, t.ws.Record().Name, agent)
}

func (t *tracker) present() (agent api.Agent, b basis) {
	agent = t.recorded
	t.with(func(j *judge, _ time.Time) {
		agent.State, agent.Since, agent.Message, b = j.state, j.since, j.message, j.basis
	})
	agent.Message = t.clean(agent.Message)
	return agent, b
}

// shouldNotify lets silence speak once until someone comes, or a program that prints
// a line now and then would do so all day.
func (t *tracker) shouldNotify(b basis) (should bool) {
	if t.terminal == nil || t.terminal.Attached() {
		return false
	}
	t.with(func(*judge, time.Time) { should, t.guessed = b != bySilence || !t.guessed, b == bySilence })
	return should && t.notifications.Allow()
}

func (t *tracker) record(ctx context.Context, agent api.Agent) {
	var events []api.Event
	if !agent.Since.Equal(t.recorded.Since) {
		events = append(events, record.AgentEvent(agent))
		poke(t.changed)
	}
	t.recorded = agent
	err := t.ws.Lease.Update(ctx, func(w *record.Workspace) { w.Agents = w.Agents.With(agent) }, events...)
	if err != nil && !t.ws.Ended() {
		caller.Note(ctx, "the agent's state could not be recorded: %v", err)
	}
}

func (t *tracker) clean(message string) string { return plainLine(process.Redact(message, t.secrets)) }

// plainLine makes an agent's text one short line that nothing would obey or be misled by.
func plainLine(text string) string {
	line := strings.Join(strings.FieldsFunc(strings.ToValidUTF8(clip.Head(text, 8*maxMessage), " "), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Bidi_Control)
	}), " ")
	if len(line) > maxMessage {
		return clip.Head(line, maxMessage) + "…"
	}
	return line
}

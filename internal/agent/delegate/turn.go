package delegate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/tool"
)

const (
	// maxSaid is how much of a response is kept: its end, where the answer is.
	maxSaid  = 40_000
	maxNotes = 10
	// maxUnread is past the longest queue, so that only a parent that never
	// collects loses the oldest.
	maxUnread     = 128
	steerWithin   = 15 * time.Second
	progressEvery = 5 * time.Second
)

var (
	errInterrupted = errors.New("interrupted")
	errTimedOut    = errors.New("timed out")
)

// turn is one message and the response to it.
type turn struct {
	number  int
	message string
	// ctx ends with an interrupt, the time-out or the child.
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}

	// These belong to the child's lock.
	delivery tool.Delivery
	end      tool.End
	said     []byte
	cut      int
	notes    []string
	// told is set once the parent has had notice of its end.
	told bool
}

// replyWriter keeps what a child says in a turn.
type replyWriter struct {
	child *child
	turn  *turn
}

func (s replyWriter) Write(text []byte) (int, error) {
	s.child.mu.Lock()
	defer s.child.mu.Unlock()
	t := s.turn
	t.said = append(t.said, text...)
	if len(t.said) > 4*maxSaid {
		// More is kept than is shown, so that no secret is cut before it is redacted.
		over := len(t.said) - 2*maxSaid
		t.said, t.cut = slices.Clone(t.said[over:]), t.cut+over
	}
	return len(text), nil
}

// note adds a line to the response under way.
func (ch *child) note(format string, args ...any) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	t, text := ch.current, fmt.Sprintf(format, args...)
	if t != nil && len(t.notes) < maxNotes && !slices.Contains(t.notes, text) {
		t.notes = append(t.notes, text)
	}
}

// limit interrupts the turn after a time-out, unless that is zero.
func (t *turn) limit(timeout time.Duration) {
	if timeout > 0 {
		timer := time.AfterFunc(timeout, func() { t.cancel(errTimedOut) })
		context.AfterFunc(t.ctx, func() { timer.Stop() })
	}
}

func (ch *child) enqueue(m tool.Message, most int) (*turn, error) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	now := ch.viewLocked()
	switch {
	case now.State == tool.Unavailable:
		return nil, fault.New(fault.Missing, "%s is unavailable: %s", ch.id, now.Reason).
			WithHint("its work is intact; start another agent to go on")
	case now.Queued >= most:
		return nil, fault.New(fault.Limit, "%d messages wait for %s, which is the limit", now.Queued, ch.id).
			WithHint("wait for it with ListAgents, or interrupt it with StopAgent")
	}
	ch.responses++
	t := &turn{number: ch.responses, message: m.Text, done: make(chan struct{}), delivery: tool.Queued}
	if now.State == tool.Idle {
		t.delivery = tool.Accepted
	}
	t.ctx, t.cancel = context.WithCancelCause(ch.life)
	t.limit(m.Timeout)
	context.AfterFunc(t.ctx, func() {
		ch.mu.Lock()
		defer ch.mu.Unlock()
		if i := slices.Index(ch.queue, t); i >= 0 {
			ch.queue, t.delivery = slices.Delete(ch.queue, i, i+1), tool.Rejected
			ch.conclude(t, t.ctx.Err())
		}
	})
	ch.queue = append(ch.queue, t)
	select {
	case ch.wake <- struct{}{}:
	default:
	}
	return t, nil
}

// conclude ends a turn with what its agent returned. The lock is held.
func (ch *child) conclude(t *turn, err error) {
	cause := context.Cause(t.ctx)
	_, dismissed := errors.AsType[dismissal](cause)
	switch {
	case err == nil:
		t.end = tool.Completed
	case errors.Is(cause, errTimedOut):
		t.end = tool.TimedOut
	case dismissed, errors.Is(cause, errInterrupted), cause == nil && errors.Is(err, context.Canceled):
		t.end = tool.Interrupted
	case cause != nil:
		t.end = tool.Failed // the child's own reason says why
	default:
		t.end, t.notes = tool.Failed, append(t.notes, ch.explain(err))
	}
	if ch.current == t {
		ch.current = nil
	}
	ch.unread = append(ch.unread[max(0, len(ch.unread)+1-maxUnread):], t)
	t.message = ""
	t.cancel(nil)
	close(t.done)
}

func (ch *child) send(ctx context.Context, m tool.Message, most int) (tool.Reply, error) {
	t, delivery, err := ch.deliver(ctx, m, most)
	if t == nil {
		return tool.Reply{Child: ch.view(), Delivery: delivery}, err
	}
	reply, err := ch.await(ctx, t, m.Wait)
	if delivery == tool.Injected {
		reply.Delivery = delivery
	}
	return reply, err
}

// deliver returns the turn that answers a message, if one can be named.
func (ch *child) deliver(ctx context.Context, m tool.Message, most int) (*turn, tool.Delivery, error) {
	select {
	case ch.sending <- struct{}{}:
		defer func() { <-ch.sending }()
	case <-ctx.Done():
		return nil, tool.Rejected, ctx.Err()
	}
	ch.mu.Lock()
	agent, steers := ch.agent.(*program) // only it can take a message in the middle of a response
	current, overtakes := ch.current, len(ch.queue) > 0
	ch.mu.Unlock()
	if steers && current != nil && current.ctx.Err() == nil && !overtakes {
		ctx, cancel := context.WithTimeout(ctx, steerWithin)
		defer cancel()
		switch delivery := agent.Steer(ctx, m.Text); delivery {
		case tool.Queued:
		case tool.Injected:
			current.limit(m.Timeout)
			return current, delivery, nil
		default:
			return nil, delivery, nil
		}
	}
	t, err := ch.enqueue(m, most)
	if err != nil {
		return nil, tool.Rejected, err
	}
	return t, tool.Queued, nil
}

// await reports on a turn. A response that it returns counts as read.
func (ch *child) await(ctx context.Context, t *turn, wait bool) (reply tool.Reply, err error) {
	if wait {
		err = ch.drain(ctx, []*turn{t})
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if err == nil {
		ch.unread = slices.DeleteFunc(ch.unread, func(other *turn) bool { return other == t })
	}
	return ch.reply(t), err
}

// reply is called with the lock held.
func (ch *child) reply(t *turn) tool.Reply {
	r := tool.Reply{Child: ch.viewLocked(), Response: t.number, Delivery: t.delivery, End: t.end}
	if t.end == "" {
		return r
	}
	text := process.Redact(string(t.said), ch.secrets)
	over := len(text) - len(clip.Tail(text, maxSaid))
	r.Text = strings.TrimSpace(strings.ToValidUTF8(text[over:], ""))
	if t.cut+over > 0 {
		r.Notes = append(r.Notes,
			fmt.Sprintf("the first %d bytes are left out; ask it to write long output to a file", t.cut+over))
	}
	for _, note := range t.notes {
		r.Notes = append(r.Notes, process.Redact(note, ch.secrets))
	}
	return r
}

// collect takes up to most of the unread responses, oldest first.
func (ch *child) collect(most int) (replies []tool.Reply) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	taken := ch.unread[:min(most, len(ch.unread))]
	ch.unread = ch.unread[len(taken):]
	for _, t := range taken {
		replies = append(replies, ch.reply(t))
	}
	return replies
}

// openTurns returns the turns that have not ended.
func (ch *child) openTurns() []*turn {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.openTurnsLocked()
}

func (ch *child) openTurnsLocked() []*turn {
	return slices.DeleteFunc(append([]*turn{ch.current}, ch.queue...), func(t *turn) bool { return t == nil })
}

// interrupt holds the lock, so that no queued message begins in between.
func (ch *child) interrupt() []*turn {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	turns := ch.openTurnsLocked()
	for _, t := range turns {
		t.cancel(errInterrupted)
	}
	return turns
}

// drain waits for turns to end, and reports progress meanwhile.
func (ch *child) drain(ctx context.Context, turns []*turn) error {
	began, tick := time.Now(), time.Tick(progressEvery)
	for len(turns) > 0 {
		select {
		case <-turns[0].done:
			turns = turns[1:]
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			caller.Status(ctx, "agent %s has been %s for %s",
				ch.id, ch.view().State, time.Since(began).Round(time.Second))
		}
	}
	return nil
}

// news reports, once, that responses have ended which nobody has read.
func (ch *child) news() (fresh bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for _, t := range ch.unread {
		fresh, t.told = fresh || !t.told, true
	}
	return fresh
}

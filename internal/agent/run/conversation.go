package run

import (
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
)

const maxTranscriptPath = 1024

// Resume returns the command line that goes on with an agent's last conversation, and
// when that had its last prompt.
func Resume(ctx context.Context, ws *live.Workspace, name string, argv []string) ([]string, time.Time, error) {
	if !profile.CanResume(name, argv) {
		return nil, time.Time{}, fault.New(fault.Invalid,
			"berth cannot choose a conversation for this command line, so nothing was started").
			WithHint(
				"leave out --resume; it is for claude, codex, gemini and opencode, without their own flag for that")
	}
	for _, p := range ws.Processes.List() {
		if p.State != api.ProcessEnded && p.Origin == "agent" && len(p.Command) > 0 &&
			profile.Of(p.Command[0]) == name {
			return nil, time.Time{}, fault.New(fault.Busy,
				"%s still runs in %s, and two cannot share a conversation", name, ws.Record().Name).
				WithHint("return to it: berth attach %s %s", ws.Record().Name, p.Handle)
		}
	}
	dropIfGone(ctx, ws, name)
	w := ws.Record()
	last, found := w.Conversation(name)
	if !found {
		return nil, time.Time{}, fault.New(fault.NotFound, "%s has no conversation to resume in %s", name, w.Name).
			WithHint("start one: berth run %s -- %s", w.Name, name)
	}
	return profile.Resume(name, argv, last.ID), last.Time, nil
}

// dropIfGone forgets a conversation that its agent never wrote down, or has deleted.
func dropIfGone(ctx context.Context, ws *live.Workspace, name string) {
	last, _ := ws.Record().Conversation(name)
	if last.Transcript == "" {
		return
	}
	if found, err := ws.Home.Lstat(ctx, last.Transcript); err == nil && !found[0].Exists {
		_ = ws.Lease.Update(ctx, func(w *record.Workspace) { w.DropConversation(name) }) // or the next look does
	}
}

// conversation follows the one that a running agent has.
type conversation struct {
	ws    *live.Workspace
	agent Agent
}

// hook is called as a turn begins and as it ends.
func (c conversation) hook(ctx context.Context, in io.Reader, out io.Writer) {
	var event profile.ConversationEvent
	_ = json.NewDecoder(io.LimitReader(in, maxHookEvent)).Decode(&event) // then it names no conversation
	_, _ = io.Copy(io.Discard, in)
	c.note(ctx, event)
	c.ws.SaveConversationsSoon()
	c.agent.tell(event.Name, out)
}

func (c conversation) note(ctx context.Context, event profile.ConversationEvent) {
	name, w := c.agent.Profile.Name, c.ws.Record()
	if !event.Resumable(name) {
		return
	}
	now := record.Conversation{Conversation: api.Conversation{Profile: name, ID: event.ID, Time: time.Now()}}
	file, inHome := strings.CutPrefix(event.Transcript, w.Dir.Home()+"/")
	if inHome && filepath.IsLocal(file) && len(file) <= maxTranscriptPath {
		now.Transcript = file
	}
	if last, _ := w.Conversation(name); !event.Prompts() && last.ID == now.ID && last.Transcript == now.Transcript {
		return
	}
	err := c.ws.Lease.Update(ctx, func(w *record.Workspace) { w.SetConversation(now) })
	if err != nil && ctx.Err() == nil {
		caller.Note(ctx, "berth run will not offer to resume this conversation: %v", err)
	}
}

// end saves what the agent wrote last.
func (c conversation) end(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	dropIfGone(ctx, c.ws, c.agent.Profile.Name)
	if err := c.ws.SaveConversations(ctx); err != nil && !c.ws.Ended() {
		caller.Note(ctx, "the conversation is only in the sandbox: %v", err)
	}
}

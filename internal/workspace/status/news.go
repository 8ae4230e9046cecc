package status

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
)

const (
	// newsWait is the most that a tool's result is held up, and crowd the number of live
	// workspaces from which it never is, and gets what the last patrol found.
	newsWait = 2 * time.Second
	crowd    = 32
	// maxSessions bounds how many sessions are remembered for one workspace.
	maxSessions = 64
)

// known has the files of some conflicts, by [clash.key].
type known map[string][]string

// update returns the clashes that have a file which was not known. A conflict
// that has gone is forgotten, and so is news if it comes back.
func (k *known) update(clashes []clash) (news []clash) {
	now := known{}
	for _, c := range clashes {
		before := (*k)[c.key()]
		now[c.key()] = c.Files
		isNew := func(file string) bool { return !slices.Contains(before, file) }
		if !slices.Equal(before, c.Files) && slices.ContainsFunc(c.Files, isNew) {
			news = append(news, c)
		}
	}
	*k = now
	return news
}

// announce logs the conflicts that are new. One that cannot be logged now stays new.
func (t *Tracker) announce(ctx context.Context, r *report) {
	mb := r.member
	mb.mu.Lock()
	mb.last = r
	news := mb.announced.update(r.clashes)
	mb.mu.Unlock()
	if len(news) == 0 {
		return
	}
	var events []api.Event
	for _, c := range news {
		attrs := map[string]string{"with": c.With, "files": git.Few(c.Files), "count": strconv.Itoa(len(c.Files))}
		if c.peer != nil {
			attrs["with_workspace"] = c.peer.record.ID
		}
		events = append(events, api.Event{ID: eventID(r, c), Type: "workspace.conflict", Attrs: attrs})
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if t.m.Log(ctx, r.record.Key, events...) == nil {
		return
	}
	mb.mu.Lock()
	defer mb.mu.Unlock()
	for _, c := range news {
		delete(mb.announced, c.key())
	}
}

// eventID is the same for the same work, so that a restart does not repeat the event.
func eventID(r *report, c clash) string {
	sum := sha256.New()
	fmt.Fprintln(sum, r.record.ID, c.key())
	drafts := r.drafts
	if c.peer == nil {
		fmt.Fprintln(sum, r.targets)
	} else {
		drafts = slices.Concat(drafts, c.peer.drafts)
	}
	for _, d := range drafts {
		fmt.Fprintln(sum, d.State.Commit, d.Tree)
	}
	return fmt.Sprintf("conflict-%.16x", sum.Sum(nil))
}

// News returns the conflicts that a session has not been told of, and takes it to be
// told now. It leaves out forks of the same work, which differ on purpose.
func (t *Tracker) News(ctx context.Context, w record.Workspace, session string) (news []api.Conflict) {
	if w.Empty() {
		return nil
	}
	mb := t.memberOf(w)
	circumstances, peers := t.circumstances(ctx, w)
	mb.mu.Lock()
	stale := circumstances != mb.circumstances
	mb.circumstances = circumstances
	mb.mu.Unlock()
	if stale && peers <= crowd {
		t.lookBriefly(ctx, w)
	}
	mb.mu.Lock()
	defer mb.mu.Unlock()
	told := mb.told[session]
	if mb.last == nil || len(told)+len(mb.last.clashes) == 0 {
		return nil
	}
	for _, c := range told.update(mb.last.clashes) {
		if c.peer == nil || !related(w, c.peer.record) {
			news = append(news, c.Conflict)
		}
	}
	if len(mb.told) == maxSessions {
		clear(mb.told)
	}
	mb.told[session] = told
	return news
}

func related(a, b record.Workspace) bool {
	return a.Parent == b.ID || b.Parent == a.ID || a.Parent != "" && a.Parent == b.Parent
}

// lookBriefly surveys one workspace. If that takes long, it goes on without the caller.
func (t *Tracker) lookBriefly(ctx context.Context, w record.Workspace) {
	done := make(chan struct{})
	t.mu.Lock()
	if t.life.Err() == nil {
		t.running.Go(func() {
			defer close(done)
			ctx := asCreator(t.life, w)
			if group := t.neighbours(ctx, w); t.mayConflict(ctx, w, group) {
				t.survey(ctx, []record.Workspace{w}, group, byStep)
			}
		})
	}
	t.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(newsWait):
	}
}

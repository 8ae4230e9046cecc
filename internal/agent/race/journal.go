package race

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/store"
)

const journalKind = "race"

// Journal is how far a race has come. It is stored with the workspace that the
// race starts from, so that repeating an interrupted race goes on with it, and
// it publishes each step as a workflow event. It is safe for concurrent use.
type Journal struct {
	lease *lease.Lease
	flow  lease.Workflow

	mu    sync.Mutex
	state state
}

type state struct {
	// Request is a digest, because arguments and variables may hold secrets.
	Request string
	Entries []Entry
}

// Entry is one attempt.
type Entry struct {
	api.Attempt
	// Start is the fork's checkpoint from before the command, once that has begun.
	Start string
	Done  bool
}

// Open returns the journal of the same request from the same checkpoint, if
// that race did not finish. Otherwise the journal is empty until Begin.
func Open(ctx context.Context, l *lease.Lease, req api.RaceRequest, checkpoint string) (*Journal, error) {
	req.Parallel, req.Merge = 0, nil
	asked, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	digest := fmt.Sprintf("%s/%x", checkpoint, sha256.Sum256(asked))
	item, err := l.Store().Item(ctx, l.Key(), journalKind, journalKind)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return nil, err
	}
	j := &Journal{lease: l, flow: lease.NewWorkflow("race", req.Attempts)}
	if json.Unmarshal(item.Value, &j.state) != nil || j.state.Request != digest {
		j.state = state{Request: digest}
	}
	return j, nil
}

// Entries returns a copy of the attempts.
func (j *Journal) Entries() []Entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.state.Entries)
}

// Begin records the attempts, before any of them is made.
func (j *Journal) Begin(ctx context.Context, entries []Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	var attrs map[string]string
	if len(j.state.Entries) > 0 {
		attrs = map[string]string{"resumed": "true"}
	}
	j.state.Entries = slices.Clone(entries)
	return j.save(ctx, j.flow.Event("started", 0, attrs))
}

// Note records that an attempt's command is about to start, or that it is done.
func (j *Journal) Note(ctx context.Context, e Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state.Entries[e.Number-1] = e
	if !e.Done {
		return j.save(ctx, j.flow.Event("step.started", e.Number, map[string]string{
			"attempt": e.Name, "fork": e.ID, "checkpoint": e.Start,
		}))
	}
	attrs := map[string]string{
		"attempt": e.Name, "passed": strconv.FormatBool(e.Passed), "lines": strconv.Itoa(e.Added + e.Deleted),
		"ms": strconv.FormatInt(e.DurationMS, 10),
	}
	if e.ExitCode != nil {
		attrs["exit_code"] = strconv.Itoa(*e.ExitCode)
	}
	return j.save(ctx, j.flow.Event("step.completed", e.Number, attrs))
}

// Interrupt publishes that the race has stopped short, and keeps the journal.
func (j *Journal) Interrupt(ctx context.Context) error {
	return j.lease.Log(ctx, j.flow.Event("completed", 0, map[string]string{"outcome": "interrupted"}))
}

// End deletes the journal, so that the same request is a new race.
func (j *Journal) End(ctx context.Context, winner string) error {
	attrs := map[string]string{"outcome": "won", "winner": winner}
	if winner == "" {
		attrs = map[string]string{"outcome": "failed"}
	}
	return j.lease.Apply(ctx, []store.Change{{Item: store.Item{Kind: journalKind, Name: journalKind}, Delete: true}},
		j.flow.Event("completed", 0, attrs))
}

func (j *Journal) save(ctx context.Context, event api.Event) error {
	value, err := json.Marshal(j.state)
	if err != nil {
		return err
	}
	return j.lease.Apply(ctx,
		[]store.Change{{Item: store.Item{Kind: journalKind, Name: journalKind, Value: value}}}, event)
}

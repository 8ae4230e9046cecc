package ui

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// How many ended jobs are kept until they are dismissed, and how many lines of each.
const mostEnded, mostLines = 20, 200

// job is an action that was started from the page.
type job struct {
	ID     string `json:"id"`
	Action string `json:"action"`
	// Workspaces are as they were when it started.
	Workspaces []subject `json:"workspaces"`
	// Status is what it does now, and Lines are its steps and notes so far.
	Status *api.Progress  `json:"status,omitempty"`
	Lines  []api.Progress `json:"lines,omitempty"`
	// Once it has ended, it has a Result or an Error.
	Ended  bool            `json:"ended"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *fault.Error    `json:"error,omitempty"`

	cancel context.CancelFunc
}

// subject is enough to name a workspace that may no longer be listed.
type subject struct {
	ID    string     `json:"id"`
	Name  string     `json:"name"`
	Repos []api.Repo `json:"repos"`
}

// jobs run apart from the requests that start them, so that closing or reloading
// the page stops no merge, and every tab sees the same progress.
type jobs struct {
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu  sync.Mutex
	all []*job
}

func newJobs(ctx context.Context) *jobs {
	js := &jobs{}
	js.life, js.end = context.WithCancel(ctx)
	return js
}

// close cancels the jobs and waits for them.
func (js *jobs) close() {
	js.locked(js.end)
	js.running.Wait()
}

func (js *jobs) locked(change func()) {
	js.mu.Lock()
	defer js.mu.Unlock()
	change()
}

// start runs do in the background, and returns the job as it begins.
func start[Out any](
	js *jobs, action string, on []*client.Workspace, do func(context.Context) (Out, error),
) (job, error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if err := js.life.Err(); err != nil {
		return job{}, err
	}
	ctx, cancel := context.WithCancel(js.life)
	j := &job{ID: rand.Text(), Action: action, cancel: cancel}
	for _, ws := range on {
		j.Workspaces = append(j.Workspaces, subject{ID: ws.ID(), Name: ws.Name(), Repos: ws.Seen().Repos})
	}
	// The outcome of an earlier job on the same workspace would soon be out of date.
	js.all = slices.DeleteFunc(js.all, func(old *job) bool {
		return old.Ended && slices.EqualFunc(old.Workspaces, j.Workspaces,
			func(a, b subject) bool { return a.ID == b.ID })
	})
	ended := func(j *job) bool { return j.Ended }
	if oldest := slices.IndexFunc(js.all, ended); oldest >= 0 && len(js.all) >= mostEnded {
		js.all = slices.Delete(js.all, oldest, oldest+1)
	}
	js.all = append(js.all, j)
	js.running.Go(func() {
		defer cancel()
		out, err := do(client.WithProgress(ctx, func(p api.Progress) { js.locked(func() { j.report(p) }) }))
		var result json.RawMessage
		if err == nil {
			result, err = json.Marshal(out)
		}
		js.locked(func() { j.Ended, j.Status, j.Result, j.Error = true, nil, result, fault.From(err) })
	})
	return *j, nil
}

func (j *job) report(p api.Progress) {
	if p.Kind == api.ProgressStatus {
		j.Status = &p
		return
	}
	j.Lines = append(j.Lines[max(len(j.Lines)+1-mostLines, 0):], p)
}

func (js *jobs) list(*http.Request) ([]job, error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	list := make([]job, len(js.all))
	for i, j := range js.all {
		list[i] = *j
	}
	return list, nil
}

// cancel is Ctrl-C for a job, which stays listed with its outcome.
func (js *jobs) cancel(r *http.Request) (httpwire.None, error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range js.all {
		if j.ID == r.PathValue("job") {
			j.cancel()
		}
	}
	return httpwire.None{}, nil
}

func (js *jobs) dismiss(r *http.Request) (httpwire.None, error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	js.all = slices.DeleteFunc(js.all, func(j *job) bool { return j.Ended && j.ID == r.PathValue("job") })
	return httpwire.None{}, nil
}

package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

const (
	origin     = "tool"
	plainShell = "/bin/sh"
	// forever is the foreground of a command that is never left in the background.
	forever       = 100 * 365 * 24 * time.Hour
	progressEvery = 2 * time.Second
	// maxEnded bounds the ended processes whose output a session holds on to.
	maxEnded = 16
)

// shell runs a session's commands, and remembers how far it has read each.
type shell struct {
	options Options
	seen    *seen
	// noBash is set once bash has turned out to be missing.
	noBash atomic.Bool

	mu   sync.Mutex
	jobs map[string]*job
}

// wait stops the command if the caller gives up, and leaves it running if the
// deadline passes.
func (j *job) wait(ctx context.Context, deadline time.Time) error {
	due := time.After(time.Until(deadline))
	for tick := time.Tick(progressEvery); ; {
		select {
		case <-j.Exited():
			_, err := j.Wait(context.WithoutCancel(ctx))
			return err
		case <-due:
			j.Background()
			return nil
		case <-ctx.Done():
			return cmp.Or(j.Disown(ctx), ctx.Err())
		case <-tick:
			j.progress(ctx)
		}
	}
}

func (s *shell) remember(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[j.Handle()] = j
	ended := slices.DeleteFunc(slices.Collect(maps.Values(s.jobs)), func(j *job) bool { return !j.reported })
	if len(ended) > maxEnded {
		oldest := slices.MinFunc(ended, func(a, b *job) int { return a.Info().Ended.Compare(b.Info().Ended) })
		delete(s.jobs, oldest.Handle())
	}
}

// find returns one of the session's own processes, or another of the workspace.
func (s *shell) find(ctx context.Context, w workspace, handle string) (*job, error) {
	s.mu.Lock()
	j := s.jobs[handle]
	s.mu.Unlock()
	if j != nil {
		return j, nil
	}
	all, err := w.processes(ctx)
	if err != nil {
		return nil, err
	}
	p, err := all.Get(handle)
	if err != nil {
		return nil, fault.From(err).WithHint("it may have ended long ago, or with an earlier run of the sandbox")
	}
	j = &job{Process: p}
	s.remember(j)
	return j, nil
}

// report describes a process for a result, so that its end needs no notice.
func (s *shell) report(j *job) api.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := j.Info()
	j.reported = info.State == api.ProcessEnded
	return info
}

// blocked names, once each, the hosts that were refused while a command ran.
func (s *shell) blocked(j *job) (text string) {
	const most = 10
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.blocked == nil {
		return ""
	}
	for _, b := range j.blocked() {
		if slices.Contains(j.told, b.Target) || len(j.told) == most {
			continue
		}
		j.told = append(j.told, b.Target)
		line := fmt.Sprintf("[The sandbox blocked %s because %s.", b.Target, b.Reason)
		if len(b.Hosts) > 0 && !s.options.ReadOnly {
			hosts, _ := json.Marshal(b.Hosts) // strings
			line += fmt.Sprintf(" If the command needs it, repeat it with hosts=%s, or ask the user to run: %s",
				hosts, b.Command())
		}
		text = withLine(text, line+"]")
	}
	// Whatever is blocked after its end is some other command's doing.
	if j.reported {
		j.blocked = nil
	}
	return text
}

// News names, once each, the session's background processes that have ended.
func (k *Kit) News() (text string) {
	k.shell.mu.Lock()
	defer k.shell.mu.Unlock()
	for _, handle := range slices.Sorted(maps.Keys(k.shell.jobs)) {
		j := k.shell.jobs[handle]
		info := j.Info()
		if j.reported || info.State != api.ProcessEnded {
			continue
		}
		j.reported = true
		if j.own && info.Background {
			text += fmt.Sprintf("\n[The background process %s has ended: %s. ProcessOutput has its output.]",
				handle, ending(info))
		}
	}
	return text
}

// Told keeps [Kit.News] from naming a process whose end the session has had a notice of.
func (k *Kit) Told(handle string) {
	k.shell.mu.Lock()
	defer k.shell.mu.Unlock()
	if j := k.shell.jobs[handle]; j != nil {
		j.reported = true
	}
}

// Drain ends the processes that the session started and left running, unless they are
// about to be handed over.
func (k *Kit) Drain(ctx context.Context) error {
	k.shell.mu.Lock()
	jobs := slices.Collect(maps.Values(k.shell.jobs))
	k.shell.mu.Unlock()
	errs := make([]error, len(jobs))
	var stopping sync.WaitGroup
	for i, j := range jobs {
		if j.own && j.Info().State != api.ProcessEnded && !j.GoOn() {
			stopping.Go(func() { errs[i] = j.Stop(ctx, api.StopTerminate) })
		}
	}
	stopping.Wait()
	return errors.Join(errs...)
}

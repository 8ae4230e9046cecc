package run

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/workspace/live"
)

const (
	// quiet is how long the tree has to be left alone before it is saved, and
	// longestWait how long it may keep changing before it is saved all the same.
	quiet       = 500 * time.Millisecond
	longestWait = 30 * time.Second
	// idleShare keeps looking to about a twentieth of the time, in a tree where
	// each look is a full scan.
	idleShare = 20
	// maxHookEvent bounds what is decoded of an event, which holds the tool's output.
	maxHookEvent = 4 << 20
)

// edits checkpoints what an agent changes with tools of its own.
type edits struct {
	ws      *live.Workspace
	agent   Agent
	secrets atomic.Pointer[[]string]
	// hooked is set once the agent has shown that its hooks work.
	hooked atomic.Bool
}

// hook saves the tree after one of the agent's calls, which waits for it. It
// prints only news, since agents take a hook's output for instructions.
func (e *edits) hook(ctx context.Context, in io.Reader, out io.Writer) {
	var event profile.HookEvent
	_ = json.NewDecoder(io.LimitReader(in, maxHookEvent)).Decode(&event) // it only names the step
	_, _ = io.Copy(io.Discard, in)
	e.hooked.Store(true)
	step := process.Redact(cmp.Or(event.Step(e.ws.Record().RootInside()), "the agent's edits"), *e.secrets.Load())
	_, err := e.ws.Capture(ctx, checkpoint.Options{Step: step})
	e.report(ctx, err)
	e.ws.Checkpoints.Protect(ctx, "")() // from whatever the agent runs next
	e.ws.SaveConversationsSoon()
	e.agent.tell(event.Name, out)
}

// watch saves the tree whenever it has gone quiet, until the agent's hooks take
// over or stop is called. While the agent is idle, it looks only after each longestWait.
func (e *edits) watch(ctx context.Context, state *tracker) (stop func()) {
	waiting, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for pause, saved := quiet, time.Now(); ; {
			select {
			case <-waiting.Done():
				return
			case <-state.changed:
				pause = quiet
				continue
			case <-time.After(pause):
			}
			if e.hooked.Load() {
				return
			}
			began, idle := time.Now(), state.idle()
			changing, err := e.ws.Checkpoints.FilesChanged(ctx)
			pause = min(max(quiet, idleShare*time.Since(began)), longestWait)
			if err == nil && (!changing || time.Since(saved) > longestWait) {
				err, saved = e.save(ctx, waiting), time.Now()
			}
			if idle && !changing {
				pause = longestWait
			}
			e.report(waiting, err)
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// save waits for a call through the bridge, which takes checkpoints of its own.
// It also brings the agent's commits to the host's branch.
func (e *edits) save(ctx, waiting context.Context) error {
	release, err := e.ws.Acquire(waiting, permit.Request{Exclusive: true})
	if fault.Is(err, fault.Busy) {
		return nil // the workspace is being stopped, which saves it
	} else if err != nil {
		return err
	}
	defer release()
	_, err = e.ws.Capture(ctx, checkpoint.Options{})
	e.ws.Checkpoints.Protect(ctx, "")()
	return err
}

func (e *edits) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !e.ws.Ended() {
		caller.Note(ctx, "some of the agent's edits have no checkpoint of their own: %v", err)
	}
}

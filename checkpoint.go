package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/agent/tools"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/news"
)

// Checkpoint saves the files, HEAD, the index, refs and stashes as they are now.
// One is also taken after every step that changes something, so ask for one to
// give it a label, or to learn what checkpoints skip.
func (w *Workspace) Checkpoint(ctx context.Context, req api.CheckpointRequest) (api.CheckpointResult, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.CheckpointResult, error) { return ws.Checkpoint(ctx, req.Label) })
}

// Log returns the timeline without starting the workspace, also after it has
// been removed.
func (w *Workspace) Log(ctx context.Context, req api.LogRequest) (list api.CheckpointList, err error) {
	if req.Limit < 0 {
		return list, fault.New(fault.Invalid, "the limit cannot be negative").
			WithHint("leave it out to list every checkpoint")
	}
	if _, err := w.rt.manager.Records.Get(ctx, w.key); err != nil {
		return list, err
	}
	list.Checkpoints, err = w.rt.manager.Archive(w.key).List(ctx, req.Limit)
	return list, err
}

// Restore saves the present, and takes the files and git's state back to a
// checkpoint. It never touches what checkpoints skip. After a crash, repeat it.
//
// Processes are paused meanwhile, and then go on. Services start again, and a
// process that has a replaced file open for writing is killed.
func (w *Workspace) Restore(ctx context.Context, req api.RestoreRequest) (api.Restoration, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Restoration, error) { return ws.Restore(ctx, req.ID) })
}

// Undo is a restore of only what the last step changed. Repeating it goes
// further back, and restoring [api.Restoration.Saved] takes it back. It fails
// with not_found when no step is left.
func (w *Workspace) Undo(ctx context.Context) (api.Restoration, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Restoration, error) { return ws.Undo(ctx) })
}

// changes returns those that the session has not been told of, within a call.
func (s *Session) changes(ctx context.Context) []news.Change {
	return s.news.Next(stateOf(ctx).record.Dir)
}

// describeChanges is for an agent's hook, which is no call.
func (s *Session) describeChanges(ws *live.Workspace) string {
	policy, err := s.policy(ws.Config(), ws.Record())
	if err != nil {
		return "" // the rules say which files may be named, so it has to wait
	}
	return tools.View{Policy: policy}.ShowChanges(s.news.Next(ws.Record().Dir))
}

package remove

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/sleep"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/occupant"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
)

// gitPatience is how long a removal waits while only git is in the tree. A commit
// leaves git's maintenance running in the background, and an editor polls with
// git status. The user can close neither, and both end by themselves.
const gitPatience = 10 * time.Second

// checkNoTurn refuses to end an agent in mid-turn that may be out of the user's sight.
// Whoever gives up uncommitted files gives up those that it has yet to write.
func checkNoTurn(s *workspace.Slot, allow allowance) error {
	if s.Live() == nil || allow.has(fault.Busy) || allow.has(fault.Dirty) {
		return nil
	}
	w := s.Lease.Record()
	for _, agent := range w.Agents {
		if agent.Detachable && (agent.State == api.AgentWorking || agent.State == api.AgentWaiting) {
			return fault.New(fault.Busy, "%s is %s in %s; nothing was removed", agent.Program, agent.State, w.Name).
				WithHint("go to it:  berth attach %s\nor end it: berth rm --force %[1]s", w.Name)
		}
	}
	return nil
}

// checkVacant refuses while a process that is not the workspace's own could go
// on writing to the tree after it has been saved.
func checkVacant(ctx context.Context, w record.Workspace) error {
	// A caller that stands in the tree has its own shell there.
	standing, _ := workspace.RealPath(caller.Env(ctx).Get("PWD"))
	harmless := func(p occupant.Process) bool { return !p.Writing && subpath.Within(w.Root, standing) }
	other := func(p occupant.Process) bool { return p.Name != "git" }
	deadline := time.Now().Add(gitPatience)
	for {
		found := slices.DeleteFunc(occupant.Of(w.Root), harmless)
		if len(found) == 0 {
			return nil
		}
		if slices.ContainsFunc(found, other) || time.Now().After(deadline) {
			return inUse(w, found)
		}
		if err := sleep.For(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

func inUse(w record.Workspace, by []occupant.Process) error {
	var names []string
	for _, p := range by {
		names = append(names, fmt.Sprintf("%s[%d]", p.Name, p.PID))
	}
	return fault.New(fault.Busy, "%s is in use outside its sandbox, by %s; nothing was removed",
		w.Name, git.Few(names)).
		WithHint("close them first, or go ahead: berth rm --allow busy %s", w.Name)
}

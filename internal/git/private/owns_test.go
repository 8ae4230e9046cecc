package private

import (
	"context"
	"testing"

	"github.com/berth/berth/fault"
)

func TestASyncerThatHasLostItsWorkspaceMovesNoRef(t *testing.T) {
	t.Parallel()
	w := start(t)
	const moved = "git for-each-ref"
	before := w.user(moved)
	w.inside(commit("a", "late") + "git branch side")
	w.config.Owns = func(context.Context) error { return fault.New(fault.Fenced, "lost") }
	w.reopen()
	if _, err := w.Sync(w.ctx); !fault.Is(err, fault.Fenced) {
		t.Errorf("got %v", err)
	}
	if err := w.Prune(w.ctx, nil); !fault.Is(err, fault.Fenced) {
		t.Errorf("pruning gave %v", err)
	}
	equal(t, w.user(moved), before)
}

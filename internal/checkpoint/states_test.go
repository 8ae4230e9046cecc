package checkpoint_test

import (
	"context"
	"errors"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
)

func (*heldGit) UndoRefs(context.Context, git.State, git.State, git.State) (string, error) {
	return "", errors.New("refs take a real git")
}

func TestCheckpointsWithNoRecordOfTheRefsLeaveThemAlone(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"a": "one"}).space()
	s.step(map[string]string{"a": "two"})
	recorded := s.git.states[0]
	recorded.Refs = "recorded"
	s.git.states = []git.State{recorded}
	s.take(checkpoint.Options{})

	s.undo()
	s.has(map[string]string{"a": "one"})
	_, err := s.Undo(s.ctx)
	s.fails(err, fault.NotFound)
	if done := s.restore("1"); !done.Already || s.git.states[0] != recorded {
		t.Fatalf("going back gave %+v, and git has %+v", done, s.git.states)
	}
}

// Package unwind is the rollback stack of an operation that acquires several
// things and must give all of them back if a later step fails.
package unwind

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Stack holds the steps that undo what has been done so far.
type Stack struct {
	// Timeout bounds each step. A step that ignores its context is abandoned,
	// so that it cannot keep the earlier ones from running.
	Timeout time.Duration
	// Incident is told of each step that fails, panics or runs out of time.
	Incident func(step string, err error)

	steps []step
}

type step struct {
	name string
	undo func(context.Context) error
}

// Push adds the step that undoes what was just done.
func (s *Stack) Push(name string, undo func(context.Context) error) {
	s.steps = append(s.steps, step{name, undo})
}

// Unwind runs every step once, newest first, also when ctx has ended. It
// reports whether all of them succeeded.
func (s *Stack) Unwind(ctx context.Context) bool {
	steps, clean := s.steps, true
	s.steps = nil
	for _, step := range slices.Backward(steps) {
		if err := s.run(ctx, step); err != nil {
			clean = false
			s.Incident(step.name, err)
		}
	}
	return clean
}

func (s *Stack) run(ctx context.Context, step step) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Timeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if r := recover(); r != nil {
				done <- fmt.Errorf("panic: %v", r)
			}
		}()
		done <- step.undo(ctx)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("abandoned after %s: %w", s.Timeout, ctx.Err())
	}
}

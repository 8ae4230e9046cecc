package unwind_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/internal/base/unwind"
)

func TestEveryStepRunsInReverseWhateverTheOthersDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ran, incidents []string
		stack := unwind.Stack{
			Timeout: time.Minute, Incident: func(step string, _ error) { incidents = append(incidents, step) },
		}
		succeed := func(name string) {
			stack.Push(name, func(ctx context.Context) error {
				ran = append(ran, name)
				return ctx.Err()
			})
		}
		stuck := make(chan struct{})
		defer close(stuck)

		succeed("first")
		stack.Push("hangs", func(context.Context) error { <-stuck; return nil })
		stack.Push("panics", func(context.Context) error { panic("no") })
		stack.Push("fails", func(context.Context) error { return errors.New("no") })
		succeed("last")

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if stack.Unwind(ended) {
			t.Error("the unwinding is reported as clean")
		}
		if !stack.Unwind(ended) {
			t.Error("a second unwinding repeated steps")
		}
		if want := []string{"last", "first"}; !slices.Equal(ran, want) {
			t.Errorf("ran %v, want %v", ran, want)
		}
		if want := []string{"fails", "panics", "hangs"}; !slices.Equal(incidents, want) {
			t.Errorf("incidents %v, want %v", incidents, want)
		}
	})
}

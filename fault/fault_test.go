package fault_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	"github.com/berth/berth/fault"
)

func TestWrappingKeepsCodeHintAndCause(t *testing.T) {
	inner := fault.New(fault.Missing, "no tree: %w", fs.ErrNotExist).WithHint("berth rm --allow missing %s", "fix")
	got := fault.From(fmt.Errorf("resume: %w", inner))
	if got.Code != fault.Missing || got.Hint != "berth rm --allow missing fix" ||
		got.Message != "resume: no tree: file does not exist" {
		t.Errorf("got %+v", got)
	}
	if !errors.Is(got, fs.ErrNotExist) {
		t.Error("the cause is not reachable")
	}
}

func TestForeignErrorsAreClassified(t *testing.T) {
	for want, err := range map[fault.Code]error{
		fault.Canceled: context.DeadlineExceeded,
		fault.Limit:    &fs.PathError{Op: "write", Path: "x", Err: syscall.ENOSPC},
		fault.Internal: errors.New("anything"),
	} {
		if !fault.Is(err, want) {
			t.Errorf("%v is %s, want %s", err, fault.From(err).Code, want)
		}
	}
	if fault.Is(nil, fault.Internal) {
		t.Error("nil has a code")
	}
}

func TestExitCodes(t *testing.T) {
	for code, want := range map[fault.Code]int{
		fault.NotFound: 1, fault.Invalid: 2, fault.Dirty: 3, fault.MergeConflict: 3, fault.DataSkew: 4,
		"from_a_newer_server": 1,
	} {
		if got := code.ExitCode(); got != want {
			t.Errorf("%s exits %d, want %d", code, got, want)
		}
	}
}

// Package race records a race: what is asked, how far each attempt
// has come, and who has won. The library does the forking and the running.
package race

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/berth/berth/api"
)

const (
	// Variable holds an attempt's number.
	Variable = "BERTH_ATTEMPT"

	// maxStem leaves room in a workspace's name for the round and the number.
	maxStem = 54
)

// Name names an attempt's workspace: fix-3, and in a second race fix-r2-3.
func Name(source string, round, number int) string {
	stem := source[:min(len(source), maxStem)]
	if round > 1 {
		return fmt.Sprintf("%s-r%d-%d", stem, round, number)
	}
	return fmt.Sprintf("%s-%d", stem, number)
}

// Winner returns the smallest change that passed, or nil. An attempt that has
// changed nothing is no change, or doing nothing would win whenever validation
// passed to begin with. Binary files have no lines, and count for more than any.
func Winner(attempts []api.Attempt) (winner *api.Attempt) {
	smaller := func(a, b *api.Attempt) bool {
		return cmp.Or(a.Binary-b.Binary, a.Added+a.Deleted-b.Added-b.Deleted, a.Files-b.Files) < 0
	}
	for i := range attempts {
		if a := &attempts[i]; a.Passed && a.Files > 0 && (winner == nil || smaller(a, winner)) {
			winner = a
		}
	}
	return winner
}

// Measure records a run in its attempt, which has passed unless Failure is set.
func Measure(a *api.Attempt, run api.Run) {
	a.Files, a.Added, a.Deleted = len(run.Diff.Files), run.Diff.Added, run.Diff.Deleted
	a.DurationMS = run.Ended.Sub(run.Started).Milliseconds()
	for _, file := range run.Diff.Files {
		if file.Binary {
			a.Binary++
		}
	}
	switch {
	case run.Reason == api.EndTimedOut:
		a.Failure = "the command timed out"
	case run.Reason != api.EndExited || run.ExitCode == nil:
		a.Failure = "the command was ended: " + string(run.Reason)
	default:
		a.ExitCode = run.ExitCode
		if *a.ExitCode != 0 {
			a.Failure = fmt.Sprintf("the command exited with %d", *a.ExitCode)
		}
	}
}

// Judge records an attempt's validation.
func Judge(a *api.Attempt, validation api.Readiness) {
	if a.Failure == "" && validation.Outcome != api.OutcomeReady {
		a.Failure = "validation failed"
		for _, step := range validation.Steps {
			if step.ExitCode != 0 {
				command, _, _ := strings.Cut(step.Command, "\n")
				a.Failure, a.Output = fmt.Sprintf("%s exited with %d", command, step.ExitCode), step.Output
				break
			}
		}
	}
	a.Passed = a.Failure == ""
}

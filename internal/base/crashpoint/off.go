//go:build !crashtest

// Package crashpoint marks the steps after which a crash must be recoverable.
// In an ordinary build a mark is nothing; the crash test builds berth with the
// crashtest tag and has it killed at each one.
package crashpoint

// Reach marks a step, named operation.step.
func Reach(string) {}

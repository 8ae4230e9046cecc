//go:build !linux

package scan

import "time"

// notifier exists only on Linux. Elsewhere every scan walks the whole tree.
type notifier struct{}

func newNotifier(string, int) *notifier { return nil }

func (*notifier) close() {}

func (*notifier) add(string, string, int) int { return 0 }

func (*notifier) remove(int, string) {}

func (*notifier) drain(*hint) {}

func mappedFiles(string) []string { return nil }

// KeepsTimes is false, since that has been established only for Linux.
func KeepsTimes(string) bool { return false }

// fileClock is the earliest time that a write can get now.
func fileClock() time.Time { return time.Now() }

//go:build !linux

package scan

import "time"

// fileClock is the earliest time that a write can get now.
func fileClock() time.Time { return time.Now() }

package scan

import (
	"time"

	"golang.org/x/sys/unix"
)

// fileClock is the earliest time that a write can get now. It lags the true time
// by up to a tick.
func fileClock() time.Time {
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil {
		return time.Now()
	}
	return time.Unix(now.Unix())
}

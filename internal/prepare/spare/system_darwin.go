package spare

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Recyclable is false, because without /proc berth cannot tell whether some
// process still stands in a removed tree.
func Recyclable(string) bool { return false }

func attributes(int, *unix.Stat_t) (string, error) { return "", errors.ErrUnsupported }

// yield does nothing: here a priority belongs to the whole process.
func yield() {}

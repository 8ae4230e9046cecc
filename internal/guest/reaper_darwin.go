package guest

import (
	"os"
	"syscall"
)

// adoptsOrphans is false because macOS has no subreaper: an orphan goes to
// launchd, and is known only for as long as it stays in its job's session.
const adoptsOrphans = false

type marks struct{}

func adoptOrphans() (marks, error) { return marks{}, nil }

func (marks) set(uint64) {}

func (marks) of(int) uint64 { return 0 }

func platformSignals() []os.Signal { return []os.Signal{syscall.SIGEMT} }

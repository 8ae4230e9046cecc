//go:build crashtest

package crashpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Dir is set by the linker. Each step is appended to Dir/reached, and the
// process is killed at the first step for which Dir holds a file of that name.
var Dir string

// Reach marks a step, named operation.step.
func Reach(step string) {
	if log, err := os.OpenFile(filepath.Join(Dir, "reached"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_, _ = fmt.Fprintln(log, step)
		_ = log.Close()
	}
	if os.Remove(filepath.Join(Dir, step)) == nil {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}

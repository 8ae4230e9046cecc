package netnstest

import (
	"errors"
	"os/exec"
	"testing"
)

func isolate(t *testing.T, _ *exec.Cmd) { t.Skip("macOS has no network namespaces") }

func raiseLoopback() error { return errors.ErrUnsupported }

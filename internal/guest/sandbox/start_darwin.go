package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
)

const sandboxExec = "/usr/bin/sandbox-exec"

// guard is for Landlock. Seatbelt's profile guards paths by itself.
type guard struct{}

// RunHide is never needed here: Seatbelt hides paths by itself.
func RunHide() error { return errors.ErrUnsupported }

// Start starts cmd under the policy, or not at all: it fails with
// sandbox_unavailable when the policy cannot be enforced.
func Start(cmd *exec.Cmd, p Policy) error {
	if cmd.Err != nil || p.Ambient && !p.narrowed {
		return cmd.Start()
	}
	if _, err := os.Stat(sandboxExec); err != nil {
		return fault.New(fault.SandboxUnavailable, "this macOS has no sandbox-exec: %w", err)
	}
	for _, path := range p.scope {
		if !subpath.Within(p.root, filepath.Clean(path)) {
			return fault.New(fault.PathEscape, "%s is outside the workspace", path)
		}
	}
	cmd.Args = slices.Concat([]string{sandboxExec}, p.seatbeltArgs(), []string{"--", cmd.Path}, cmd.Args[1:])
	cmd.Path = sandboxExec
	return cmd.Start()
}

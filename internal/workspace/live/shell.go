package live

import (
	"cmp"
	"context"

	"github.com/berth/berth/internal/process"
)

// keepPath is the home's .profile. Editors ask a login shell for the environment of their
// language servers, and a system's /etc/profile drops the toolchains from its PATH.
const keepPath = `[ -z "$BERTH_PATH" ] || export PATH="$BERTH_PATH"` + "\n"

// InShell has the sandbox's shell run a line for a person, or read its input if there is none.
func (ws *Workspace) InShell(ctx context.Context, spec *process.Spec, line string) error {
	spec.Argv = []string{cmp.Or(ws.Processes.Getenv("SHELL"), "bash")}
	if line != "" {
		spec.Argv = append(spec.Argv, "-c", line)
	}
	spec.Fallback, spec.Attended = "sh", true
	spec.Env = append(spec.Env, "BERTH_PATH="+ws.Processes.Getenv("PATH"))
	return ws.addToHome(ctx, map[string][]byte{".profile": []byte(keepPath)})
}

package readiness

import (
	"context"
	_ "embed" // for the script
	"path/filepath"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/process"
)

//go:embed imports.py
var importScript string

// importTask proves that a carried virtualenv runs the workspace's code. Tests
// that ran the checkout's instead would pass whatever the work had changed.
func (r *Runner) importTask(venv string) task {
	python := filepath.Join(venv, "bin", "python")
	command := contract.Command{Name: venv + " imports from the workspace", Run: python}
	return task{api.PhaseCheck, command, func(ctx context.Context) api.Step {
		w := r.Lease.Record()
		if there, err := r.Guest.Files(w.Root).Lstat(ctx, venv); err == nil && !there[0].Exists {
			return api.Step{Summary: "skipped, because it has been deleted"}
		}
		// -I keeps the working directory, which would hide a bad path, off sys.path.
		argv := []string{
			"sh", "-c", `exec "$@"`, "sh", filepath.Join(w.Root, python), "-I", "-B", "-c", importScript, w.Root,
		}
		for _, repo := range w.Repos {
			argv = append(argv, repo.Root)
		}
		step := r.run(ctx, process.Spec{Argv: argv, Origin: string(api.PhaseCheck), Timeout: shortStep})
		if step.ExitCode != 0 && step.Party == "" {
			step.Party = api.PartyOperator
			step.Hint = "make " + venv + " again in the workspace; berth init writes a set-up step that does"
		}
		return step
	}}
}

package readiness

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/prepare/setupcache"
)

// IsInput reports whether a set-up step has among its inputs one of the files, which
// are relative to the tree that the contract came from.
func (r *Runner) IsInput(files []string) bool {
	for _, step := range r.contract.Setup {
		if slices.ContainsFunc(files, func(file string) bool { return beneathAny(step.Inputs, file) }) {
			return true
		}
	}
	return false
}

// Outdated returns the commands of the set-up steps that last ran with other inputs than
// the tree has now.
func (r *Runner) Outdated(ctx context.Context) (commands []string, _ error) {
	s, done := &setups{Runner: r}, r.Lease.Record().SetUp
	for i, step := range r.contract.Setup {
		key, err := s.nextKey(ctx, step)
		if err != nil {
			return nil, err
		}
		if i < len(done) && done[i] != "" && done[i] != key {
			commands = append(commands, step.Run)
		}
	}
	return commands, nil
}

// Refresh runs the set-up steps whose inputs are not what they last ran with. A step
// that names no inputs is left alone. Its results are as for [Runner.Prove].
func (r *Runner) Refresh(ctx context.Context, cache setupcache.Cache) (api.Readiness, error) {
	var tasks []task
	s := &setups{Runner: r, proof: Proof{Cache: cache}}
	next := 0
	for i, step := range r.contract.Setup {
		if len(step.Inputs) == 0 {
			continue
		}
		tasks = append(tasks, task{api.PhaseSetup, step.Command, func(ctx context.Context) api.Step {
			for _, passed := range r.contract.Setup[next:i] {
				_, _ = s.nextKey(ctx, passed) // it cannot fail for a step without inputs
			}
			next = i + 1
			return s.run(ctx, i)
		}})
	}
	return r.perform(ctx, "readiness", tasks)
}

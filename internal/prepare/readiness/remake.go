package readiness

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/prepare/setupcache"
)

// Remake takes the outputs of the cacheable step that makes a folder from the
// cache, or runs that step. It reports false if there is no such step. It refuses
// while some of the step's outputs are there, which it would overwrite.
func (r *Runner) Remake(ctx context.Context, cache setupcache.Cache, folder string) (found bool, err error) {
	steps := r.contract.Setup
	at := slices.IndexFunc(steps, func(s contract.Setup) bool { return s.Cacheable() && beneathAny(s.Outputs, folder) })
	if at < 0 {
		return false, nil
	}
	s := &setups{Runner: r, proof: Proof{Cache: cache}}
	for _, earlier := range steps[:at] {
		if len(earlier.Inputs) == 0 {
			s.earlier += "\x00" + earlier.Run
		} else if s.earlier, err = s.key(ctx, earlier); err != nil {
			return true, err
		}
	}
	made, _, err := s.outputs(ctx, steps[at])
	switch {
	case err != nil:
		return true, err
	case beneathAny(made, folder):
		return true, nil // it came with another
	case len(made) > 0:
		return true, errors.New(
			"its set-up step would overwrite its other outputs; berth ready --fresh runs it all the same")
	}
	if step := s.run(ctx, at); step.ExitCode != 0 {
		return true, fmt.Errorf("%s failed: %s", explain.FirstLine(steps[at].Run), step.Summary)
	}
	return true, nil
}

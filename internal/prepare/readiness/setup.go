package readiness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/setupcache"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/record"
)

// setups runs the set-up steps of one proof, in order.
type setups struct {
	*Runner
	proof Proof
	// earlier stands for the steps so far, whose results the next may build on.
	earlier string
}

func (s *setups) files() wire.Files { return s.Guest.Files(s.tree) }

func (s *setups) run(ctx context.Context, i int) api.Step {
	setup := s.contract.Setup[i]
	key, err := s.nextKey(ctx, setup)
	if err != nil {
		return broken(err)
	}
	if key == "" {
		return s.shell(ctx, api.PhaseSetup, setup.Command, longStep)
	}
	done := s.Lease.Record().SetUp
	if !s.proof.Fresh && slices.Contains(done, key) {
		if _, missing, err := s.outputs(ctx, setup); err == nil && len(missing) == 0 {
			return api.Step{Cached: true, Summary: "skipped, because its inputs have not changed"}
		}
	}
	// What a spare was given for other inputs must not find its way into the cache,
	// nor help a merged tree to pass.
	if i < len(done) && done[i] != "" && (s.Pristine() || s.Lease.Record().Scratch) {
		if err := s.clear(ctx, setup); err != nil {
			return broken(err)
		}
	}
	// From here on the outputs may be half written, so their old key no longer holds.
	if err := s.remember(ctx, i, ""); err != nil {
		return broken(err)
	}
	step := s.obtain(ctx, setup, key)
	if step.ExitCode == 0 {
		if err := s.remember(ctx, i, key); err != nil {
			return broken(err)
		}
	}
	return step
}

// remember records the key for which a step's outputs are in the tree.
func (s *setups) remember(ctx context.Context, i int, key string) error {
	keys := make([]string, len(s.contract.Setup))
	copy(keys, s.Lease.Record().SetUp)
	if keys[i] == key {
		return nil
	}
	keys[i] = key
	// The old evidence goes too, lest a crash leave it beside half an install.
	return s.Lease.Update(ctx, func(w *record.Workspace) { w.SetUp, w.Readiness = keys, nil })
}

// obtain takes a step's outputs from the cache, or runs it. Whatever goes wrong
// with the cache only costs time.
func (s *setups) obtain(ctx context.Context, setup contract.Setup, key string) api.Step {
	run := func() api.Step { return s.shell(ctx, api.PhaseSetup, setup.Command, longStep) }
	if !setup.Cacheable() || s.proof.Fresh || s.proof.Cache.Budget == 0 {
		return run()
	}
	// An entry would bring another commit's version of them.
	tracked, err := s.Lease.Record().Worktrees[0].Git().Fields(ctx, "ls-files", "-z")
	tracked = slices.DeleteFunc(tracked, func(file string) bool { return !beneathAny(setup.Outputs, file) })
	name := explain.FirstLine(setup.Run)
	if len(tracked) > 0 {
		caller.Note(ctx, "%s is not cached, because git tracks some of its outputs (%s)", name, git.Few(tracked))
	}
	if err != nil || len(tracked) > 0 {
		return run()
	}
	entry, err := s.proof.Cache.Lock(ctx, key, func() {
		caller.Status(ctx, "waiting for another workspace to finish %s", name)
	})
	if err != nil {
		if ctx.Err() == nil {
			caller.Note(ctx, "the set-up cache cannot be used: %v", err)
		}
		return run()
	}
	defer entry.Unlock()
	switch err := s.restore(ctx, setup, entry); {
	case err == nil:
		return api.Step{Cached: true, Summary: "taken from the cache"}
	case ctx.Err() != nil:
		return broken(err)
	case !errors.Is(err, errNoEntry):
		caller.Note(ctx, "the cached outputs of %s could not be used: %v", name, err)
		entry.Drop()
		if err := s.clear(ctx, setup); err != nil {
			return broken(err)
		}
		return run()
	case !s.Pristine():
		entry.Unlock()
		return run()
	}
	step := run()
	if step.ExitCode == 0 {
		if err := s.fill(ctx, setup, entry); err != nil && ctx.Err() == nil {
			caller.Note(ctx, "the outputs of %s were not cached: %v", name, err)
		}
	}
	return step
}

var errNoEntry = errors.New("the cache has no such entry")

func (s *setups) restore(ctx context.Context, setup contract.Setup, entry *setupcache.Entry) error {
	present, _, err := s.outputs(ctx, setup)
	if err != nil {
		return err
	}
	archive, err := entry.Open(s.Lease.Record().Dir, len(present) > 0)
	if errors.Is(err, fs.ErrNotExist) {
		return errNoEntry
	} else if err != nil {
		return err
	}
	defer archive.Close()
	entry.Unlock()
	if err := s.clear(ctx, setup); err != nil {
		return err
	}
	return s.files().Untar(ctx, ".", archive)
}

func (s *setups) clear(ctx context.Context, setup contract.Setup) error {
	outputs, _, err := s.outputs(ctx, setup)
	for _, output := range outputs {
		err = errors.Join(err, s.files().RemoveAll(ctx, output))
	}
	return err
}

func (s *setups) fill(ctx context.Context, setup contract.Setup, entry *setupcache.Entry) error {
	caller.Status(ctx, "caching %s", strings.Join(setup.Outputs, ", "))
	outputs, missing, err := s.outputs(ctx, setup)
	if err != nil {
		return err
	} else if len(missing) > 0 {
		return errors.New("it did not make " + strings.Join(missing, ", "))
	}
	archive, err := s.files().Tar(ctx, ".", outputs...)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := entry.Fill(archive, string(s.Lease.Record().Dir), s.Uncacheable(ctx)); err != nil {
		return err
	}
	// Nobody else can read the entry before it is unlocked.
	if !s.Pristine() {
		entry.Drop()
		return errors.New("another command ran in the workspace meanwhile")
	}
	return nil
}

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
		_, err := s.nextKey(ctx, earlier)
		if err != nil {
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

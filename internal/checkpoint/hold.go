package checkpoint

import (
	"context"
	"slices"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
)

// hold follows a scan, and adds to the pending changes the files that were
// passed over although they have to be held: those that the caller names, and
// those that the log has just written. It costs nothing unless there are some.
func (l *Log) hold(ctx context.Context, states []git.State, how taking) error {
	paths := slices.Clone(how.hold)
	for _, f := range how.known {
		paths = append(paths, f.path)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !l.passedOver(path) })
	if len(paths) == 0 {
		return nil
	}
	if !l.tree.loaded {
		if err := l.observe(ctx, states, false); err != nil {
			return err
		}
	}
	request := l.request()
	request.Hold = paths
	err := l.scan(ctx, request)
	l.tree.loaded = err == nil
	return err
}

// passedOver reports whether a file is left out only to save space.
func (l *Log) passedOver(path string) bool {
	skip := l.seen(path).Skip
	return skip == scan.TooLarge || skip == scan.OverBudget
}

// unheld returns those of some paths whose content the latest checkpoint lacks.
func (l *Log) unheld(paths []string) (lacking []string) {
	for _, path := range paths {
		_, changed := l.tree.pending[path]
		if changed || irreplaceable(l.present.at(path).Skip) {
			lacking = append(lacking, path)
		}
	}
	return lacking
}

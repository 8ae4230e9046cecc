package checkpoint

import (
	"context"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
)

// Vacate is for berth itself deleting or moving a directory, right after a
// checkpoint. It returns the paths beneath it that checkpoints might skip, for
// [Options.Hold]. Whole caches are kept as by [Log.Protect] instead, until done
// is called.
func (l *Log) Vacate(ctx context.Context, dir string) (hold []string, done func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err = l.begin(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, path := range pathsWhere(l.history.skipped, irreplaceable) {
		if !within(path, dir) {
			continue
		}
		if !forSize(l.history.skipped[path]) {
			return nil, nil, fault.New(fault.Unsaved, "undo could not bring %s back, so nothing was changed",
				git.Quote(path)).
				WithHint("if you can do without it, use a command in the workspace")
		}
		hold = append(hold, path)
	}
	// A large file that is held here would be skipped under another name.
	addLarge := func(path string) {
		v := l.history.present.at(path)
		if within(path, dir) && v.HasBytes() && v.Size > int64(l.config.Limits.MaxFileSize) {
			hold = append(hold, path)
		}
	}
	for path := range l.history.present.differs {
		addLarge(path)
	}
	for _, r := range l.history.present.base.records() {
		addLarge(r.Path)
	}
	if l.history.cacheAbove(dir) {
		records, err := l.tree.listTree(ctx, dir)
		if err != nil {
			return nil, nil, err
		}
		for _, r := range records {
			if r.Kind != scan.Other && within(r.Path, dir) {
				hold = append(hold, r.Path)
			}
		}
	}
	return hold, l.protect(ctx, func(folder string, _ bool) bool { return within(folder, dir) }, ""), nil
}

func (hs *history) cacheAbove(path string) bool {
	for dir := scan.Parent(path); dir != ""; dir = scan.Parent(dir) {
		if hs.present.at(dir).Skip == scan.Rebuildable {
			return true
		}
	}
	return false
}

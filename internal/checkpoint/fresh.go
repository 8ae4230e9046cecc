package checkpoint

import (
	"context"
	"iter"
	"slices"

	"github.com/berth/berth/internal/scan"
)

// Fresh says that nobody else has the tree yet, and that it differs from its
// baseline only at and beneath the placed paths. Until [Log.Watch], scans look
// only there and at what the log itself writes.
func (l *Log) Fresh(placed []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fresh = scan.Request{Partial: true, Paths: slices.Clone(placed)}
}

// touch adds to the paths at which a fresh tree may differ.
func (l *Log) touch(paths iter.Seq[string]) {
	if l.fresh.Partial {
		l.fresh.Paths = slices.AppendSeq(l.fresh.Paths, paths)
	}
}

// Watch is for when the tree is handed out. It starts the first whole scan, which
// sets up the watcher and which nobody should have to wait for.
func (l *Log) Watch(ctx context.Context) {
	l.mu.Lock()
	l.fresh = scan.Request{}
	go func() {
		defer l.mu.Unlock()
		if l.history != nil {
			_ = l.observe(context.WithoutCancel(ctx), l.latest().States, false) // the next use tries again, and reports
		}
	}()
}

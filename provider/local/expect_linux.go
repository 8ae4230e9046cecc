package local

import (
	"bytes"
	"os"
	"sync"

	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/provider"
)

// expected has the first stages that were started ahead of their Provision, by
// provider directory. One does nothing until it is told its view, and ends with
// its stream, so it needs no record.
type expected struct {
	mu      sync.Mutex
	waiting map[string]func() waiter
}

type waiter struct {
	// stream is nil if the stage could not be started.
	*stream
	// mounts are the host's, of which its namespace has a copy.
	mounts []byte
}

func hostMounts() []byte {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	return table
}

// Expect says that a place is going to be provisioned, so that the start of its
// guest's program need not be waited for. Whatever goes wrong here is left for
// Provision to meet. Cancel ends a guest that has not been used.
func (l *platform) Expect(at provider.Place, level string) (cancel func()) {
	p := &place{dir: providerDir(at)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == nil {
		l.waiting = map[string]func() waiter{}
	}
	if (level == "" || level == sandbox.Namespaces) && l.waiting[p.dir] == nil && os.MkdirAll(p.dir, 0o700) == nil {
		l.waiting[p.dir] = sync.OnceValue(func() (w waiter) {
			if run, err := firstStage(p, provider.Spec{}, l.mapping()); err == nil {
				w.mounts = hostMounts()
				w.stream, _ = run.fork(p)
			}
			return w
		})
		go l.waiting[p.dir]()
	}
	return func() {
		if unused := l.arrive(p.dir); unused != nil {
			_ = unused.Close()
		}
	}
}

// arrive takes the first stage that waits in a directory, if it is still as good
// as a new one.
func (e *expected) arrive(dir string) *stream {
	e.mu.Lock()
	started := e.waiting[dir]
	delete(e.waiting, dir)
	e.mu.Unlock()
	if started == nil {
		return nil
	}
	w := started()
	if w.stream != nil && !bytes.Equal(w.mounts, hostMounts()) {
		_ = w.Close()
		return nil
	}
	return w.stream
}

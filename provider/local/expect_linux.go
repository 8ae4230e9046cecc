package local

import (
	"bytes"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

// expected has the first stages that were started ahead of their Provision, by
// the identity of their provider directory. One does nothing until it is sent its
// mounts, and ends with its stream, so it needs no record.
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

// identify names a directory in a way that outlasts a spare's renaming.
func identify(dir string) string {
	var st unix.Stat_t
	if unix.Stat(dir, &st) != nil {
		return dir
	}
	return fmt.Sprint(st.Dev, st.Ino)
}

func hostMounts() []byte {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	return table
}

// Expect starts the first stage of a guest ahead of its Provision, which then
// need not wait for the program to load. It reports no failure: Provision tries
// again. Cancel ends a guest that has not been used.
func (l *platform) Expect(at provider.Place, level string) (cancel func()) {
	p := &stateDir{dir: hostfs.StateDir(at)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == nil {
		l.waiting = map[string]func() waiter{}
	}
	wanted := (level == "" || level == sandbox.Namespaces) && os.MkdirAll(p.dir, 0o700) == nil
	key := identify(p.dir)
	if wanted && l.waiting[key] == nil {
		l.waiting[key] = sync.OnceValue(func() (w waiter) {
			if run, err := firstStage(p, provider.Spec{}, l.mapping()); err == nil {
				w.mounts = hostMounts()
				w.stream, _ = run.fork(p)
			}
			return w
		})
		go l.waiting[key]()
	}
	return func() {
		if unused := l.takeWaiting(key); unused != nil {
			_ = unused.Close()
		}
	}
}

// takeWaiting takes the first stage that waits in a directory, if it is still as good
// as a new one.
func (e *expected) takeWaiting(key string) *stream {
	e.mu.Lock()
	started := e.waiting[key]
	delete(e.waiting, key)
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

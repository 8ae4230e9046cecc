package local

import (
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
	streams map[string]<-chan *stream
}

// Expect says that a place is about to be provisioned, so that the start of its
// guest's program can overlap the caller's own work. Whatever goes wrong here
// is left for Provision to meet. The caller must call cancel afterwards.
func (l *platform) Expect(at provider.Place, level string) (cancel func()) {
	if level != "" && level != sandbox.Namespaces {
		return func() {}
	}
	p, started := &place{dir: providerDir(at)}, make(chan *stream, 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.streams == nil {
		l.streams = map[string]<-chan *stream{}
	}
	l.streams[p.dir] = started
	made := os.MkdirAll(p.dir, 0o700) == nil
	go func() {
		defer close(started)
		if run, err := firstStage(p, provider.Spec{}, l.mapping()); made && err == nil {
			s, _ := run.fork(p)
			started <- s
		}
	}()
	return func() {
		if unused := l.arrive(p.dir); unused != nil {
			_ = unused.Close()
		}
	}
}

// arrive takes the first stage that waits in a directory, or returns nil.
func (e *expected) arrive(dir string) *stream {
	e.mu.Lock()
	started := e.streams[dir]
	delete(e.streams, dir)
	e.mu.Unlock()
	if started == nil {
		return nil
	}
	return <-started
}

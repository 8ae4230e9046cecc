package scan

import (
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/stamp"
)

// prescan looks at every path as a whole walk would, but on all cores, because it
// records nothing. It only points the walk to whatever is not plainly as it was.
type prescan struct {
	*walk
	group errgroup.Group

	hinting sync.Mutex
	hints   *hint
}

// prescan replaces a hint to look everywhere with hints that come to the same.
func (w *walk) prescan(root folder, hints *hint) {
	s := &prescan{walk: w, hints: hints}
	hints.deep = false
	s.group.SetLimit(runtime.GOMAXPROCS(0))
	s.group.Go(func() error {
		s.visitDir(root, "", w.root.dir, w.buffer)
		return nil
	})
	_ = s.group.Wait() // a failure becomes a hint, and so the walk's to judge
}

func (s *prescan) suspect(path string) {
	s.hinting.Lock()
	defer s.hinting.Unlock()
	s.hints.add(path).deep = true
}

func (s *prescan) visitDir(f folder, path string, d *directory, buffer []byte) {
	names, listing, err := s.list(f, d, buffer)
	if err != nil || s.ctx.Err() != nil || d.trackedOnly || !d.listed && path != "" && s.mayBeCache(path, names) {
		s.suspect(path)
		return
	}
	entries, found := d.entries(), 0
	for _, name := range names {
		n := entries[name]
		if n != nil {
			found++
		}
		if n == nil || !s.unchanged(f, path, name, n, buffer) {
			s.suspect(join(path, name))
		}
	}
	switch {
	case found < len(entries):
		for _, name := range d.lacking(names) {
			s.suspect(join(path, name))
		}
	case found == len(names):
		d.stamp = listing
	}
}

// unchanged judges an entry itself, and visits what is in it.
func (s *prescan) unchanged(f folder, dir, name string, n *node, buffer []byte) bool {
	st, err := f.lstat(name)
	switch e := outline(&st); {
	case err != nil || e.Kind != n.Kind || n.Skip != Held:
		return false
	case e.Kind == File:
		return n.stamp != 0 && n.stamp == stamp.Settled(&st, s.now) && st.Nlink == 1
	case e.Kind != Dir || e != n.Entry || e.Mode&mayList != mayList:
		return false
	}
	inner, err := f.open(name, &st, mayList, unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	descend := func(buffer []byte) {
		defer inner.close()
		s.visitDir(inner, join(dir, name), n.dir, buffer)
	}
	if !s.group.TryGo(func() error {
		descend(make([]byte, 8<<10))
		return nil
	}) {
		descend(buffer)
	}
	return true
}

package scan

import (
	"os"
	"path/filepath"
	"strings"
)

// Sentry tells which paths of a tree have changed, for a caller that keeps
// something derived from the tree and no listing of it. It hears of a write
// through a mapping only once the file is closed, and not at all of one through
// a name outside the tree. A nil sentry vouches for nothing.
type Sentry struct {
	root    string
	watcher *watcher
	// lost is true once there has been a change that it cannot name.
	lost bool
	// at is the directory that was at root.
	at os.FileInfo
}

// NewSentry watches nothing yet. It returns nil where changes cannot be heard.
func NewSentry(root string) *Sentry {
	at, err := os.Stat(root)
	if err != nil {
		return nil
	}
	if w := newWatcher(root, 0); w != nil {
		return &Sentry{root: root, watcher: w, at: at}
	}
	return nil
}

// Moved tells a sentry where its tree has been moved to.
func (s *Sentry) Moved(root string) {
	if s != nil {
		s.root = root
	}
}

// Follow is [Sentry.Moved] that also drops what has been heard. It reports
// whether the directories that the sentry watched are watched still.
func (s *Sentry) Follow(root string) bool {
	s.Moved(root)
	_, ok := s.Changed()
	return ok
}

// Watch adds a directory's own entries, and reports whether it could.
func (s *Sentry) Watch(dir string) bool {
	if s != nil && !s.lost && s.watcher.add(filepath.Join(s.root, dir), dir, 0) == 0 {
		s.lost = true
	}
	return s != nil && !s.lost
}

// Changed returns the paths at or beneath which something has happened since
// the last call. Once ok has been false it stays so.
func (s *Sentry) Changed() (paths []string, ok bool) {
	if s == nil {
		return nil, false
	}
	var hints hint
	s.watcher.drain(&hints)
	now, err := os.Stat(s.root)
	s.lost = s.lost || hints.deep || err != nil || !os.SameFile(s.at, now)
	var list func(path string, h *hint)
	list = func(path string, h *hint) {
		if path != "" && (h.deep || len(h.children) == 0) {
			paths = append(paths, path)
			return
		}
		for name, inner := range h.children {
			list(join(path, name), inner)
		}
	}
	list("", &hints)
	return paths, !s.lost
}

// ChangedIn is [Sentry.Changed] for what lies beneath one of its directories,
// which is given by its absolute path.
func (s *Sentry) ChangedIn(dir string) (paths []string, ok bool) {
	all, ok := s.Changed()
	for _, path := range all {
		path = filepath.Join(s.root, path)
		if inside, beneath := strings.CutPrefix(path, dir+"/"); beneath {
			paths = append(paths, inside)
		} else if strings.HasPrefix(dir+"/", path+"/") {
			ok = false
		}
	}
	return paths, ok
}

// Close gives the watches back.
func (s *Sentry) Close() {
	if s != nil {
		s.watcher.close()
	}
}

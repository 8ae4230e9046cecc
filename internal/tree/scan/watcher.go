package scan

import (
	"os"
	"path/filepath"
	"strings"
)

// Watcher tells which paths of a tree have changed, for a caller that keeps
// something derived from the tree and no listing of it. It hears of a write
// through a mapping only once the file is closed, and not at all of one through
// a name outside the tree. A nil watcher proves nothing.
type Watcher struct {
	root     string
	notifier *notifier
	// lost is true once there has been a change that it cannot name.
	lost bool
	// at is the directory that was at root.
	at os.FileInfo
}

// NewWatcher watches nothing yet. It returns nil where changes cannot be heard.
func NewWatcher(root string) *Watcher {
	at, err := os.Stat(root)
	if err != nil {
		return nil
	}
	if w := newNotifier(root, 0); w != nil {
		return &Watcher{root: root, notifier: w, at: at}
	}
	return nil
}

// Moved tells a watcher where its tree has been moved to.
func (s *Watcher) Moved(root string) {
	if s != nil {
		s.root = root
	}
}

// Follow is [Watcher.Moved] that also drops what has been heard. It reports
// whether the directories that the watcher watched are watched still.
func (s *Watcher) Follow(root string) bool {
	s.Moved(root)
	_, ok := s.Changed()
	return ok
}

// Watch adds a directory's own entries, and reports whether it could.
func (s *Watcher) Watch(dir string) bool {
	if s != nil && !s.lost && s.notifier.add(filepath.Join(s.root, dir), dir, 0) == 0 {
		s.lost = true
	}
	return s != nil && !s.lost
}

// Changed returns the paths at or beneath which something has happened since
// the last call. Once ok has been false it stays so.
func (s *Watcher) Changed() (paths []string, ok bool) {
	if s == nil {
		return nil, false
	}
	var hints hint
	s.notifier.drain(&hints)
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

// ChangedIn is [Watcher.Changed] for what lies beneath one of its directories,
// which is given by its absolute path.
func (s *Watcher) ChangedIn(dir string) (paths []string, ok bool) {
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
func (s *Watcher) Close() {
	if s != nil {
		s.notifier.close()
	}
}

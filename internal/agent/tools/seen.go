package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/protocol/wire"
)

// seen remembers the version of each file that a session last read or wrote.
// Whatever happened since, a change hashes the file again and compares, so a
// command that left it alone never costs the model a second read, unless it had
// reserved the file.
type seen struct {
	// journal, if set, is a file that lets the session outlast this process.
	// Losing it only means reading again, so its errors are ignored.
	journal string

	mu       sync.Mutex
	versions map[string]string
	entries  int
}

func (s *seen) load() {
	if s.versions != nil {
		return
	}
	s.versions = map[string]string{}
	text, _ := os.ReadFile(s.journal)
	for line := range strings.Lines(string(text)) {
		var path, version string
		if _, err := fmt.Sscanf(line, "%q %q\n", &path, &version); err == nil {
			s.versions[path] = version
		}
		s.entries++
	}
}

func (s *seen) version(path string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load()
	return s.versions[path]
}

// invalidate has the files at or beneath some paths read again before they are changed.
func (s *seen) invalidate(paths []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load()
	for name := range s.versions {
		covers := func(dir string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }
		if slices.ContainsFunc(paths, covers) {
			s.record(name, wire.SeenBeforeProcess)
		}
	}
}

func (s *seen) note(path, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load()
	s.record(path, version)
}

func (s *seen) record(path, version string) {
	if s.versions[path] == version {
		return
	}
	s.versions[path] = version
	if s.journal == "" {
		return
	}
	write, flags := map[string]string{path: version}, os.O_APPEND
	s.entries++
	if s.entries > 1000+2*len(s.versions) {
		write, flags, s.entries = s.versions, os.O_TRUNC, len(s.versions)
	}
	var text []byte
	for path, version := range write {
		text = fmt.Appendf(text, "%q %q\n", path, version)
	}
	// Not MkdirAll: that would bring back the directory of a removed workspace.
	_ = os.Mkdir(filepath.Dir(s.journal), 0o700)
	if file, err := os.OpenFile(s.journal, os.O_WRONLY|os.O_CREATE|flags, 0o600); err == nil {
		_, _ = file.Write(text)
		_ = file.Close()
	}
}

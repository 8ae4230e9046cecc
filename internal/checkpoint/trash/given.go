package trash

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/state/record"
)

func givenDir(dir record.Dir) string { return filepath.Join(dir.Host(), "home-files") }

// NoteGiven says that berth has put a file into the sandbox's home, and would do so
// again. While the file has that content, it is no reason to keep anything.
func NoteGiven(dir record.Dir, name string, content []byte) error {
	file := filepath.Join(givenDir(dir), name)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return os.WriteFile(file, content, 0o600)
}

// asGiven lists the files of a home that are as [NoteGiven] was told.
func asGiven(dir record.Dir, home *os.Root) (names []string) {
	given := os.DirFS(givenDir(dir))
	_ = fs.WalkDir(given, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		was, _ := fs.ReadFile(given, name)
		if now, _, err := confined.ReadFile(home, name, int64(len(was))+1); err == nil && bytes.Equal(was, now) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

package lifecycle

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/berth/berth/fault"
)

// realPath resolves a directory that the caller named.
func realPath(dir string) (string, error) {
	path, err := filepath.Abs(dir)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", fault.New(fault.Invalid, "the directory %s does not exist", dir).WithHint("name a directory in a git repository")
	} else if err != nil {
		return "", fault.New(fault.Invalid, "the directory %s cannot be used: %w", dir, err).WithHint("name a directory in a git repository")
	}
	return path, nil
}

package git

import (
	"context"
	"io"
	"io/fs"
)

// Change is a path that differs from the raw tree as it was created.
type Change struct {
	// Path is slash-separated and relative to the workspace's root.
	Path string
	// Mode is that of a regular file, a symbolic link or a directory.
	Mode fs.FileMode
	// Deleted covers everything that was beneath the path too.
	Deleted bool
	// Open returns the raw bytes, or a link's target.
	Open func(context.Context) (io.ReadCloser, error)
	// Object may stand in for Open: a blob with those bytes, in the repository
	// of the innermost unit that holds the path.
	Object string
}

// Snapshot is a workspace at one checkpoint. It is all that is needed to turn
// the work into git trees, so git never has to look at a sandbox's files.
type Snapshot struct {
	// Units has each unit before those inside it.
	Units   []Unit
	States  []State
	Changes []Change
	// Skipped lists the files and directories that were not captured.
	Skipped []string
}

package statedir

import (
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/internal/state/record"
)

// CreatedFile is older than every file that was checked out in a directory. It
// has to move with the trees.
func CreatedFile(dir record.Dir) string { return filepath.Join(dir.Host(), "born") }

// MarkCreated is for before the first checkout. Repeating it changes nothing.
func MarkCreated(dir record.Dir) error {
	file, err := os.OpenFile(CreatedFile(dir), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// BeforeCheckout returns a time that is older than every file that was checked out
// in a directory, also for a tool that counts whole seconds; or zero if that is
// not known. Output that was built elsewhere must be no newer, or a build tool
// would take it to be made from these sources.
func BeforeCheckout(dir record.Dir) time.Time {
	info, err := os.Stat(CreatedFile(dir))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime().Add(-2 * time.Second)
}

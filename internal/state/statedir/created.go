package statedir

import (
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/internal/state/record"
)

// BirthFile is older than every file that was checked out in a directory. It
// has to move with the trees.
func BirthFile(dir record.Dir) string { return filepath.Join(dir.Host(), "born") }

// MarkBirth is for before the first checkout. Repeating it changes nothing.
func MarkBirth(dir record.Dir) error {
	file, err := os.OpenFile(BirthFile(dir), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// BeforeBirth returns a time that is older than every file that was checked out
// in a directory, also for a tool that counts whole seconds; or zero if that is
// not known. Output that was built elsewhere must be no newer, or a build tool
// would take it to be made from these sources.
func BeforeBirth(dir record.Dir) time.Time {
	info, err := os.Stat(BirthFile(dir))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime().Add(-2 * time.Second)
}

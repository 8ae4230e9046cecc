package gitdir

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/internal/tree/scan"
)

// Memo repeats a [Look] for as long as no path that it depended on has changed,
// at a tenth of the system calls. The zero value is ready to use.
type Memo struct {
	at     Location
	look   Look
	paths  []string
	stamps []uint64
}

// Look is [Dir.Look] on a directory that it opens only if it has to.
func (m *Memo) Look(at Location, last Look) (Look, error) {
	began := time.Now()
	if m.at == at && slices.Equal(m.stamps, stampAll(m.paths, began)) {
		return m.look, nil
	}
	*m = Memo{}
	return With(at, func(d *Dir) (Look, error) {
		d.consult(d.Path, "HEAD")
		d.consult(d.Path, "index")
		look := d.Look(last)
		// A path that changed during the look is too young for a stamp.
		stamps := stampAll(d.consulted, began)
		if look.Damage == 0 && look.Operation == "" && !look.Locked && !look.AnyLock && !slices.Contains(stamps, 0) &&
			scan.KeepsTimes(at.Path) {
			*m = Memo{at: at, look: look, paths: d.consulted, stamps: stamps}
		}
		return look, nil
	})
}

func stampAll(paths []string, now time.Time) []uint64 {
	stamps := make([]uint64, len(paths))
	for i, path := range paths {
		stamps[i] = scan.Stamp(path, now)
	}
	return stamps
}

// consult notes that an answer depends on what is at a path.
func (d *Dir) consult(dir, name string) { d.consulted = append(d.consulted, filepath.Join(dir, name)) }

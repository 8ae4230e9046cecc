package scan

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/stamp"
)

// Extent sums up some paths and all that is beneath them.
type Extent struct {
	// Bytes is at least what a tar archive of them takes.
	Bytes int64
	// Changed is the latest of their ctimes, in nanoseconds. Any later change makes
	// it greater.
	Changed int64
}

// Measure looks at paths beneath root, or with none at all that is in it. It reads
// no file, and fails if a part cannot be listed.
func Measure(root string, paths []string) (total Extent, _ error) {
	const perEntry = 3 << 10 // a tar header, an extended one and padding
	top, err := openRoot(root)
	if err != nil {
		return total, err
	}
	defer top.close()
	buffer := make([]byte, 8<<10)
	if len(paths) == 0 {
		if paths, err = top.names(buffer); err != nil {
			return total, err
		}
	}
	var add func(dir folder, name string) error
	add = func(dir folder, name string) error {
		st, err := dir.lstat(name)
		if err != nil {
			return unlessGone(err)
		}
		total.Bytes += perEntry + outline(&st).Size
		total.Changed = max(total.Changed, st.Ctim.Nano())
		if outline(&st).Kind != Dir {
			return nil
		}
		inner, err := dir.open(name, &st, mayList, unix.O_DIRECTORY)
		if err != nil {
			return unlessGone(err)
		}
		defer inner.close()
		names, err := inner.names(buffer)
		for i := 0; err == nil && i < len(names); i++ {
			err = add(inner, names[i])
		}
		return unlessGone(err)
	}
	for _, path := range paths {
		if err := unlessGone(top.at(path, mayList, add)); err != nil {
			return total, err
		}
	}
	// The file clock has to move on, or the next write could get the same time.
	time.Sleep(min(stamp.Tick, stamp.Tick-time.Since(time.Unix(0, total.Changed))))
	return total, nil
}

func unlessGone(err error) error {
	if gone(err) {
		return nil
	}
	return err
}

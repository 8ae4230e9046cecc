package trash

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// Limits bound the caches of all bins.
type Limits struct {
	Keep   time.Duration
	Budget int64
}

// Expire discards the caches that are too old, and then the oldest while they are
// over the budget, though never the latest for that. Sites are the directories
// above those that hold workspaces' directories. It returns the bytes freed.
func Expire(sites []string, limits Limits, discard func(path string) error) (freed int64, err error) {
	type caches struct {
		bin   string
		since time.Time
	}
	var all []caches
	for _, site := range sites {
		bins, _ := os.ReadDir(filepath.Join(site, binsDir)) // most have none
		for _, entry := range bins {
			bin := filepath.Join(site, binsDir, entry.Name())
			index, missing := os.Stat(filepath.Join(bin, cachesSection, indexFile))
			if missing == nil && exists(filepath.Join(bin, filledFile)) {
				all = append(all, caches{bin, index.ModTime()})
			}
		}
	}
	slices.SortFunc(all, func(a, b caches) int { return b.since.Compare(a.since) })
	room := limits.Budget
	for i, c := range all {
		expired := filepath.Join(c.bin, cachesSection)
		size := sizeOf(expired)
		room -= size
		if time.Since(c.since) < limits.Keep && (i == 0 || room >= 0) {
			continue
		}
		if !exists(filepath.Join(c.bin, homeSection)) {
			expired = c.bin
		}
		if failure := discard(expired); failure != nil {
			err = errors.Join(err, failure)
		} else {
			freed += size
		}
	}
	return freed, err
}

// sizeOf measures a section once. A part that cannot be read counts as empty.
func sizeOf(section string) int64 {
	note := filepath.Join(section, "size")
	text, _ := os.ReadFile(note)
	size, err := strconv.ParseInt(string(text), 10, 64)
	if err == nil {
		return size
	}
	_ = filepath.Walk(filepath.Join(section, filesDir), func(_ string, info fs.FileInfo, _ error) error {
		if info != nil {
			size += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	_ = os.WriteFile(note, strconv.AppendInt(nil, size, 10), 0o600)
	return size
}

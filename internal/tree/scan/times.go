package scan

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/tree/ignore"
)

// Times has the modification times of files, in nanoseconds since 1970.
type Times map[string]int64

// Encode encodes times. The encoding is stored. Two, joined, are an encoding in
// which the later wins.
func (t Times) Encode() (b []byte) {
	for _, path := range slices.Sorted(maps.Keys(t)) {
		b = binary.AppendUvarint(AppendString(b, path), uint64(t[path]))
	}
	return b
}

// Decode adds what Encode wrote.
func (t Times) Decode(data string) error { return t.decode(data, math.MaxInt) }

func (t Times) decode(data string, most int) error {
	d := NewDecoder(data)
	for d.More() {
		if len(t) == most {
			return tooMany("has over %d paths", most)
		}
		path, modified := d.Path(), d.Uint()
		t[path] = int64(modified)
	}
	return d.Err()
}

// TakeTimes returns the times that scans have found changed since the last call,
// whether or not the files' bytes have.
func (s *Scanner) TakeTimes() Times {
	s.mu.Lock()
	defer s.mu.Unlock()
	times := s.times
	s.times = Times{}
	return times
}

func (s *Scanner) noteTime(n *node, path string, st *unix.Stat_t) {
	modified := st.Mtim.Nano()
	if n != nil && n.Kind == File && n.modified != modified {
		n.modified, s.times[path] = modified, modified
	}
}

// Role is what a rewrite has to do with a path. The values are not stored.
type Role uint8

// The roles.
const (
	// Written is a file that has just been written.
	Written Role = iota
	// Kept is a file that was left alone, and is as it was at the time that the
	// rewrite goes back to.
	Kept
	// Later is a file that was left alone, and has changed since that time.
	Later
	// Altered is a directory that has gained or lost an entry.
	Altered
)

// Dated is a path's rank in the order that [Scanner.Redate] brings about.
type Dated struct {
	Path string
	Role Role
	// Time only orders the paths.
	Time    int64
	Tracked bool
}

// EncodeDated encodes a list for [DecodeDated].
func EncodeDated(list []Dated) (b []byte) {
	for _, d := range list {
		tracked := byte(0)
		if d.Tracked {
			tracked = 1
		}
		b = binary.AppendUvarint(append(AppendString(b, d.Path), byte(d.Role), tracked), uint64(d.Time))
	}
	return b
}

// DecodeDated reverses EncodeDated.
func DecodeDated(data string) (list []Dated, _ error) {
	d := NewDecoder(data)
	for d.More() {
		list = append(list, Dated{Path: d.Path(), Role: Role(d.Uint()), Tracked: d.Uint() != 0, Time: int64(d.Uint())})
	}
	return list, d.Err()
}

// A class says how likely a file is to be a build's output and not its source.
// It decides only where times cannot.
type class int

const (
	tracked class = iota
	untracked
	ignored
)

type ranked struct {
	Dated
	class class
}

// Redate gives files new modification times, so that a build tool which compares
// times is not misled by a rewrite.
//
// Which files are sources is not known. A written source has to be newer than all
// that was built from the version it replaced, wherever that is; and a written
// output that was out of date has to stay older than its sources. So the written
// files get the present time, in the order that they had, and the files that came
// after them get it too, in their order. What was up to date then still is.
func (s *Scanner) Redate(list []Dated) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	root, err := openRoot(s.options.Root)
	if err != nil {
		return err
	}
	defer root.close()
	files := arrange(s.classify(root, list))
	start := startTime(root, files)
	for _, d := range list {
		if d.Role == Altered {
			s.date(root, ranked{Dated: d}, start)
		}
	}
	times := spread(files, start)
	// The last go first, so that no output passes its source on the way.
	for i, f := range slices.Backward(files) {
		s.date(root, f, times[i])
	}
	if len(times) > 0 && start.Nanosecond() != 0 {
		awaitFileClock(times[len(times)-1])
	}
	return nil
}

func (s *Scanner) classify(root folder, list []Dated) (files []ranked) {
	var outside *ignore.Rules
	for _, worktree := range s.options.Worktrees {
		outside = outside.With(worktree.Path, worktree.Excludes)
	}
	rules := ignore.NewTree(outside, func(path string) ([]byte, error) { return root.readPath(path, maxIgnoreFile) })
	for _, d := range list {
		switch {
		case d.Role == Altered:
		case d.Tracked:
			files = append(files, ranked{d, tracked})
		case rules.Ignored(d.Path, false):
			files = append(files, ranked{d, ignored})
		default:
			files = append(files, ranked{d, untracked})
		}
	}
	return files
}

// arrange returns the files that get a new time, oldest first.
//
// A later file may be the source of a written one, or have been built from the
// version that one replaced. It counts as a source unless it is ignored, or is
// more like an output than every written file. Otherwise it stays, and so does
// what may be built from it.
func arrange(files []ranked) []ranked {
	written, staying := tracked, ignored+1
	for _, f := range files {
		if f.Role == Written {
			written = max(written, f.class)
		}
	}
	for _, f := range files {
		if f.Role == Later && (f.class > written || f.class == ignored) {
			staying = min(staying, f.class)
		}
	}
	files = slices.DeleteFunc(files, func(f ranked) bool { return f.Role != Written && f.class >= staying })
	slices.SortFunc(files, compareRanked)
	return files
}

// compareRanked puts an output before a source of the same time: it may have been
// built in the same tick, but earlier.
func compareRanked(a, b ranked) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(b.class, a.class))
}

// startTime returns a time after all that happened before the rewrite. Its
// fraction is zero if the file system counts whole seconds.
func startTime(root folder, files []ranked) time.Time {
	i := slices.IndexFunc(files, func(f ranked) bool { return f.Role == Written })
	if i < 0 {
		return time.Now()
	}
	var st unix.Stat_t
	err := root.at(files[i].Path, mayList, func(dir folder, name string) (err error) {
		st, err = dir.lstat(name)
		return err
	})
	switch {
	case err != nil:
		return time.Now()
	case st.Ctim.Nsec == 0:
		return time.Unix(st.Ctim.Unix())
	default:
		return time.Unix(st.Mtim.Unix()).Add(time.Microsecond)
	}
}

// spread returns a time for each of the arranged files. The few steps from an
// output to a source are wide enough for tools that count milliseconds.
func spread(files []ranked, start time.Time) []time.Time {
	const mostWide = 8
	times, wide, lastSource := make([]time.Time, len(files)), 0, 0
	at := start
	for i, f := range files {
		switch {
		case i > 0 && f.class < files[i-1].class && wide < mostWide:
			at, wide = at.Add(time.Millisecond), wide+1
		case i > 0 && compareRanked(f, files[i-1]) != 0:
			at = at.Add(time.Microsecond)
		}
		times[i] = at
		if f.class != ignored {
			lastSource = i
		}
	}
	// The make that comes with macOS counts whole seconds, as some file systems do.
	if runtime.GOOS == "darwin" || start.Nanosecond() == 0 {
		for i, f := range files[:lastSource] {
			if f.class == ignored {
				times[i] = times[i].Add(-2 * time.Second)
			}
		}
	}
	return times
}

// date passes over a path that has gone or is another user's. An ignored file
// keeps its standing with the scanner, so that a build need not be read again.
func (s *Scanner) date(root folder, f ranked, at time.Time) {
	_ = root.at(f.Path, mayList, func(dir folder, name string) error {
		before, err := dir.lstat(name)
		if err != nil {
			return err
		}
		// With both times, a watcher does not take it for a write.
		when := unix.NsecToTimespec(at.UnixNano())
		err = unix.UtimesNanoAt(dir.fd, name, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
		after, gone := dir.lstat(name)
		if err := errors.Join(err, gone); err != nil {
			return err
		}
		if n := s.find(f.Path); n != nil && f.class == ignored && n.stamp == stamp.Of(&before) && after.Mtim == when {
			n.stamp = stamp.Of(&after)
			s.noteTime(n, f.Path, &after)
		}
		return nil
	})
}

// awaitFileClock returns once a new write would get a later time, unless that is
// far off, as when a file server's clock is ahead.
func awaitFileClock(past time.Time) {
	deadline := time.Now().Add(time.Second)
	for past.Before(deadline) && !fileClock().After(past) && time.Now().Before(deadline) {
		time.Sleep(200 * time.Microsecond)
	}
}

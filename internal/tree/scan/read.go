package scan

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/stamp"
)

// chunkSize is the most bytes of a file that travel in one piece.
const chunkSize = 64 << 10

// ErrChanged says that a file went away or shrank while it was being read.
var ErrChanged = errors.New("the file changed while it was being read")

// SendFiles streams the bytes of files beneath root, for [NextFile]. Each is its
// size, then pieces with their lengths; an empty piece breaks it off.
func SendFiles(w io.Writer, root string, paths []string) error {
	top, err := openRoot(root)
	if err != nil {
		return err
	}
	defer top.close()
	out, buffer := bufio.NewWriterSize(w, chunkSize), make([]byte, chunkSize)
	for _, path := range paths {
		if err := top.send(out, path, buffer); err != nil {
			return err
		}
	}
	return out.Flush()
}

// send fails only if writing does.
func (f folder) send(w io.Writer, path string, buffer []byte) error {
	number := func(n int64) error { return binary.Write(w, binary.BigEndian, n) }
	file, left, err := f.openPath(path)
	if err != nil {
		return number(-1)
	}
	defer file.Close()
	err = number(left)
	for err == nil && left > 0 {
		n, _ := file.Read(buffer[:min(left, chunkSize)])
		err = number(int64(n))
		if n == 0 || err != nil {
			break
		}
		_, err = w.Write(buffer[:n])
		left -= int64(n)
	}
	return err
}

// NextFile returns the next file from SendFiles, which has to be read to its
// end or to ErrChanged. After ErrChanged, from either, the next file follows.
func NextFile(r io.Reader) (content io.Reader, size int64, err error) {
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, 0, err
	}
	if size < 0 {
		return nil, 0, ErrChanged
	}
	return &pieces{from: r, left: size}, size, nil
}

type pieces struct {
	from        io.Reader
	left, piece int64
	err         error
}

func (p *pieces) Read(b []byte) (n int, _ error) {
	if p.left == 0 {
		return 0, io.EOF
	}
	if p.err == nil && p.piece == 0 {
		p.err = binary.Read(p.from, binary.BigEndian, &p.piece)
		if p.err == nil && p.piece <= 0 {
			p.err = ErrChanged
		}
	}
	if p.err == nil {
		n, p.err = io.ReadFull(p.from, b[:min(int64(len(b)), p.piece, p.left)])
		p.left, p.piece = p.left-int64(n), p.piece-int64(n)
	}
	if errors.Is(p.err, io.EOF) {
		p.err = io.ErrUnexpectedEOF
	}
	return n, p.err
}

// List describes a path beneath root and all that is in it, with no limits and
// without reading any file. It fails if a part cannot be listed.
func List(root, path string) (records []Record, _ error) {
	top, err := openRoot(root)
	if err != nil {
		return nil, err
	}
	defer top.close()
	buffer := make([]byte, 8<<10)
	var list func(dir folder, path string) error
	list = func(dir folder, path string) error {
		r, err := dir.stat(baseName(path))
		records = append(records, Record{Path: path, Entry: r.Entry})
		if err != nil || r.Kind != Dir {
			return err
		}
		return dir.each(baseName(path), buffer, func(inner folder, name string) error {
			return list(inner, join(path, name))
		})
	}
	err = top.at(path, mayList, func(dir folder, _ string) error { return list(dir, path) })
	Sort(records)
	return records, err
}

// StampListings gives each directory among sorted records a stamp, if on disk it
// has just what they say. A scan then need not list it.
func StampListings(root string, records []Record) {
	counts, buffer := map[string]int{}, make([]byte, 64<<10)
	for _, r := range records {
		counts[Parent(r.Path)]++
	}
	for i, r := range records {
		if r.Kind != Dir {
			continue
		}
		now := time.Now()
		dir, err := openRoot(root + "/" + r.Path)
		if err != nil {
			continue
		}
		var st unix.Stat_t
		if unix.Fstat(dir.fd, &st) == nil {
			names, err := dir.names(buffer)
			unknown := func(name string) bool { return Find(records, join(r.Path, name)).Kind == Absent }
			if err == nil && len(names) == counts[r.Path] && !slices.ContainsFunc(names, unknown) {
				records[i].Stamp = stamp.Settled(&st, now)
			}
		}
		dir.close()
	}
}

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
		paths, err = top.names(buffer)
		if err != nil {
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
		return unlessGone(dir.each(name, buffer, add))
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

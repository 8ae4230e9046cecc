package process

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/clip"
)

// A segment's file is named HANDLE for the first and HANDLE.INDEX for the others. It
// is a row of frames: a kind, a length of four bytes, and that many bytes. Each is one
// write that does not wait for the disk, so it survives the end of the process. What
// a power cut tears off reads as a gap.
const (
	stdoutFrame = 'o'
	stderrFrame = 'e'
	// infoFrame holds an [api.Process] as JSON, in the first segment only.
	infoFrame   = 'i'
	frameHeader = 5

	// longestCommand bounds what is stored of a command.
	longestCommand = 4 << 10
)

func frameOf(stream api.OutputStream) byte {
	if stream == api.Stderr {
		return stderrFrame
	}
	return stdoutFrame
}

func abridged(command []string) []string {
	left := longestCommand
	for i, arg := range command {
		if len(arg) >= left {
			return append(slices.Clone(command[:i]), clip.Head(arg, left)+"…")
		}
		left -= len(arg) + 1
	}
	return command
}

func (s *spool) fileOf(seg *segment) string {
	if seg.index == 0 {
		return s.path
	}
	return s.path + "." + strconv.FormatInt(seg.index, 10)
}

// save adds a frame to a segment's file. A full disk fails no command: the segment
// then stays in memory.
func (s *spool) save(seg *segment, kind byte, data []byte) {
	size := int64(frameHeader + len(data))
	seg.size, s.size = seg.size+size, s.size+size
	if seg.unsaved = seg.unsaved || s.path == ""; seg.unsaved {
		return
	}
	frame := binary.BigEndian.AppendUint32(append(make([]byte, 0, size), kind), uint32(len(data)))
	seg.unsaved = s.appendTo(seg, append(frame, data...)) != nil
}

func (s *spool) appendTo(seg *segment, frame []byte) (err error) {
	if seg == s.last() && !s.closed {
		if s.file == nil {
			s.file, err = openSegment(s.fileOf(seg))
		}
		if err == nil {
			_, err = s.file.Write(frame)
		}
		return err
	}
	file, err := openSegment(s.fileOf(seg))
	if err != nil {
		return err
	}
	_, err = file.Write(frame)
	return errors.Join(err, file.Close())
}

func openSegment(path string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	file, err := os.OpenFile(path, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		// Not its parents, which would bring back a workspace that has been removed.
		_ = os.Mkdir(filepath.Dir(path), 0o700)
		return os.OpenFile(path, flags, 0o600)
	}
	return file, err
}

func (s *spool) remove(seg *segment) {
	if s.path != "" {
		_ = os.Remove(s.fileOf(seg)) // the next owner finds what is left, and tries again
	}
}

func (s *spool) runsOf(seg *segment) []run {
	if seg.runs != nil || s.path == "" {
		return seg.runs
	}
	return readSegment(s.fileOf(seg)).runs
}

// contents is what a segment's file holds, as far as that can be read.
type contents struct {
	runs []run
	info []byte
	// length counts the output, and size the bytes of whole frames.
	length, size int64
}

func readSegment(path string) (c contents) {
	rest, _ := os.ReadFile(path) // what cannot be read is a gap
	for len(rest) >= frameHeader {
		size := frameHeader + int64(binary.BigEndian.Uint32(rest[1:]))
		if size > int64(len(rest)) {
			break
		}
		switch data := rest[frameHeader:size]; rest[0] {
		case infoFrame:
			c.info = data
		case stdoutFrame:
			c.runs, c.length = appendRun(c.runs, api.Stdout, data), c.length+int64(len(data))
		case stderrFrame:
			c.runs, c.length = appendRun(c.runs, api.Stderr, data), c.length+int64(len(data))
		default:
			return c
		}
		rest, c.size = rest[size:], c.size+size
	}
	return c
}

// A stored process is one that an earlier supervisor left in the directory.
type stored struct {
	// info has no handle if the description cannot be read.
	info  api.Process
	spool *spool
}

// readSpools returns the closed spools in a directory. It changes nothing.
func readSpools(dir string) ([]stored, error) {
	if dir == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	spools := map[string]*spool{}
	for _, entry := range entries {
		handle, suffix, _ := strings.Cut(entry.Name(), ".")
		if spools[handle] == nil && handle != "" {
			spools[handle] = newSpool(filepath.Join(dir, handle))
		}
		index, _ := strconv.ParseInt(suffix, 10, 32)
		if index <= 0 || handle == "" {
			continue
		}
		if info, err := entry.Info(); err == nil {
			s := spools[handle]
			s.segments, s.size = append(s.segments, &segment{index: index, size: info.Size()}), s.size+info.Size()
		}
	}
	var all []stored
	for _, s := range spools {
		all = append(all, s.load())
	}
	return all, nil
}

func (s *spool) load() stored {
	slices.SortFunc(s.segments, func(a, b *segment) int { return int(a.index - b.index) })
	found, c := stored{spool: s}, readSegment(s.path)
	if json.Unmarshal(c.info, &found.info) != nil || found.info.Handle != filepath.Base(s.path) {
		found.info = api.Process{}
	}
	s.segments[0].size, s.size = c.size, s.size+c.size
	s.total, s.closed = found.info.OutputBytes, true
	if found.info.State != api.ProcessEnded {
		if s.last().index > 0 {
			c = readSegment(s.fileOf(s.last()))
		}
		s.total = max(s.total, segmentStart(s.last().index)+c.length)
	}
	return found
}

// mend cuts a torn frame off the first segment, so that another can follow.
func (s *spool) mend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.path != "" {
		_ = os.Truncate(s.path, s.segments[0].size) // without the file there is nothing torn
	}
}

package process

import (
	"encoding/json"
	"os"
	"slices"
	"sync"

	"github.com/berth/berth/api"
)

// Output is kept, and given up, a segment at a time. The first is small, and goes
// last: it says what the process was doing.
const (
	headSize    = 64 << 10
	segmentSize = 256 << 10
)

// A run is output of one stream. Its bytes never change.
type run struct {
	stream api.OutputStream
	data   []byte
}

// A segment has the output between two cursors, which follow from its index.
type segment struct {
	index int64
	// runs is nil once only the file has them.
	runs []run
	// size is what it counts against the budget.
	size int64
	// unsaved says that its file lacks some of it, so that it stays in memory.
	unsaved bool
}

func segmentStart(index int64) int64 {
	if index == 0 {
		return 0
	}
	return headSize + (index-1)*segmentSize
}

func segmentAt(cursor int64) int64 {
	if cursor < headSize {
		return 0
	}
	return 1 + (cursor-headSize)/segmentSize
}

// A spool keeps a process's output, in files if it can and otherwise in memory. One
// cursor counts the bytes of both streams, in the order of their arrival.
type spool struct {
	// path is the file of the first segment, or empty for no files.
	path string

	mu sync.Mutex
	// segments are in order. The first is always there, and others may be missing.
	segments []*segment
	// file is the last segment's, while that is being written.
	file   *os.File
	total  int64
	size   int64
	closed bool
	// grown, if anyone waits, is closed at the next write.
	grown chan struct{}
}

func newSpool(path string) *spool { return &spool{path: path, segments: []*segment{{}}} }

// write reports whether it began a segment, which is when the budget needs a look.
func (s *spool) write(stream api.OutputStream, data []byte) (began bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(data) > 0 {
		index := segmentAt(s.total)
		if s.last().index != index {
			s.seal()
			s.segments, began = append(s.segments, &segment{index: index}), true
		}
		n := min(int64(len(data)), segmentStart(index+1)-s.total)
		last := s.last()
		last.runs = appendRun(last.runs, stream, data[:n])
		s.save(last, frameOf(stream), data[:n])
		s.total, data = s.total+n, data[n:]
	}
	s.wake()
	return began
}

func appendRun(runs []run, stream api.OutputStream, data []byte) []run {
	if len(runs) == 0 || runs[len(runs)-1].stream != stream {
		runs = append(runs, run{stream: stream})
	}
	last := &runs[len(runs)-1]
	last.data = append(last.data, data...)
	return runs
}

func (s *spool) last() *segment { return s.segments[len(s.segments)-1] }

// describe records how the process stands. The last description counts.
func (s *spool) describe(info api.Process) {
	info.Command = abridged(info.Command)
	text, _ := json.Marshal(info) // it has nothing that cannot be encoded
	s.mu.Lock()
	defer s.mu.Unlock()
	s.save(s.segments[0], infoFrame, text)
}

// seal ends the writing of the last segment.
func (s *spool) seal() {
	last := s.last()
	if s.file != nil && s.file.Close() != nil { // a network file system reports only now
		last.unsaved = true
	}
	s.file = nil
	if !last.unsaved {
		last.runs = nil
	}
}

func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seal()
	s.closed = true
	s.wake()
}

func (s *spool) wake() {
	if s.grown != nil {
		close(s.grown)
		s.grown = nil
	}
}

// length counts all the output, kept or not.
func (s *spool) length() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}

// held is what the spool counts against the budget.
func (s *spool) held() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// shed gives up the oldest segments until it has freed so many bytes, and returns
// how many it has. It spares the first and, while the spool is open, the last two.
func (s *spool) shed(want int64) (freed int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spared := 3
	if s.closed {
		spared = 1
	}
	for freed < want && len(s.segments) > spared {
		freed += s.segments[1].size
		s.remove(s.segments[1])
		s.segments = slices.Delete(s.segments, 1, 2)
	}
	s.size -= freed
	return freed
}

// discard deletes the files, the first one last, since the others are found by it.
func (s *spool) discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seg := range slices.Backward(s.segments) {
		s.remove(seg)
	}
}

// A page is kept output with no gap in it.
type page struct {
	// dropped counts the bytes between the cursor and runs that are not kept.
	dropped int64
	runs    []run
	// next is the cursor after runs.
	next, total int64
	end         bool
}

func (s *spool) read(cursor int64, limit int) page {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := page{next: min(max(cursor, 0), s.total), total: s.total}
	if limit > 0 && out.next < s.total {
		s.fill(&out, int64(limit))
		if len(out.runs) == 0 {
			out.dropped, out.next = s.total-out.next, s.total
		}
	}
	out.end = s.closed && out.next == s.total
	return out
}

func (s *spool) fill(out *page, limit int64) {
	for _, seg := range s.segments {
		if segmentStart(seg.index+1) <= out.next {
			continue
		}
		at := segmentStart(seg.index)
		for _, r := range s.runsOf(seg) {
			start, end := at, at+int64(len(r.data))
			at = end
			switch {
			case end <= out.next:
				continue
			// An owner that had lost its lease may have written past the end.
			case start >= s.total, start > out.next && len(out.runs) > 0:
				return
			case start > out.next:
				out.dropped, out.next = start-out.next, start
			}
			n := min(min(end, s.total)-out.next, limit)
			out.runs = append(out.runs, run{r.stream, slices.Clip(r.data[out.next-start:][:n])})
			out.next, limit = out.next+n, limit-n
			if limit == 0 || out.next == s.total {
				return
			}
		}
	}
}

// past returns a channel that is closed once there may be output past a cursor, or
// there will be none.
func (s *spool) past(cursor int64) (news <-chan struct{}, already bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.total > cursor {
		return nil, true
	}
	if s.grown == nil {
		s.grown = make(chan struct{})
	}
	return s.grown, false
}

package search

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	chunkSize = 256 << 10
	// maxChunk bounds memory. A longer line, or for a multiline pattern a
	// longer file, is searched in pieces.
	maxChunk = 32 << 20
	// sniffSize is how far ripgrep looks for a NUL before it reports anything.
	sniffSize = 64 << 10
)

// scanner searches one file after another with the same buffers.
type scanner struct {
	*matcher
	buffer, lowered []byte
	next            []int
}

// chunks reads a text file in runs of whole lines, until visit returns false.
// It gives nothing of a binary file.
func (s *scanner) chunks(ctx context.Context, fd int, visit func(chunk []byte) bool) error {
	if s.buffer == nil {
		s.buffer = make([]byte, chunkSize)
	}
	for filled, first := 0, true; ctx.Err() == nil; {
		n, err := unix.Read(fd, s.buffer[filled:])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		// A regular file gives a short read only at its end.
		filled += n
		last, end := filled < len(s.buffer), filled
		if first && bytes.IndexByte(s.buffer[:min(filled, sniffSize)], 0) >= 0 {
			return nil
		}
		if !last {
			end = bytes.LastIndexByte(s.buffer, '\n') + 1
			if (end == 0 || s.multiline) && filled < maxChunk {
				s.buffer = slices.Grow(s.buffer, filled)[:2*filled]
				continue
			} else if end == 0 {
				end = filled
			}
		}
		chunk := s.buffer[:end]
		if first {
			chunk, first = bytes.TrimPrefix(chunk, []byte("\xef\xbb\xbf")), false
		}
		if s.multiline && bytes.Contains(chunk, []byte("\r\n")) {
			chunk = bytes.ReplaceAll(chunk, []byte("\r\n"), []byte("\n"))
		}
		if !visit(chunk) || last {
			return nil
		}
		filled = copy(s.buffer, s.buffer[end:filled])
	}
	return ctx.Err()
}

// matches reports, in order, the offset at which each matching line of a chunk
// starts and that of the match within it, until visit returns false.
func (s *scanner) matches(chunk []byte, visit func(line, column int) bool) {
	haystack := chunk
	if s.folded {
		s.lowered = lower(s.lowered, chunk)
		haystack = s.lowered
	}
	s.next = s.next[:0]
	for _, n := range s.needles {
		s.next = append(s.next, n.index(haystack, 0))
	}
	if s.multiline {
		if len(s.next) == 0 || slices.Min(s.next) < len(chunk) {
			s.spans(chunk, visit)
		}
		return
	}
	for from := 0; from < len(chunk); {
		start := from
		if len(s.next) > 0 {
			for i, n := range s.needles {
				if s.next[i] < from {
					s.next[i] = n.index(haystack, from)
				}
			}
			at := slices.Min(s.next)
			if at == len(chunk) {
				return
			}
			start += bytes.LastIndexByte(chunk[from:at], '\n') + 1
		}
		var line []byte
		line, from = lineAt(chunk, start)
		if match := s.re.FindIndex(line); match != nil && !visit(start, match[0]) {
			return
		}
	}
}

// spans reports every line that a match touches.
func (s *scanner) spans(chunk []byte, visit func(line, column int) bool) {
	const maxSpans = 100_000
	from := 0
	for _, match := range s.re.FindAllIndex(chunk, maxSpans) {
		if match[0] > from {
			from += bytes.LastIndexByte(chunk[from:match[0]], '\n') + 1
		}
		for from < len(chunk) && (from < match[1] || from <= match[0]) {
			if !visit(from, max(match[0]-from, 0)) {
				return
			}
			_, from = lineAt(chunk, from)
		}
	}
}

// lineAt returns a line without its ending, and where the next one starts.
func lineAt(chunk []byte, start int) (line []byte, next int) {
	line, _, _ = bytes.Cut(chunk[start:], []byte("\n"))
	return bytes.TrimSuffix(line, []byte("\r")), start + len(line) + 1
}

func (s *scanner) contains(ctx context.Context, fd int) (found bool) {
	_ = s.chunks(ctx, fd, func(chunk []byte) bool { // a file that cannot be read has no match
		s.matches(chunk, func(int, int) bool {
			found = true
			return false
		})
		return !found
	})
	return found
}

package private

import (
	"fmt"
	"io"
)

// bounds limit what one transfer takes from a guest, which could otherwise fill
// the host's disk or memory. docs/git.md states them.
type bounds struct {
	packObjects, packBytes   int64
	largeObjects, largeBytes int64
}

func (u *worktree) bounds() bounds {
	if u.config.bounds != nil {
		return *u.config.bounds
	}
	return bounds{packObjects: 4_000_000, packBytes: 4 << 30, largeObjects: 100_000, largeBytes: 16 << 30}
}

// tooLarge is not a [fault.Limit]: that would also stop the commands with which the
// user can make the transfer smaller.
type tooLarge struct {
	what string
	most int64
	unit string
}

func (e *tooLarge) Error() string {
	return fmt.Sprintf("%s come to more than the %d %s that berth takes at once", e.what, e.most, e.unit)
}

// refusal is remembered, so that each sync does not read up to the limit again.
type refusal struct {
	objects string
	reason  error
}

// boundedReader fails once more than most bytes have been read.
type boundedReader struct {
	from       io.Reader
	most, read int64
	what       string
	failure    error
}

func (b *boundedReader) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if b.read += int64(n); b.read > b.most {
		b.failure = &tooLarge{b.what, b.most, "bytes"}
		return 0, b.failure
	}
	return n, err
}

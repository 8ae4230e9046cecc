package workfile

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/guest/edit"
	"github.com/berth/berth/internal/protocol/wire"
)

// The limits of one view, in bytes.
const (
	// MaxLine is how much of one line is shown.
	MaxLine = 2000
	// MaxImage comes to 5 MB in base64, the most that model APIs take.
	MaxImage = 3_750_000
	maxView  = 50_000
	sniff    = 8192
)

// whole leaves out the character that a line was cut in.
func whole(l wire.Line) wire.Line {
	if l.Cut == 0 {
		return l
	}
	text := clip.TrimEnd(l.Text)
	return wire.Line{Text: text, Cut: l.Cut + int64(len(l.Text)-len(text))}
}

func contentVersion(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// statVersion stands in for the hash of a file that is too large to edit,
// which would take seconds to hash.
func statVersion(info fs.FileInfo) string { return strings.ReplaceAll(stamp.Text(info), " ", "-") }

// View reads lines in constant memory.
func (t Tree) View(ctx context.Context, r wire.ViewRequest) (wire.View, error) {
	file, info, err := t.Open(r.Path)
	if err != nil {
		return wire.View{}, err
	}
	defer file.Close()
	view := wire.View{Size: info.Size(), Version: statVersion(info)}
	hash, hashed := sha256.New(), info.Size() <= edit.MaxFile
	source := io.LimitReader(file, info.Size())
	if hashed {
		source = io.TeeReader(source, hash)
	}
	in := bufio.NewReaderSize(source, int(min(max(info.Size()+1, sniff), 256<<10)))
	switch head, _ := in.Peek(sniff); {
	case bytes.IndexByte(head, 0) < 0 && !bytes.HasPrefix(head, []byte("%PDF-")):
		if bytes.HasPrefix(head, []byte("\xef\xbb\xbf")) {
			_, _ = in.Discard(3)
		}
		err = readLines(ctx, &view, in, r)
	case info.Size() <= MaxImage:
		view.Binary, err = io.ReadAll(in)
	default:
		view.Binary = bytes.Clone(head)
	}
	if err == nil && hashed {
		_, err = io.Copy(io.Discard, source)
		view.Version = fmt.Sprintf("%x", hash.Sum(nil))
	}
	return view, err
}

func readLines(ctx context.Context, v *wire.View, in *bufio.Reader, r wire.ViewRequest) error {
	var (
		line   wire.Line
		used   int
		inside bool // a line longer than the buffer is under way
	)
	for reads := 0; ; reads++ {
		if reads%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if !inside && (len(v.Lines) == r.Count || used >= maxView) {
			_, err := in.Peek(1)
			v.More = err == nil
			return nil
		}
		part, err := in.ReadSlice('\n')
		ended := !errors.Is(err, bufio.ErrBufferFull)
		if ended && err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(part) == 0 && !inside {
			return nil
		}
		inside = !ended
		if v.Total+1 >= r.First {
			v.CRLF = v.CRLF || bytes.HasSuffix(part, []byte("\r\n"))
			if err == nil {
				part = bytes.TrimSuffix(part[:len(part)-1], []byte("\r"))
			}
			keep := min(len(part), MaxLine-len(line.Text))
			line.Text += string(part[:keep])
			line.Cut += int64(len(part) - keep)
			if ended {
				v.Lines, used, line = append(v.Lines, whole(line)), used+len(line.Text)+8, wire.Line{}
			}
		}
		if ended {
			v.Total++
		}
	}
}

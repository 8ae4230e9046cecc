package workfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/guest/edit"
	"github.com/berth/berth/internal/protocol/wire"
)

// Apply makes all of the changes or none. They must be to different files.
func (t Tree) Apply(changes []wire.Change) ([]wire.Changed, error) {
	tx := transaction{tree: t}
	defer tx.finish()
	results := make([]wire.Changed, len(changes))
	for i, c := range changes {
		var err error
		results[i], err = t.stage(&tx, c)
		if err != nil {
			return nil, unchanged(c.Path, err)
		}
	}
	return results, tx.commit()
}

// unchanged words an error for the model, which may read any errno.
func unchanged(path string, err error) error {
	known := fault.From(err)
	if errno, ok := errors.AsType[syscall.Errno](err); ok && known.Code == fault.Internal {
		known = fault.New(fault.Invalid, "%w", errno)
		if errors.Is(errno, fs.ErrPermission) || errno == syscall.EROFS {
			known.Code = fault.Denied
		}
	}
	if !strings.HasPrefix(known.Message, path+" ") {
		known.Message = path + ": " + known.Message
	}
	known.Message += "; nothing was changed"
	return known
}

// present is a file as it is before its change.
type present struct {
	info fs.FileInfo // nil when there is no file
	text string
}

func (t Tree) load(c wire.Change) (present, error) {
	file, info, err := t.Open(c.Path)
	if errors.Is(err, fs.ErrNotExist) {
		if c.Operation == wire.OpPut || c.Operation == wire.OpCreate || c.Operation == wire.OpReplace && c.Old == "" {
			return present{}, nil
		}
		return present{}, fault.New(fault.NotFound, "there is no such file")
	} else if err != nil {
		return present{}, err
	}
	defer file.Close()
	now, version := present{info: info}, statVersion(info)
	switch {
	case c.Operation == wire.OpCreate:
		return now, fault.New(fault.Exists, "it exists already").WithHint("update it instead, or use Write")
	case info.Size() <= edit.MaxFile:
		content := make([]byte, info.Size())
		if _, err := io.ReadFull(file, content); err != nil {
			return now, err
		}
		now.text, version = string(content), contentVersion(content)
	case c.Operation == wire.OpReplace || c.Operation == wire.OpPatch:
		return now, fault.New(fault.Limit, "it has %d bytes, and at most %d can be edited", info.Size(), edit.MaxFile).
			WithHint("change it with a command")
	}
	switch {
	case c.Blind:
	case c.Seen == "":
		return now, fault.New(fault.StaleRead, "it has not been read in this session").
			WithHint("Read it, then repeat the call")
	case c.Seen != version:
		return now, fault.New(fault.StaleRead, "it has changed since it was read").
			WithHint("Read it again, then repeat the call")
	}
	return now, nil
}

func (t Tree) stage(tx *transaction, c wire.Change) (wire.Changed, error) {
	if kind, _, _ := t.lstat(c.Path); kind == unix.S_IFLNK && c.Operation == wire.OpRemove {
		return wire.Changed{}, tx.remove(c.Path)
	}
	now, err := t.load(c)
	if err != nil {
		return wire.Changed{}, err
	}
	out := edit.Outcome{Text: c.Text}
	switch c.Operation {
	case wire.OpRemove:
		return wire.Changed{}, tx.remove(c.Path)
	case wire.OpReplace:
		out, err = edit.Replace(now.text, c.Old, c.Text, c.All)
	case wire.OpPatch:
		out, err = edit.ApplyHunks(now.text, c.Hunks)
	case wire.OpPut, wire.OpCreate:
		if !c.Blind {
			err = edit.Encodable(now.text, c.Text)
		}
		if strings.Contains(now.text, "\r\n") && !strings.Contains(c.Text, "\r\n") && strings.Contains(c.Text, "\n") {
			out.Notes = []string{"its lines ended in CRLF and now end in LF, as given"}
		}
	}
	if err != nil {
		return wire.Changed{}, err
	}
	done := wire.Changed{
		Version: contentVersion([]byte(out.Text)), Created: now.info == nil, Count: out.Changes, Notes: out.Notes,
	}
	if c.Operation == wire.OpReplace {
		done.Excerpt = edit.Excerpt(out.Text, max(out.Line-2, 1), min(strings.Count(c.Text, "\n")+5, 12))
	}
	if c.MoveTo != "" {
		if _, _, err := t.lstat(c.MoveTo); !errors.Is(err, fs.ErrNotExist) {
			return done, fault.New(fault.Exists, "%s is in the way of the move", c.MoveTo).WithHint("delete it first")
		}
		return done, errors.Join(tx.write(c.MoveTo, out.Text, now.info, false), tx.remove(c.Path))
	}
	if now.info != nil {
		if out.Text == now.text && now.info.Size() <= edit.MaxFile {
			return done, nil
		}
		// Writing in place would change a package store that shares the file.
		if stat, _ := now.info.Sys().(*syscall.Stat_t); stat.Nlink > 1 {
			done.Notes = append(done.Notes,
				fmt.Sprintf("it was one of %d hard links, and the others keep the old content", stat.Nlink))
		}
	}
	return done, tx.write(c.Path, out.Text, now.info, now.info != nil)
}

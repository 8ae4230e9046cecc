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

// Apply makes all of the changes or none. Each sees what those before it did.
func (t Tree) Apply(changes []wire.Change) ([]wire.Changed, error) {
	tx := transaction{tree: t}
	defer tx.finish()
	last := map[string]int{}
	for i, c := range changes {
		last[c.Path], last[c.MoveTo] = i, i
	}
	open := drafts{tree: t, byPath: map[string]*draft{}}
	results := make([]wire.Changed, len(changes))
	for i, c := range changes {
		var err error
		results[i], err = open.change(c)
		if err != nil {
			return nil, unchanged(c.Path, err)
		}
		// A draft is written as soon as it is final, so that few are in memory.
		for _, path := range []string{c.MoveTo, c.Path} {
			d := open.byPath[path]
			if d == nil || last[path] != i {
				continue
			}
			delete(open.byPath, path)
			notes, err := d.stage(&tx, path)
			if err != nil {
				return nil, unchanged(path, err)
			}
			results[i].Notes = append(results[i].Notes, notes...)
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

// content is what is at a path.
type content struct {
	exists bool
	// info is that of the regular file on disk whose mode it has, if any.
	info fs.FileInfo
	text string
	// unread is true of a link, and of a file that is too large to edit.
	unread bool
}

// draft is a path as it is on disk, and as the changes so far would leave it.
type draft struct{ before, now content }

type drafts struct {
	tree   Tree
	byPath map[string]*draft
}

// at returns the draft for the path of a change. The first time, it checks that
// the caller has seen the file that is there.
func (ds drafts) at(c wire.Change) (*draft, error) {
	if ds.byPath[c.Path] == nil {
		before, err := ds.tree.load(c)
		if err != nil {
			return nil, err
		}
		ds.byPath[c.Path] = &draft{before: before, now: before}
	}
	return ds.byPath[c.Path], nil
}

func (t Tree) load(c wire.Change) (content, error) {
	if kind, _, _ := t.lstat(c.Path); kind == unix.S_IFLNK && c.Operation == wire.OpRemove {
		return content{exists: true, unread: true}, nil
	}
	file, info, err := t.Open(c.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return content{}, nil
	} else if err != nil {
		return content{}, err
	}
	defer file.Close()
	now, version := content{exists: true, info: info, unread: info.Size() > edit.MaxFile}, statVersion(info)
	switch {
	case !now.unread:
		data := make([]byte, info.Size())
		if _, err := io.ReadFull(file, data); err != nil {
			return now, err
		}
		now.text, version = string(data), contentVersion(data)
	case c.Operation == wire.OpReplace || c.Operation == wire.OpPatch:
		return now, fault.New(fault.Limit, "it has %d bytes, and at most %d can be edited", info.Size(), edit.MaxFile).
			WithHint("change it with a command")
	}
	switch {
	case c.Blind:
	case c.Seen == "":
		return now, fault.New(fault.StaleRead, "it has not been read in this session").
			WithHint("Read it, then repeat the call")
	case c.Seen == wire.SeenBeforeProcess:
		return now, fault.New(fault.StaleRead, "a process that had reserved it has run since it was read").
			WithHint("Read it again, then repeat the call")
	case c.Seen != version:
		return now, fault.New(fault.StaleRead, "it has changed since it was read").
			WithHint("Read it again, then repeat the call")
	}
	return now, nil
}

func (ds drafts) change(c wire.Change) (wire.Changed, error) {
	d, err := ds.at(c)
	if err != nil {
		return wire.Changed{}, err
	}
	now := d.now
	if creates := c.Operation == wire.OpPut || c.Operation == wire.OpReplace && c.Old == ""; !now.exists && !creates {
		return wire.Changed{}, fault.New(fault.NotFound, "there is no such file")
	}
	out := edit.Outcome{Text: c.Text}
	switch c.Operation {
	case wire.OpRemove:
		d.now = content{info: now.info}
		return wire.Changed{}, nil
	case wire.OpReplace:
		out, err = edit.Replace(now.text, c.Old, c.Text, c.All)
	case wire.OpPatch:
		out, err = edit.ApplyHunks(now.text, c.Hunks)
	case wire.OpPut:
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
		Version: contentVersion([]byte(out.Text)), Created: !now.exists, Count: out.Changes, Notes: out.Notes,
	}
	if c.Operation == wire.OpReplace {
		done.Excerpt = edit.Excerpt(out.Text, max(out.Line-2, 1), min(strings.Count(c.Text, "\n")+5, 12))
	}
	if c.MoveTo != "" {
		d.now = content{}
		// What a move replaces is checked like a file that is deleted.
		d, err = ds.at(wire.Change{Operation: wire.OpRemove, Path: c.MoveTo, Seen: c.SeenTo, Blind: c.Blind})
		if err != nil {
			return done, fmt.Errorf("the move would replace %s: %w", c.MoveTo, err)
		}
	}
	d.now = content{exists: true, info: now.info, text: out.Text}
	return done, nil
}

// stage adds a final draft to a transaction.
func (d *draft) stage(tx *transaction, path string) (notes []string, err error) {
	switch {
	case d.now == d.before, !d.now.exists && !d.before.exists:
		return nil, nil
	case !d.now.exists:
		return nil, tx.remove(path)
	}
	// Writing in place would change a package store that shares the file.
	if d.before.info != nil {
		if stat, _ := d.before.info.Sys().(*syscall.Stat_t); stat.Nlink > 1 {
			notes = []string{
				fmt.Sprintf("it was one of %d hard links, and the others keep the old content", stat.Nlink),
			}
		}
	}
	return notes, tx.write(path, d.now.text, d.now.info, d.before.exists)
}

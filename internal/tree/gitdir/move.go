package gitdir

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/berth/berth/internal/tree/index"
)

// Move is a change to a private directory's HEAD and index.
type Move struct {
	// From is what the directory must still look like, or the move fails with
	// busy. Without it the move is forced.
	From *Look
	// SetHead puts HEAD on Head, or detaches it if that is empty, at Commit.
	SetHead      bool
	Head, Commit string
	// KeepBranch takes the commit from Head instead, if that branch has one.
	KeepBranch bool
	// SetOperation replaces what is under way with Progress, or with nothing.
	SetOperation bool
	Progress     []byte
	// SavedRefs, if set, replaces the other refs and the stash.
	SavedRefs *SavedRefs `json:"Shelf"`
	// Reason goes into the reflog.
	Reason string
}

// Move changes HEAD and, unless ix is nil, the index. It takes every lock
// before it changes either.
func (d *Dir) Move(move Move, ix *index.Index) error {
	var locks []*Lock
	defer func() {
		for _, l := range locks {
			l.Release()
		}
	}()
	forced, from := move.From == nil, cmp.Or(move.From, &Look{})
	if move.KeepBranch && move.Head != "" {
		if tip, _ := d.ref(move.Head); d.Format.ValidID(tip) {
			move.Commit = tip
		}
	}
	if ix != nil {
		l, err := d.LockIndex(ix, from.IndexDigest)
		if err != nil {
			return err
		}
		locks = append(locks, l)
	}
	// Before HEAD's branch is locked, since another's name may be in its way.
	if move.SavedRefs != nil {
		if err := d.setSavedRefs(*move.SavedRefs, move.Head, move.Commit); err != nil {
			return err
		}
	}
	for _, file := range move.files() {
		l, err := d.lock(file.name, []byte(file.value+"\n"))
		if err != nil {
			return err
		}
		locks = append(locks, l)
	}
	head, commit, _ := d.head()
	if !forced && (head != from.Head || commit != from.Commit || d.operation(d.top()) != "") {
		return errMoved()
	}
	if move.SetOperation {
		if err := d.replaceOperation(move.Progress); err != nil {
			return err
		}
	}
	if move.SetHead && move.Commit == "" {
		if err := d.updateRefs(Refs{move.Head: ""}); err != nil {
			return err
		}
	}
	for _, l := range locks {
		if err := l.Commit(); err != nil {
			return err
		}
	}
	if move.SetHead && move.Commit != "" && move.Commit != commit {
		for _, file := range move.files() {
			d.log(file.name, commit, move.Commit, move.Reason)
		}
	}
	return nil
}

type refFile struct{ name, value string }

func (m Move) files() []refFile {
	switch {
	case !m.SetHead:
		return nil
	case m.Head == "":
		return []refFile{{"HEAD", m.Commit}}
	case m.Commit == "":
		return []refFile{{"HEAD", Symbolic + m.Head}}
	}
	return []refFile{{m.Head, m.Commit}, {"HEAD", Symbolic + m.Head}}
}

func logEntry(message string) string {
	return fmt.Sprintf("berth <berth@localhost> %d +0000\t%s", time.Now().Unix(), message)
}

// log appends to a reflog. Nothing depends on it, so a failure is let pass.
func (d *Dir) log(ref, old, commit, reason string) {
	name := "logs/" + ref
	_ = d.root.MkdirAll(path.Dir(name), 0o777)
	file, err := d.root.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o666)
	if err != nil {
		return
	}
	defer file.Close()
	fmt.Fprintf(file, "%s %s %s\n", cmp.Or(old, d.Format.Zero()), commit, logEntry(reason))
}

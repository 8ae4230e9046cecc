package git

import (
	"context"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// journal is a directory in a checkout's git directory, there only while a
// merge updates that checkout. It holds the intent and the index to be.
//
// The checkout's index.lock is a hard link to the intent, which is how berth
// tells a lock that it left behind from that of a git at work.
type journal struct {
	repo userCheckout
	dir  string
	lock dirLock
}

// intent is what a journal needs to recover a fast-forward. It has the diff, since
// the user's gc may have taken a merge commit that no ref came to name.
type intent struct {
	Branch, From, To, Reason string
	Diff, Arrived            []string
}

func (r userCheckout) journalDir() string { return filepath.Join(r.GitDir, "berth-merge") }

// openJournal waits for any git that an earlier berth left running.
func (r userCheckout) openJournal(ctx context.Context) (journal, error) {
	j := journal{repo: r, dir: r.journalDir()}
	err := os.MkdirAll(j.dir, 0o777)
	if err == nil {
		j.lock, err = lockDir(ctx, j.dir)
	}
	return j, err
}

func (j journal) intentFile() string { return filepath.Join(j.dir, "intent") }
func (j journal) index() string      { return filepath.Join(j.dir, "index") }

// share lets git keep the journal locked if berth is killed. It goes as the
// standard input, the one descriptor that git does not pass on to a filter.
func (j journal) share(git Runner) Runner { return git.WithStdin(j.lock.dir) }

// begin records the intent and takes the index's lock.
func (j journal) begin(ctx context.Context, in intent) error {
	file, err := os.OpenFile(j.intentFile(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	err = gob.NewEncoder(file).Encode(in)
	err = errors.Join(err, file.Sync(), file.Close())
	for err == nil {
		err = os.Link(j.intentFile(), j.repo.indexLock())
		if !errors.Is(err, fs.ErrExist) {
			break
		}
		err = j.repo.awaitIndex(ctx)
	}
	return err
}

// read reports false when no whole intent was written, and so nothing was done.
func (j journal) read() (in intent, begun bool, _ error) {
	file, err := os.Open(j.intentFile())
	if errors.Is(err, fs.ErrNotExist) {
		return in, false, nil
	} else if err != nil {
		return in, false, err
	}
	defer file.Close()
	err = gob.NewDecoder(file).Decode(&in)
	return in, err == nil, nil
}

// unlockIndex leaves alone a lock that is another's.
func (j journal) unlockIndex() error {
	ours, oursErr := os.Lstat(j.intentFile())
	lock, lockErr := os.Lstat(j.repo.indexLock())
	if oursErr != nil || lockErr != nil || !os.SameFile(ours, lock) {
		return nil
	}
	return os.Remove(j.repo.indexLock())
}

func (j journal) end() error {
	if err := j.unlockIndex(); err != nil {
		return err
	}
	return os.RemoveAll(j.dir)
}

package git

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A file that git was writing counts as cut short only at a multiple of one of
// these sizes. Right after a failure any size will do. Later the user may have
// deleted a file's last lines, so only the sizes that a kill or a full disk leaves
// count: whole blocks.
const (
	anySize   = 1
	blockSize = 512
)

// recoverFastForward clears up after a merge that was killed in this checkout.
func (r userCheckout) recoverFastForward(ctx context.Context) error {
	if !exists(r.journalDir()) {
		return nil
	}
	j, err := r.openJournal(ctx)
	if err != nil {
		return err
	}
	defer j.lock.release()
	if _, err := j.recover(ctx, blockSize); err != nil {
		return fmt.Errorf("an interrupted merge in %s could not be cleared up: %w", r.Root, err)
	}
	return nil
}

// recover finishes the journal's fast-forward if its ref has moved, and else takes it
// back. It is safe to repeat, and leaves what the user has changed since.
func (j journal) recover(ctx context.Context, cutAt int64) (moved bool, _ error) {
	in, begun, err := j.read()
	if err != nil {
		return false, err
	}
	if !begun {
		return false, j.end()
	}
	f := fastForward{repo: j.repo, branch: in.Branch, from: in.From, to: in.To, arrived: in.Arrived}
	f.before, f.after = sides(in.Diff)
	f.config, err = f.repo.Git().Config(ctx)
	if err != nil {
		return false, err
	}
	if err := clearStaleLocks(ctx, f.repo.refLocks(f.branch)); err != nil {
		return false, err
	}
	head, err := f.repo.Git().Resolve(ctx, "HEAD")
	if err != nil {
		return false, err
	}
	switch head {
	case f.to:
		if err := f.catchUpIndex(ctx, j); err != nil {
			return true, err
		}
		return true, f.finish(ctx, j, in.Reason)
	case f.from:
		if err := f.revertFiles(ctx, cutAt); err != nil {
			return false, err
		}
	}
	return false, j.end()
}

// catchUpIndex stages the paths that the ref has moved past. The journal's index
// will not do: the user may have deleted the lock and staged more since.
func (f *fastForward) catchUpIndex(ctx context.Context, j journal) error {
	if err := j.unlockIndex(); err != nil {
		return err
	}
	diff, err := f.repo.rawDiff(ctx, "diff-index", "--cached", f.to)
	if err != nil {
		return err
	}
	_, staged := sides(diff)
	var behind []string
	for pair := range slices.Chunk(diff, 2) {
		if name := pair[1]; f.before[name] != f.after[name] && staged[name] == f.before[name] {
			behind = append(behind, name)
		}
	}
	if len(behind) == 0 {
		return nil
	}
	git := f.checkingOut().WithEnv("GIT_LITERAL_PATHSPECS=1").withList(behind...)
	return git.Run(ctx, "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
}

// revertFiles deletes the files that git wrote, which also frees their room, and
// checks out those that it replaced. The index still has them.
func (f *fastForward) revertFiles(ctx context.Context, cutAt int64) error {
	written, err := f.written(ctx, cutAt)
	if err != nil {
		return err
	}
	for _, name := range written {
		if err := os.Remove(filepath.Join(f.repo.Root, name)); err != nil {
			return err
		}
		for dir := range parents(name) {
			if os.Remove(filepath.Join(f.repo.Root, dir)) != nil {
				break // it is not empty
			}
		}
	}
	deleted, err := f.repo.Git().Fields(ctx, "ls-files", "-z", "--deleted")
	if err != nil {
		return err
	}
	deleted = slices.DeleteFunc(deleted, func(name string) bool { return f.before[name] == f.after[name] })
	if len(deleted) == 0 {
		return nil
	}
	return f.checkingOut().withList(deleted...).Run(ctx, "checkout-index", "-z", "--stdin")
}

// written lists the files that hold nothing but what git was writing: all of the
// new content, or the start of either side's.
func (f *fastForward) written(ctx context.Context, cutAt int64) (names []string, _ error) {
	present, _, err := f.inspect()
	if err != nil {
		return nil, err
	}
	// A clean filter may reject a file that was cut. All are then compared by their bytes.
	disk, _ := f.hash(ctx, present)
	for _, name := range present {
		found, hashed := disk[name]
		_, users := slices.BinarySearch(f.arrived, name)
		if users || hashed && found == f.before[name] {
			continue
		}
		if hashed && found == f.after[name] ||
			f.startsLike(ctx, name, f.after[name], cutAt) || f.startsLike(ctx, name, f.before[name], cutAt) {
			names = append(names, name)
		}
	}
	return names, ctx.Err()
}

var errDiffers = errors.New("the file has other content")

// startsLike reports whether a file is an entry's checkout, whole or cut short.
func (f *fastForward) startsLike(ctx context.Context, name string, e entry, cutAt int64) bool {
	path := filepath.Join(f.repo.Root, name)
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || !e.regular() {
		return false
	}
	if info.Size() == 0 {
		return true
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	args := []string{"cat-file", "--filters", "--path=" + name, e.object}
	err = f.checkingOut().pipe(ctx, args, func(content io.Reader) error {
		have, want := bufio.NewReader(file), bufio.NewReader(content)
		for {
			got, haveErr := have.ReadByte()
			wanted, wantErr := want.ReadByte()
			switch {
			case haveErr == io.EOF && (wantErr == io.EOF || info.Size()%cutAt == 0):
				return nil
			case haveErr != nil || wantErr != nil || got != wanted:
				return errDiffers
			}
		}
	})
	return err == nil
}

// refLocks are the files with which git locks a branch, and the HEAD that may
// be on it, in either way of storing refs.
func (r Repo) refLocks(branch string) []string {
	return []string{
		filepath.Join(r.CommonDir, branchPrefix+branch+".lock"),
		filepath.Join(r.GitDir, "HEAD.lock"),
		filepath.Join(r.GitDir, "ORIG_HEAD.lock"),
		filepath.Join(r.CommonDir, "reftable", "tables.list.lock"),
		filepath.Join(r.GitDir, "reftable", "tables.list.lock"),
	}
}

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
	if err != nil {
		return in, false, ignoreMissing(err)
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

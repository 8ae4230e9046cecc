package login

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
)

// lockRetry is how often a lock that is taken is tried again.
const lockRetry = 10 * time.Millisecond

// Ledger is a directory that lists the copies of logins in sandboxes, for every
// process that shares the state. It holds digests of tokens, and no token.
type Ledger string

// LedgerIn returns the ledger of a state directory.
func LedgerIn(state statedir.Dir) Ledger { return Ledger(state.Join("logins")) }

// Borrower is a workspace to which logins are lent.
type Borrower struct {
	Name string     `json:"name"`
	Dir  record.Dir `json:"dir"`
	// Remote means that its home can be reached only through its guest.
	Remote bool `json:"remote,omitempty"`
}

// entry is written before a copy is made, and removed after the copy is.
type entry struct {
	Borrower
	// File is the copy's name in the home, and Source the path of the user's file.
	File   string `json:"file"`
	Source string `json:"source"`
	Renew  bool   `json:"renew,omitempty"`
	// Version is the last that both had.
	Version version `json:"version,omitempty"`
	// Past has the digests that earlier versions had, whose refresh tokens are spent.
	Past []string `json:"past,omitempty"`
}

func (e entry) id() string { return digest(string(e.Dir) + "\x00" + e.File)[:32] }

// inUse is locked by the process that looks after the copy.
func (e entry) inUse() *flock.Flock {
	return flock.New(filepath.Join(e.Dir.Host(), "login-"+e.id()+".lock"))
}

func (l Ledger) path(e entry) string { return filepath.Join(string(l), e.id()+".json") }

func (l Ledger) save(e entry) error {
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return atomicfile.Write(l.path(e), text, atomicfile.Options{Perm: 0o600, Sync: true})
}

func loadEntry(path string) (e entry, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return e, err
	}
	return e, json.Unmarshal(text, &e)
}

// lock takes one of the locks of a user's file, by whichever path that is reached.
func (l Ledger) lock(ctx context.Context, source, purpose string) (unlock func(), err error) {
	if target, err := filepath.EvalSymlinks(source); err == nil {
		source = target
	}
	lock := flock.New(filepath.Join(string(l), digest(source)[:32]+"."+purpose))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

// writeBack puts what was renewed in a copy into the user's file. It returns that
// file as it was and as it is.
func (l Ledger) writeBack(ctx context.Context, e entry, copied []byte) (before, after []byte, err error) {
	before, _, err = readUserFile(e.Source)
	if err != nil || e.Version.renew(before, copied, e.Past...) == nil {
		return before, before, err
	}
	unlock, err := l.lock(ctx, e.Source, "write")
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	before, _, err = readUserFile(e.Source)
	after = e.Version.renew(before, copied, e.Past...)
	if err != nil || after == nil {
		return before, before, err
	}
	target, err := filepath.EvalSymlinks(e.Source)
	if err != nil {
		return nil, nil, err
	}
	return before, after, atomicfile.Write(target, after, atomicfile.Options{Perm: 0o600, Sync: true})
}

// takeBack removes a copy, but only once the user's file has what was renewed in it.
func (l Ledger) takeBack(ctx context.Context, e entry, home folder) error {
	if e.Renew {
		copied, err := home.read(ctx, e.File)
		if err != nil {
			return err
		}
		if _, _, err := l.writeBack(ctx, e, copied); err != nil {
			return fmt.Errorf("renewing %s: %w", e.Source, err)
		}
	}
	if err := home.remove(ctx, e.File); err != nil {
		return err
	}
	return os.RemoveAll(l.path(e))
}

// takeBackLeft is takeBack for whatever was left at an entry's place. The caller
// holds [entry.inUse].
func (l Ledger) takeBackLeft(ctx context.Context, place entry, home folder) error {
	left, err := loadEntry(l.path(place))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return l.takeBack(ctx, left, home)
}

// Recover takes back the logins that processes which have died had lent. It starts no
// sandbox, and returns the workspaces in which it would need one.
func (l Ledger) Recover() (unreached []Borrower, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), guestTimeout)
	defer cancel()
	return l.recover(ctx, func(e entry) folder {
		if e.Remote {
			return nil
		}
		return hostFolder(e.Dir.Home())
	})
}

// recover takes back each abandoned copy whose home reach returns.
func (l Ledger) recover(ctx context.Context, reach func(entry) folder) (unreached []Borrower, errs error) {
	files, _ := os.ReadDir(string(l)) // there is none until a login has been lent
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		e, err := loadEntry(filepath.Join(string(l), file.Name()))
		if err != nil {
			continue // it was given back meanwhile
		}
		lock := e.inUse()
		abandoned, err := lock.TryLock()
		switch home := reach(e); {
		case errors.Is(err, fs.ErrNotExist): // the workspace is gone
			err = os.RemoveAll(l.path(e))
		case abandoned && home != nil:
			err = l.takeBackLeft(ctx, e, home)
		case abandoned && e.Renew:
			unreached = append(unreached, e.Borrower)
		}
		errs = errors.Join(errs, err, lock.Unlock())
	}
	return unreached, errs
}

// folder is a sandbox's home, in which nothing is trusted.
type folder interface {
	// read returns nil for what is missing or is not a file.
	read(ctx context.Context, name string) ([]byte, error)
	remove(ctx context.Context, name string) error
}

type guestFolder struct{ files wire.Files }

func (f guestFolder) read(ctx context.Context, name string) ([]byte, error) {
	_, file, err := f.files.Open(ctx, name, 0)
	if errors.Is(err, fs.ErrNotExist) || fault.Is(err, fault.Invalid) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFile))
}

func (f guestFolder) remove(ctx context.Context, name string) error {
	return f.files.RemoveAll(ctx, name)
}

// hostFolder is a home on this machine, for when its guest has ended.
type hostFolder string

func (f hostFolder) read(_ context.Context, name string) ([]byte, error) {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	defer root.Close()
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxFile {
		return nil, ignoreMissing(err)
	}
	content, _, err := confined.ReadFile(root, name, maxFile)
	return content, err
}

func (f hostFolder) remove(_ context.Context, name string) error {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return ignoreMissing(err)
	}
	defer root.Close()
	return root.RemoveAll(name)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

package login

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/wire"
)

// syncEvery is how long a renewal may be in one file and not in the other.
const syncEvery = 100 * time.Millisecond

// replica is the copy of a login in one home, which all of its agents share.
type replica struct {
	entry
	files   wire.Files
	ledger  Ledger
	conceal func(content []byte) ([]byte, error)
	lock    *flock.Flock
	// stop returns when nothing syncs in the background any more.
	stop func()
	// borrowers belongs to the home's lock.
	borrowers int

	// mu also guards the entry's Version and Past.
	mu sync.Mutex
	// seen is the user's file as it was when the two last agreed.
	seen []byte
	// changed is closed and replaced when the tokens change, which was last at changedAt.
	changed   chan struct{}
	changedAt time.Time
	closed    bool
}

// open makes the copy, unless the user has no such file.
func (r *replica) open(ctx context.Context, conceal func([]byte) ([]byte, error)) (lent bool, err error) {
	if content, _, err := readUserFile(r.Source); content == nil {
		return false, err
	}
	if err := os.MkdirAll(string(r.ledger), 0o700); err != nil {
		return false, err
	}
	r.conceal, r.lock, r.stop = conceal, r.inUse(), func() {}
	if _, err := r.lock.TryLockContext(ctx, lockRetry); err != nil {
		return false, err
	}
	if err := r.fill(ctx); err != nil {
		_ = r.lock.Unlock()
		return false, err
	}
	if r.Renew {
		following, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var done sync.WaitGroup
		done.Go(func() { r.follow(following) })
		r.stop = func() { cancel(); done.Wait() }
	}
	return true, nil
}

// fill never overwrites a copy that may have the only valid token.
func (r *replica) fill(ctx context.Context) (err error) {
	if err := r.ledger.takeBackLeft(ctx, r.entry, guestFolder{r.files}); err != nil {
		return err
	}
	r.seen, _, err = readUserFile(r.Source)
	if err != nil {
		return err
	}
	// Without a version, whatever is there now cannot be taken for a renewal.
	if err := r.ledger.save(r.entry); err != nil {
		return err
	}
	if err := r.write(ctx, r.seen); err != nil {
		return err
	}
	r.Version = versionOf(r.seen)
	return r.ledger.save(r.entry)
}

func (r *replica) write(ctx context.Context, content []byte) error {
	content, err := r.conceal(content)
	if err != nil {
		return err
	}
	_, err = r.files.Write(ctx, r.File, 0o600, bytes.NewReader(content))
	return err
}

func (r *replica) follow(ctx context.Context) {
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	// One failure may be a guest that is ending, or a file that is being written.
	const failuresToNote = 20
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := r.sync(ctx)
		if err == nil {
			failures = 0
			continue
		}
		failures++
		if failures == failuresToNote {
			caller.Note(ctx, "if the agent renews its login, %s will not have it: %v", r.Source, err)
		}
	}
}

// sync takes a renewal out to the user's file, and a change of that file in.
func (r *replica) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, guestTimeout)
	defer cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Renew || r.closed {
		return nil
	}
	copied, err := guestFolder{r.files}.read(ctx, r.File)
	if err != nil {
		return err
	}
	before, after, err := r.ledger.writeBack(ctx, r.entry, copied)
	// Codex empties its file before it writes it.
	if err != nil || !json.Valid(after) {
		return err
	}
	// A program may save tokens that it read before they were renewed.
	isSpent := func(digest string) bool { return slices.Contains(r.Past, digest) }
	if !bytes.Equal(before, r.seen) || slices.ContainsFunc(slices.Collect(maps.Values(versionOf(copied))), isSpent) {
		if err := r.write(ctx, after); err != nil {
			return err
		}
	} else if bytes.Equal(after, r.seen) {
		return nil
	}
	r.seen = after
	now := versionOf(after)
	if maps.Equal(now, r.Version) {
		return nil
	}
	close(r.changed)
	r.Past = r.Version.supersede(now, r.Past)
	r.Version, r.changed, r.changedAt = now, make(chan struct{}), time.Now()
	return r.ledger.save(r.entry)
}

// latest returns the user's file as it was last seen.
func (r *replica) latest() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen
}

// changes returns when the tokens last changed, and a channel that the next change closes.
func (r *replica) changes() (last time.Time, next <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changedAt, r.changed
}

// close takes the copy back. After a failure it is still in the ledger.
func (r *replica) close(ctx context.Context) error {
	r.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { _ = r.lock.Unlock() }()
	err := r.ledger.takeBack(ctx, r.entry, guestFolder{r.files})
	if err != nil && !r.Remote {
		err = r.ledger.takeBack(ctx, r.entry, hostFolder(r.Dir.Home()))
	}
	r.closed = true
	return err
}

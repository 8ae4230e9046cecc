// Package login copies an agent's login files from the user's home
// into a sandbox's, and keeps a login usable while several agents share it.
//
// A refresh token works once, and only the vendor's program may spend it: berth
// sends no request with a login. So the user's file is the one that counts, each
// copy is kept in step with it, agents take turns to renew it, and a [Ledger] of
// the copies lets a renewal outlive a crash.
package login

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	// maxFile bounds a login or settings file.
	maxFile = 1 << 20
	// guestTimeout keeps a stuck guest from holding up an agent's end, or another's turn.
	guestTimeout = time.Minute
)

// Conceal returns what a sandbox gets of one of a profile's files, and the
// placeholders that it has put in the place of keys.
type Conceal func(file string, content []byte) (inside []byte, placeholders []string, err error)

// Home is a sandbox's home directory. It is safe for concurrent use.
type Home struct {
	wire.Files
	ledger   Ledger
	borrower Borrower

	mu sync.Mutex
	// replicas are the login files that running agents have, by their name in it.
	replicas map[string]*replica
}

// OpenHome takes back the logins that a crash has left in a home.
func OpenHome(ctx context.Context, files wire.Files, ledger Ledger, b Borrower) *Home {
	h := &Home{Files: files, ledger: ledger, borrower: b, replicas: map[string]*replica{}}
	_, err := ledger.recover(ctx, func(e entry) folder {
		if e.Dir != b.Dir {
			return nil
		}
		return guestFolder{files}
	})
	if err != nil {
		caller.Note(ctx, "a login that a crash left in %s could not be taken back: %v", b.Name, err)
	}
	return h
}

// ReadUserFile returns one of a profile's files, or nil if the user does not have it.
func ReadUserFile(ctx context.Context, file string) ([]byte, error) {
	return ReadFile(profile.Outside(caller.Env(ctx), file))
}

// ReadFile is [ReadUserFile] for a path of the host.
func ReadFile(path string) ([]byte, error) {
	content, _, err := readUserFile(path)
	return content, err
}

func readUserFile(path string) (content []byte, modified time.Time, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, modified, nil
	case err == nil && (!info.Mode().IsRegular() || info.Size() > maxFile):
		err = errors.New(path + " is not a file of at most 1 MiB")
	case err == nil:
		content, err = os.ReadFile(path)
		if err == nil {
			return content, info.ModTime(), nil
		}
	}
	return nil, modified, fault.New(fault.Invalid, "the agent's profile names a file that cannot be copied: %w", err).
		WithHint("correct the file, or the profile's login or settings in config.toml")
}

// IsCurrent reports whether the copy of a settings file is newer than the original,
// and has the placeholders that it needs.
func (h *Home) IsCurrent(ctx context.Context, name string, modified time.Time, placeholders []string) (bool, error) {
	copies, err := h.Lstat(ctx, name)
	if err != nil || !copies[0].Exists || !copies[0].ModTime.After(modified) {
		return false, err
	}
	if len(placeholders) == 0 {
		return true, nil
	}
	content, err := guestFolder{h.Files}.read(ctx, name)
	lacks := func(placeholder string) bool { return !bytes.Contains(content, []byte(placeholder)) }
	return !slices.ContainsFunc(placeholders, lacks), err
}

// Lend copies an agent's logins in. They stay until the last agent gives them back.
func (h *Home) Lend(ctx context.Context, p profile.Profile, conceal Conceal) (*Loan, error) {
	loan := &Loan{home: h, tokenHosts: p.TokenHosts, ended: make(chan struct{})}
	loan.GiveBack = sync.OnceFunc(func() {
		defer close(loan.ended)
		for _, r := range loan.replicas {
			h.giveBack(context.WithoutCancel(ctx), r)
		}
	})
	if len(p.Login) > 0 {
		h.recoverOthers(ctx)
	}
	for _, file := range p.Login {
		r, err := h.borrow(ctx, file, p.Renew, conceal)
		if err != nil {
			loan.GiveBack()
			return nil, err
		}
		if r != nil {
			loan.replicas = append(loan.replicas, r)
		}
	}
	return loan, nil
}

// recoverOthers sees to it that the user's files are the latest before one is copied.
func (h *Home) recoverOthers(ctx context.Context) {
	unreached, err := h.ledger.Recover()
	if err != nil {
		caller.Note(ctx, "a login that a crash left in a workspace could not be taken back: %v", err)
	}
	for _, b := range unreached {
		if b.Dir != h.borrower.Dir {
			caller.Note(ctx, "a crash left a login in %s; if yours is refused, take that one back: "+
				"berth exec %[1]s -- true", b.Name)
		}
	}
}

// borrow returns nil for a file that the user does not have.
func (h *Home) borrow(ctx context.Context, file string, renew bool, conceal Conceal) (*replica, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	name := profile.Inside(file)
	r := h.replicas[name]
	if r == nil {
		r = &replica{
			entry: entry{
				Borrower: h.borrower, File: name, Source: profile.Outside(caller.Env(ctx), file), Renew: renew,
			},
			files: h.Files, ledger: h.ledger, changed: make(chan struct{}),
		}
		lent, err := r.open(ctx, func(content []byte) ([]byte, error) {
			content, _, err := conceal(file, content)
			return content, err
		})
		if !lent {
			return nil, err
		}
		h.replicas[name] = r
	} else if _, _, err := conceal(file, r.latest()); err != nil { // each agent has its own bindings
		return nil, err
	}
	r.borrowers++
	return r, nil
}

func (h *Home) giveBack(ctx context.Context, r *replica) {
	ctx, cancel := context.WithTimeout(ctx, guestTimeout)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	r.borrowers--
	if r.borrowers > 0 {
		_ = r.sync(ctx) // the last to give it back reports a failure
		return
	}
	delete(h.replicas, r.File)
	if err := r.close(ctx); err != nil {
		caller.Note(ctx, "the copy of %s stays in the workspace's home, with any renewal, "+
			"until the next run takes it back: %v", r.Source, err)
	}
}

// Lending reports whether any login is in the home.
func (h *Home) Lending() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.replicas) > 0
}

// AwaitReturns waits until no login is lent, or reports false when the context ends.
func (h *Home) AwaitReturns(ctx context.Context) bool {
	for {
		if !h.Lending() {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
}

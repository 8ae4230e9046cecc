// Package login copies an agent's settings and login files from the user's home
// into a sandbox's, and takes the logins out again when the agent has ended.
package login

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	// maxFile bounds a login or settings file.
	maxFile = 1 << 20
	// returnTimeout keeps a stuck guest from holding up an agent's end.
	returnTimeout = time.Minute
)

// Home is a sandbox's home directory. It is safe for concurrent use.
type Home struct {
	wire.Files

	mu sync.Mutex
	// loans are the login files that running agents have, by their name in it.
	loans map[string]*loan
}

type loan struct {
	source    string
	content   []byte
	renew     bool
	borrowers int
}

// readUserFile returns nil for a file that the user does not have.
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

// CopySettings copies an agent's settings in. A copy that the agent has changed
// stays until the user changes the original.
func (h *Home) CopySettings(ctx context.Context, p profile.Profile) error {
	for _, file := range p.Settings {
		content, modified, err := readUserFile(profile.Outside(caller.Env(ctx), file))
		if err != nil {
			return err
		}
		copies, err := h.Lstat(ctx, profile.Inside(file))
		if err == nil && content != nil && !copies[0].ModTime.After(modified) {
			_, err = h.Write(ctx, profile.Inside(file), 0o600, bytes.NewReader(content))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Lend copies an agent's logins in. They stay until the last agent gives them back.
func (h *Home) Lend(ctx context.Context, p profile.Profile) (giveBack func(), err error) {
	var borrowed []string
	giveBack = sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), returnTimeout)
		defer cancel()
		for _, name := range borrowed {
			h.giveBack(ctx, name)
		}
	})
	for _, file := range p.Login {
		name, source := profile.Inside(file), profile.Outside(caller.Env(ctx), file)
		lent, err := h.borrow(ctx, name, loan{source: source, renew: p.Renew})
		if err != nil {
			giveBack()
			return nil, err
		}
		if lent {
			borrowed = append(borrowed, name)
		}
	}
	return giveBack, nil
}

func (h *Home) borrow(ctx context.Context, name string, l loan) (lent bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.loans[name] == nil {
		l.content, _, err = readUserFile(l.source)
		if l.content == nil {
			return false, err
		}
		if _, err := h.Write(ctx, name, 0o600, bytes.NewReader(l.content)); err != nil {
			return false, err
		}
		if h.loans == nil {
			h.loans = map[string]*loan{}
		}
		h.loans[name] = &l
	}
	h.loans[name].borrowers++
	return true, nil
}

func (h *Home) giveBack(ctx context.Context, name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.loans[name]
	l.borrowers--
	if l.borrowers > 0 {
		return
	}
	delete(h.loans, name)
	if err := h.renew(ctx, name, l); err != nil && !errors.Is(err, fs.ErrNotExist) {
		caller.Note(ctx, "if the agent renewed its login, %s does not have it: %v", l.source, err)
	}
	if err := h.RemoveAll(ctx, name); err != nil {
		caller.Note(ctx, "a copy of %s stays in the workspace's home until the agent's next run: %v", l.source, err)
	}
}

// renew takes renewed tokens back, unless the user's own file has changed.
func (h *Home) renew(ctx context.Context, name string, l *loan) error {
	if !l.renew {
		return nil
	}
	_, file, err := h.Open(ctx, name, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	returned, err := io.ReadAll(io.LimitReader(file, maxFile))
	renewed := profile.Renew(l.content, returned)
	if err != nil || renewed == nil {
		return err
	}
	if now, _, err := readUserFile(l.source); !bytes.Equal(now, l.content) {
		return err
	}
	target, err := filepath.EvalSymlinks(l.source)
	if err != nil {
		return err
	}
	return atomicfile.Write(target, renewed, atomicfile.Options{Perm: 0o600, Sync: true})
}

// AwaitReturns waits until no login is lent, or reports false when the context ends.
func (h *Home) AwaitReturns(ctx context.Context) bool {
	for {
		h.mu.Lock()
		lent := len(h.loans)
		h.mu.Unlock()
		if lent == 0 {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
}

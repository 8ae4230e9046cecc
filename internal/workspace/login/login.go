package live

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

// maxProfileFile bounds a login or settings file.
const maxProfileFile = 1 << 20

// loans are the login files that running agents have, by their name in the
// sandbox's home.
type loans struct {
	mu    sync.Mutex
	files map[string]*loan
}

type loan struct {
	source    string
	content   []byte
	renew     bool
	borrowers int
}

func (o *Workspace) home() wire.Files { return o.guest.Files(o.spec.Home) }

// readProfileFile returns nil for a file that the user does not have.
func readProfileFile(path string) (content []byte, modified time.Time, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, modified, nil
	case err == nil && (!info.Mode().IsRegular() || info.Size() > maxProfileFile):
		err = errors.New(path + " is not a file of at most 1 MiB")
	case err == nil:
		if content, err = os.ReadFile(path); err == nil {
			return content, info.ModTime(), nil
		}
	}
	return nil, modified, fault.New(fault.Invalid, "the agent's profile names a file that cannot be copied: %w", err).
		WithHint("correct the file, or the profile's login or settings in config.toml")
}

// copySettings leaves a copy that the agent has changed, until the user changes
// the original.
func (o *Workspace) copySettings(ctx context.Context, p profile.Profile) error {
	for _, file := range p.Settings {
		content, modified, err := readProfileFile(profile.Outside(caller.Env(ctx), file))
		if err != nil {
			return err
		}
		copies, err := o.home().Lstat(ctx, profile.Inside(file))
		if err == nil && content != nil && !copies[0].ModTime.After(modified) {
			_, err = o.home().Write(ctx, profile.Inside(file), 0o600, bytes.NewReader(content))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lend copies a profile's logins in, until the last agent gives them back.
func (o *Workspace) lend(ctx context.Context, p profile.Profile) (giveBack func(), err error) {
	var borrowed []string
	giveBack = sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		for _, name := range borrowed {
			o.giveBack(ctx, name)
		}
	})
	for _, file := range p.Login {
		lent, err := o.borrow(ctx, profile.Inside(file), loan{source: profile.Outside(caller.Env(ctx), file), renew: p.Renew})
		if err != nil {
			giveBack()
			return nil, err
		}
		if lent {
			borrowed = append(borrowed, profile.Inside(file))
		}
	}
	return giveBack, nil
}

func (o *Workspace) borrow(ctx context.Context, name string, l loan) (lent bool, err error) {
	o.loans.mu.Lock()
	defer o.loans.mu.Unlock()
	if o.loans.files[name] == nil {
		if l.content, _, err = readProfileFile(l.source); l.content == nil {
			return false, err
		}
		if _, err := o.home().Write(ctx, name, 0o600, bytes.NewReader(l.content)); err != nil {
			return false, err
		}
		if o.loans.files == nil {
			o.loans.files = map[string]*loan{}
		}
		o.loans.files[name] = &l
	}
	o.loans.files[name].borrowers++
	return true, nil
}

func (o *Workspace) giveBack(ctx context.Context, name string) {
	o.loans.mu.Lock()
	defer o.loans.mu.Unlock()
	l := o.loans.files[name]
	if l.borrowers--; l.borrowers > 0 {
		return
	}
	delete(o.loans.files, name)
	if err := o.renew(ctx, name, l); err != nil && !errors.Is(err, fs.ErrNotExist) {
		caller.Note(ctx, "if the agent renewed its login, %s does not have it: %v", l.source, err)
	}
	if err := o.home().RemoveAll(ctx, name); err != nil {
		caller.Note(ctx, "a copy of %s stays in the workspace's home until the agent's next run: %v", l.source, err)
	}
}

// renew takes renewed tokens back, unless the user's own file has moved on.
func (o *Workspace) renew(ctx context.Context, name string, l *loan) error {
	if !l.renew {
		return nil
	}
	_, file, err := o.home().Open(ctx, name, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	returned, err := io.ReadAll(io.LimitReader(file, maxProfileFile))
	renewed := profile.Renew(l.content, returned)
	if err != nil || renewed == nil {
		return err
	}
	if now, _, err := readProfileFile(l.source); !bytes.Equal(now, l.content) {
		return err
	}
	target, err := filepath.EvalSymlinks(l.source)
	if err != nil {
		return err
	}
	return atomicfile.Write(target, renewed, atomicfile.Options{Perm: 0o600, Sync: true})
}

package docker

import (
	"context"
	"crypto/sha256"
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
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/guest"
)

// place is what the provider keeps in a workspace's directory. The fence is here
// because a container's labels cannot change, and it outlasts its owners.
type place struct {
	Engine address `json:"engine"`
	Fence  int64   `json:"fence"`

	dir  string
	lock *flock.Flock
}

func placeDir(at provider.Place) string { return filepath.Join(at.Dir, "provider") }

func lockPlace(ctx context.Context, at provider.Place) (*place, error) {
	if !filepath.IsAbs(at.Dir) {
		return nil, fault.New(fault.Invalid, "the workspace's directory %q is not absolute", at.Dir)
	}
	p := &place{dir: placeDir(at), lock: flock.New(filepath.Join(placeDir(at), "lock"))}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := p.lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, err
	}
	err := readJSON(p.file(), p)
	if p.Fence > at.Fence {
		err = fault.New(fault.Fenced, "another owner has taken over the workspace's containers")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.unlock()
		return nil, err
	}
	return p, nil
}

func (p *place) file() string { return filepath.Join(p.dir, "docker.json") }

func (p *place) save() error { return writeJSON(p.file(), p) }

func (p *place) unlock() { _ = p.lock.Unlock() }

func writeJSON[T any](file string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return replace(file, 0o600, strings.NewReader(string(text)))
}

// replace writes a file, which no reader sees in part.
func replace(file string, mode fs.FileMode, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return atomicfile.Copy(file, content, atomicfile.Options{Perm: mode, Exact: true})
}

// home is [Options.Dir].
type home string

func (h home) remember(at address) error {
	return writeJSON(filepath.Join(string(h), "engines", fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(at.Host)))), at)
}

func (h home) engines() (addresses []address, err error) {
	dir := filepath.Join(string(h), "engines")
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		var at address
		if err := readJSON(filepath.Join(dir, entry.Name()), &at); err != nil {
			return nil, err
		}
		addresses = append(addresses, at)
	}
	return addresses, err
}

// install fills dir with a guest. Its files are links to one copy, so that all
// workspaces share their disk space and memory, while each keeps its guest when
// a newer berth has replaced that copy.
func (h home) install(ctx context.Context, program guest.Program, dir string) error {
	id, err := programID(program)
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(string(h), "lock"))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	guests := filepath.Join(string(h), "guest")
	if !exists(filepath.Join(guests, id)) {
		if err := os.RemoveAll(guests); err != nil {
			return err
		}
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return err
	}
	for _, f := range program.Files {
		shared, own := filepath.Join(guests, id, f.Name), filepath.Join(dir, f.Name)
		if !exists(shared) {
			if err := copyProgram(f.Source, shared); err != nil {
				return err
			}
		}
		if os.Link(shared, own) != nil { // another file system
			if err := copyProgram(shared, own); err != nil {
				return err
			}
		}
	}
	return nil
}

// programID changes when one of the files does. It reads none of them.
func programID(program guest.Program) (string, error) {
	var stamps strings.Builder
	for _, f := range program.Files {
		info, err := os.Stat(f.Source)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(&stamps, f.Name, info.Size(), info.ModTime().UnixNano())
	}
	return shortHash(stamps.String()), nil
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return replace(to, 0o755, source)
}

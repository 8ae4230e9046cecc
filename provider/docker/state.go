package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/guest"
	shared "github.com/berth/berth/provider/internal/container"
	"github.com/berth/berth/provider/internal/hostfs"
)

// state is what the provider keeps in a workspace's directory. The fence is here
// because a container outlasts its owners, and its labels cannot change.
type state struct {
	Engine address `json:"engine"`
	Fence  int64   `json:"fence"`

	dir    string
	unlock func()
}

func lockState(ctx context.Context, at provider.Place) (*state, error) {
	if !filepath.IsAbs(at.Dir) {
		return nil, fault.New(fault.Invalid, "the workspace's directory %q is not absolute", at.Dir)
	}
	unlock, err := hostfs.Lock(ctx, hostfs.StateDir(at))
	if err != nil {
		return nil, err
	}
	s := &state{dir: hostfs.StateDir(at), unlock: unlock}
	err = readJSON(s.file(), s)
	if s.Fence > at.Fence {
		err = fault.New(fault.Fenced, "another owner has taken over the workspace's containers")
	}
	if err != nil {
		s.unlock()
		return nil, err
	}
	return s, nil
}

func (s *state) file() string { return filepath.Join(s.dir, "docker.json") }

// replace writes a file, which no reader sees in part.
func replace(file string, mode fs.FileMode, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return atomicfile.Copy(file, content, atomicfile.Options{Perm: mode, Exact: true})
}

// cacheDir is [Options.Dir].
type cacheDir string

func (c cacheDir) engines() shared.Engines[address] {
	return shared.Engines[address](filepath.Join(string(c), "engines"))
}

// install fills dir with a guest. Its files are links to one copy, so that all
// workspaces share their disk space and memory, while each keeps its guest when
// a newer berth has replaced that copy.
func (c cacheDir) install(ctx context.Context, program guest.Program, dir string) error {
	id, err := programID(program)
	if err != nil {
		return err
	}
	unlock, err := hostfs.Lock(ctx, string(c))
	if err != nil {
		return err
	}
	defer unlock()
	guests := filepath.Join(string(c), "guest")
	if !exists(filepath.Join(guests, id)) {
		if err := os.RemoveAll(guests); err != nil {
			return err
		}
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return err
	}
	for _, f := range program.Files {
		cached, own := filepath.Join(guests, id, f.Name), filepath.Join(dir, f.Name)
		if !exists(cached) {
			if err := copyProgram(f.Source, cached); err != nil {
				return err
			}
		}
		if os.Link(cached, own) != nil { // another file system
			if err := copyProgram(cached, own); err != nil {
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
	return shared.Hash(stamps.String()), nil
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return replace(to, 0o755, source)
}

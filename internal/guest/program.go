package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"

	"github.com/berth/berth/internal/wire"
)

func registerProgram(s *wire.Server) {
	wire.CopyProgram.Handle(s, func(_ context.Context, to wire.Place) (wire.None, error) { return wire.None{}, copyProgram(to) })
}

func copyProgram(to wire.Place) (err error) {
	// On Linux the program's own path is not in the sandbox's view.
	self := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return err
		}
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	root, err := os.OpenRoot(to.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	// A child that is forked meanwhile would hold the copy open for writing,
	// which keeps it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	partial := to.Path + "." + rand.Text()
	file, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	defer func() { _ = root.Remove(partial) }()
	_, err = io.Copy(file, source)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return root.Rename(partial, to.Path)
}

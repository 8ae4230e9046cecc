package guest

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/guest/builtin"
	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/protocol/wire"
)

//nolint:gochecknoinits // the one way to take over a copy of a program whose main is not ours
func init() {
	var args []string
	switch {
	case len(os.Args) > 0 && filepath.Base(os.Args[0]) == bridge.Program:
		args = os.Args[1:]
	case len(os.Args) > 1 && os.Args[1] == scripted:
		args = os.Args[2:]
	default:
		return
	}
	if err := runInside(args); err != nil {
		fmt.Fprintln(os.Stderr, "berth:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// runInside is all that the copy does: it is a builtin program, or calls on the owner.
func runInside(args []string) error {
	if len(args) > 0 {
		if program := builtin.Find(args[0]); program != nil {
			return program.Run(args[1:])
		}
	}
	return bridge.Dial(args, os.Getenv(bridge.Variable), os.Stdin, os.Stdout)
}

// scripted takes the place of the file's name when a script stands in for the copy.
const scripted = "--as-" + bridge.Program

func registerProgram(s *wire.Server, o Options) {
	wire.CopyProgram.Handle(s, func(_ context.Context, to wire.Location) (wire.None, error) {
		source, err := openProgram(o.Self)
		if err != nil {
			return wire.None{}, err
		}
		defer source.Close()
		return wire.None{}, copyProgram(to, source)
	})
}

// openProgram returns this program or, if commands can run that as it is, a
// script that does.
func openProgram(self []string) (io.ReadCloser, error) {
	if self != nil {
		script := "#!/bin/sh\nexec"
		for _, arg := range self {
			script += " '" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		return io.NopCloser(strings.NewReader(script + " " + scripted + ` "$@"` + "\n")), nil
	}
	path, err := proc.Self()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

func copyProgram(to wire.Location, source io.Reader) error {
	root, err := os.OpenRoot(to.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	// A child that is forked meanwhile would hold the copy open for writing,
	// which keeps it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return atomicfile.Copy(to.Path, source, atomicfile.Options{Root: root, Perm: 0o555})
}

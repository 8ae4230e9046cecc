// Package guesttest gives tests a real guest with no sandbox around it.
package guesttest

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/guest"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
)

const guestName = "berth-test-guest"

//nolint:gochecknoinits // a guest needs a process to itself, and this spares every package a TestMain
func init() {
	if len(os.Args) != 2 || os.Args[0] != guestName {
		return
	}
	file := os.NewFile(3, "stream")
	stream, err := net.FileConn(file)
	_ = file.Close()
	if err == nil {
		options := guest.Options{Root: os.Args[1], Level: sandbox.None, Base: sandbox.Policy{Ambient: true}}
		err = guest.Serve(context.Background(), stream, options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, guestName+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Start runs a guest for the directory root until the test ends. The guest is
// a copy of the test's own program, and its commands inherit no environment.
func Start(tb testing.TB, root string) *wire.Client {
	tb.Helper()
	client, _ := StartProcess(tb, root)
	return client
}

// StartProcess is Start for tests that watch or kill the guest itself.
func StartProcess(tb testing.TB, root string) (*wire.Client, *os.Process) {
	tb.Helper()
	self, err := os.Executable()
	if err != nil {
		tb.Fatal(err)
	}
	stream, theirs := socketPair(tb)
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: self, Args: []string{guestName, root}, Stderr: os.Stderr, ExtraFiles: []*os.File{theirs},
		// The race detector would otherwise wait a second before each exit.
		Env: append(os.Environ(), "GORACE=atexit_sleep_ms=0"),
	}
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	client, err := wire.NewClient(stream)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = client.Close()
		if err := cmd.Wait(); err != nil && cmd.ProcessState.Exited() {
			tb.Errorf("the guest failed: %v", err)
		}
	})
	return client, cmd.Process
}

func socketPair(tb testing.TB) (ours io.ReadWriteCloser, theirs *os.File) {
	tb.Helper()
	// The lock keeps a parallel test's child from inheriting the sockets.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		tb.Fatal(err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	if err := syscall.SetNonblock(fds[0], true); err != nil {
		tb.Fatal(err)
	}
	return os.NewFile(uintptr(fds[0]), "stream"), os.NewFile(uintptr(fds[1]), "stream")
}

package guest_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/guesttest"
	"github.com/berth/berth/internal/protocol/wire"
)

func startGuest(t *testing.T) (*wire.Client, string) {
	t.Helper()
	t.Parallel()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return guesttest.Start(t, root), root
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refuse(t *testing.T, err error, code fault.Code) {
	t.Helper()
	if !fault.Is(err, code) {
		t.Fatalf("got %v (%+v), want %s", err, fault.From(err), code)
	}
}

func shellLine(script string) []string { return []string{"/bin/sh", "-c", script} }

func TestRunStreamsBothWaysAndReportsTheExit(t *testing.T) {
	c, _ := startGuest(t)
	input := bytes.Repeat([]byte("\x00\xffbytes\r\n"), 1<<19)
	var output bytes.Buffer
	result, err := wire.Run(t.Context(), c, wire.Command{
		Argv: shellLine("cat; head -c 200000 /dev/zero >&2; exit 7"), Stdin: bytes.NewReader(input), Stdout: &output,
	})
	succeed(t, err)
	if !bytes.Equal(output.Bytes(), input) || result.ExitCode != 7 || len(result.Stderr) != 64<<10 {
		t.Errorf("%d of %d bytes, exit %d, %d bytes of stderr",
			output.Len(), len(input), result.ExitCode, len(result.Stderr))
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestRunEndsWhenTheCommandIgnoresItsInput(t *testing.T) {
	c, _ := startGuest(t)
	result, err := wire.Run(t.Context(), c, wire.Command{Argv: shellLine("exit 3"), Stdin: endless{}})
	if err != nil || result.ExitCode != 3 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestRunNeverPassesBrokenInputOffAsComplete(t *testing.T) {
	c, root := startGuest(t)
	broken := errors.New("broken")
	_, err := wire.Run(t.Context(), c, wire.Command{
		Argv: shellLine("cat; touch done"), Stdin: io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)),
	})
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(filepath.Join(root, "done")); err == nil {
		t.Error("the command saw EOF")
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestRunIsCancelledWhileInputAndOutputAreBacklogged(t *testing.T) {
	c, _ := startGuest(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := wire.Run(ctx, c, wire.Command{
		Argv: []string{"yes"}, Stdin: endless{}, Stdout: writerFunc(func(p []byte) (int, error) {
			cancel()
			return len(p), nil
		}),
	})
	refuse(t, err, fault.Canceled)
}

func TestFailuresToStartAreClassified(t *testing.T) {
	c, root := startGuest(t)
	succeed(t, os.WriteFile(filepath.Join(root, "plain"), []byte("#!/bin/sh\n"), 0o644))
	succeed(t, os.WriteFile(filepath.Join(root, "crlf"), []byte("#!/bin/sh\r\n"), 0o755))
	succeed(t, os.WriteFile(filepath.Join(root, "junk"), []byte("\x01\x02"), 0o755))
	for _, test := range []struct {
		command wire.Command
		want    wire.StartFailure
		names   string
	}{
		{wire.Command{Argv: []string{"no-such-program"}}, wire.ProgramNotFound, "no-such-program"},
		{wire.Command{Argv: []string{"sh"}, Env: []string{"PATH=" + root}}, wire.ProgramNotFound, "sh"},
		{wire.Command{Argv: []string{"./plain"}}, wire.NotExecutable, "plain"},
		{wire.Command{Argv: []string{"./crlf"}}, wire.NotExecutable, "interpreter"},
		{wire.Command{Argv: []string{"junk"}, Env: []string{"PATH=/nowhere:."}}, wire.NotExecutable, "junk"},
		{wire.Command{Argv: []string{"true"}, Dir: root + "/gone"}, wire.WorkdirMissing, root + "/gone"},
		{wire.Command{Argv: []string{"true", strings.Repeat("x", 3<<20)}}, wire.NoResources, "too long"},
	} {
		_, err := wire.Run(t.Context(), c, test.command)
		if !errors.Is(err, test.want) || !strings.Contains(err.Error(), test.names) || fault.From(err).Hint == "" {
			t.Errorf("%.40s: got %v, want %s naming %s, with a hint", test.command.Argv[0], err, test.want, test.names)
		}
	}
}

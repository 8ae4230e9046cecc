package guest_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/protocol/resumable"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/guest"
	"github.com/berth/berth/provider/internal/container"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, reason string) {
	t.Helper()
	if !fault.Is(err, fault.SandboxUnavailable) || !strings.Contains(err.Error(), reason) {
		t.Errorf("got %v, want sandbox_unavailable with %q", err, reason)
	}
}

func spec() provider.Spec {
	return provider.Spec{Root: "/w/work", Home: "/w/home", Temp: "/w/tmp", HostEnv: []string{"TZ=UTC", "LANG=sv"}}
}

// sandboxed returns the command line that runs a guest under bubblewrap. All
// runs of it share one [guest.Dir], as the processes of a container do.
func sandboxed(t *testing.T, options ...string) []string {
	const base = `--unshare-all --unshare-user --cap-drop ALL --proc /proc --dev /dev
		--ro-bind /usr /usr --ro-bind /bin /bin --ro-bind /lib /lib --ro-bind-try /lib64 /lib64`
	argv := append([]string{need.Program(t, "bwrap")}, strings.Fields(base)...)
	if exec.Command(argv[0], append(argv[1:], "true")...).Run() != nil {
		need.Skip(t, "needs user namespaces")
	}
	program, err := guest.Find(runtime.GOARCH, "")
	must(t, err)
	argv = append(argv, "--bind", t.TempDir(), guest.Dir)
	for _, file := range program.Files {
		source, err := filepath.EvalSymlinks(file.Source)
		must(t, err)
		argv = append(argv, "--ro-bind", source, filepath.Join(guest.Dir, file.Name))
	}
	return slices.Concat(argv, options, program.Argv())
}

type stdio struct {
	io.Reader
	io.WriteCloser
}

// start's process must end when its input does, or the test never will.
func start(t *testing.T, argv ...string) (io.ReadWriteCloser, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=/root", "FROM=image"}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	t.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	return stdio{out, in}, errors.Join(inErr, outErr, cmd.Start())
}

// shell does the handshake, and returns a way to run scripts.
func shell(t *testing.T, stream io.ReadWriteCloser) func(script string) string {
	instance, err := guest.Handshake(t.Context(), stream, spec())
	must(t, err)
	client, err := wire.NewClient(instance.Stream)
	must(t, err)
	return func(script string) string {
		var out strings.Builder
		command := wire.Command{Argv: []string{"sh", "-c", script}, Env: instance.Env, Stdout: &out}
		_, err := wire.Run(t.Context(), client, command)
		must(t, err)
		return strings.TrimSpace(out.String())
	}
}

func TestCommandsGetTheImagesEnvironmentWithTheWorkspacesDirectories(t *testing.T) {
	t.Parallel()
	stream, err := start(t, sandboxed(t)...)
	must(t, err)
	got := shell(t, stream)(`touch "$HOME/a" "$TMPDIR/b" && echo $PWD $HOME $TMPDIR $FROM $TZ $LANG $PATH`)
	const want = "/w/work /w/home /w/tmp image UTC /usr/bin:/bin:/w/home/.local/bin:/w/home/go/bin:/w/home/.cargo/bin"
	if got != want {
		t.Errorf("got %q", got)
	}
}

func TestAGuestRefusesASandboxThatItCannotWorkIn(t *testing.T) {
	t.Parallel()
	for options, reason := range map[string]string{
		"--cap-add CAP_CHOWN":        "capabilities",
		"--ro-bind /usr /w/home":     "cannot write in /w/home",
		"--tmpfs /w --remount-ro /w": "read-only",
	} {
		stream, err := start(t, sandboxed(t, strings.Fields(options)...)...)
		must(t, err)
		_, err = guest.Handshake(t.Context(), stream, spec())
		refused(t, err, reason)
	}
}

func TestAListeningGuestOutlivesItsBridge(t *testing.T) {
	t.Parallel()
	argv := slices.Clip(sandboxed(t))
	_, err := start(t, append(argv, container.ListenFlag)...)
	must(t, err)
	bridges := make(chan io.Closer, 16)
	stream, err := resumable.Dial(t.Context(), time.Minute, nil, func(context.Context) (io.ReadWriteCloser, error) {
		bridge, err := start(t, append(argv, container.BridgeFlag)...)
		bridges <- bridge
		return bridge, err
	})
	must(t, err)
	defer stream.Close()
	sh := shell(t, stream)
	sh("echo kept >file")
	must(t, (<-bridges).Close())
	if got := sh("cat file"); got != "kept" {
		t.Errorf("got %q", got)
	}
}

func TestAHandshakeThatIsNotAnsweredFails(t *testing.T) {
	t.Parallel()
	ours, theirs := net.Pipe()
	must(t, theirs.Close())
	_, err := guest.Handshake(t.Context(), ours, spec())
	refused(t, err, "ended as it started")

	ours, theirs = net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = guest.Handshake(ctx, ours, spec())
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	_, err = io.ReadAll(theirs) // ends only if the stream was closed
	must(t, err)
}

func TestAFileThatIsNoGuestForTheArchitectureIsExplained(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	for file, reason := range map[string]string{
		"":                   "berth-guest-linux-s390x does not exist",
		"/absent/guest-ARCH": "/absent/guest-s390x does not exist",
		"/bin/sh":            "is not one",
		self:                 "is for linux/" + runtime.GOARCH,
	} {
		_, err := guest.Find("s390x", file)
		refused(t, err, reason)
	}
}

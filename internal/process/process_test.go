package process_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/guesttest"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
)

type fixture struct {
	*testing.T
	*process.Supervisor
	root   string
	client *wire.Client
	guest  *os.Process
}

func setUp(t *testing.T, options process.Options) *fixture {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{T: t, root: root}
	f.client, f.guest = guesttest.StartProcess(t, root)
	options.Env = append(options.Env, "PATH="+os.Getenv("PATH"), "HOME="+root)
	f.Supervisor = process.New(f.client, options)
	return f
}

func parallel(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return setUp(t, process.Options{})
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) sh(script string, spec process.Spec) *process.Process {
	f.Helper()
	spec.Argv = []string{"sh", "-c", script}
	p, err := f.Start(f.Context(), spec)
	f.must(err)
	return p
}

func (f *fixture) wait(p *process.Process) api.Process {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	info, err := p.Wait(ctx)
	f.must(err)
	return info
}

func output(p *process.Process) string { return string(p.Read(0, 2<<20).Data) }

// expect waits for a text in the output.
func (f *fixture) expect(p *process.Process, text string) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	for {
		out := p.Read(0, 2<<20)
		if bytes.Contains(out.Data, []byte(text)) {
			return
		}
		if out.End || ctx.Err() != nil {
			f.Fatalf("no %q in %q", text, out.Data)
		}
		p.Await(ctx, out.Next)
	}
}

func (f *fixture) ends(p *process.Process, reason api.EndReason, code int) {
	f.Helper()
	if info := f.wait(p); info.Reason != reason || info.ExitCode == nil || *info.ExitCode != code {
		f.Fatalf("got %+v with %q, want %s and code %d", info, output(p), reason, code)
	}
}

func TestStreamsAndExitCodePassThroughUntouched(t *testing.T) {
	f := parallel(t)
	var stdout, stderr bytes.Buffer
	input := bytes.Repeat([]byte("\x00\xff token\r\n"), 1<<18)
	p := f.sh("cat; printf oops >&2; exit 42",
		process.Spec{Stdin: true, Stdout: &stdout, Stderr: &stderr, Secrets: []string{"token"}})
	f.must(p.Write(t.Context(), input))
	f.must(p.CloseStdin(t.Context()))
	f.ends(p, api.EndExited, 42)
	if !bytes.Equal(stdout.Bytes(), input) || stderr.String() != "oops" {
		t.Errorf("%d of %d bytes, and %q on stderr", stdout.Len(), len(input), stderr.String())
	}
	if kept := output(p); strings.Contains(kept, "token") || !strings.Contains(kept, "[redacted]") {
		t.Error("the kept output is not redacted")
	}
}

func TestKeptOutputHasBothStreamsInOrder(t *testing.T) {
	f := parallel(t)
	p := f.sh("for i in 1 2 3; do echo out$i; echo err$i >&2; done; kill -9 $$", process.Spec{})
	f.ends(p, api.EndExited, 137)
	if got := output(p); got != "out1\nerr1\nout2\nerr2\nout3\nerr3\n" || p.Info().Signal != "SIGKILL" {
		t.Errorf("got %q and %+v", got, p.Info())
	}
}

func TestWhatIsDeferredRunsOnceHoweverACommandEnds(t *testing.T) {
	f := parallel(t)
	var calls []string
	deferring := func(argv ...string) process.Spec {
		spec := process.Spec{Argv: argv}
		spec.Defer(func() { calls = append(calls, "a") })
		spec.Defer(func() { calls = append(calls, "b") })
		return spec
	}
	p, err := f.Start(t.Context(), deferring("true"))
	f.must(err)
	f.ends(p, api.EndExited, 0)
	if _, err := f.Start(t.Context(), deferring("no-such-program")); !errors.Is(err, wire.ProgramNotFound) {
		t.Errorf("got %v", err)
	}
	spec := deferring()
	if _, err := f.Start(t.Context(), spec); !fault.Is(err, fault.Invalid) {
		t.Errorf("got %v", err)
	}
	spec.Release()
	if got := strings.Join(calls, ""); got != "bababa" {
		t.Errorf("the calls were %q", got)
	}
}

func TestAChildThatHoldsThePipeDoesNotHoldUpTheCall(t *testing.T) {
	f := parallel(t)
	notified := make(chan api.Process, 2)
	p := f.sh("mkfifo go; (read line < go; head -c 300000 /dev/zero; echo still heard) & echo done",
		process.Spec{Stdout: io.Discard, Notify: func(p api.Process) { notified <- p }})
	info := f.wait(p)
	if info.State != api.ProcessLingering || *info.ExitCode != 0 || !slices.Equal(info.Survivors, []string{"sh"}) ||
		output(p) != "done\n" || f.Running() != 1 {
		t.Fatalf("got %+v with %q", info, output(p))
	}
	f.ends(f.sh("echo > go", process.Spec{}), api.EndExited, 0)
	f.expect(p, "still heard")
	<-p.Done()
	if told := <-notified; told.Reason != api.EndExited || len(notified) != 0 {
		t.Errorf("told %+v, and %d more times", told, len(notified))
	}
}

func TestAnEndlessPrinterKeepsHeadAndTailAndReportsTheGap(t *testing.T) {
	f := parallel(t)
	p := f.sh("echo first; head -c 20000000 /dev/zero; echo last", process.Spec{})
	f.ends(p, api.EndExited, 0)
	head := p.Read(0, 1<<30)
	tail := p.Read(head.Next, 1<<30)
	kept := int64(len(head.Data) + len(tail.Data))
	if !bytes.HasPrefix(head.Data, []byte("first\n")) || !bytes.HasSuffix(tail.Data, []byte("last\n")) ||
		kept > 2<<20+256<<10 || kept+tail.Dropped != 20000011 || !tail.End {
		t.Errorf("kept %d bytes and dropped %d", kept, tail.Dropped)
	}
}

func TestAnOutputLimitEndsTheProcess(t *testing.T) {
	f := parallel(t)
	p := f.sh("yes", process.Spec{OutputLimit: 1000})
	f.ends(p, api.EndOutputLimit, 137)
	if len(output(p)) != 1000 {
		t.Errorf("kept %d bytes", len(output(p)))
	}
}

func TestNothingWaitsForAPersonWithoutATerminal(t *testing.T) {
	t.Parallel()
	f := setUp(t, process.Options{
		Env: []string{"EDITOR=false", "GIT_EDITOR=false", "PAGER=false", "GIT_TERMINAL_PROMPT=1"},
	})
	p := f.sh(`cat; (: < /dev/tty) 2>/dev/null || echo no terminal
		git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -e -m edited && git var GIT_PAGER
		printf 'protocol=https\nhost=example.com\n' | git credential fill 2>&1 | grep -o 'prompts disabled'`,
		process.Spec{Dir: gittest.New(t, map[string]string{"f": ""})})
	f.wait(p)
	if output(p) != "no terminal\ncat\nprompts disabled\n" {
		t.Errorf("got %q", output(p))
	}
	if err := f.sh("sleep 600", process.Spec{}).Write(t.Context(), []byte("x")); !fault.Is(err, fault.Invalid) {
		t.Errorf("input to a process without any gave %v", err)
	}
}

func TestADeletedDirectoryDoesNotBreakLaterCommands(t *testing.T) {
	f := parallel(t)
	f.ends(f.sh("mkdir sub && cd sub && rmdir ../sub", process.Spec{}), api.EndExited, 0)
	p := f.sh("pwd", process.Spec{})
	f.wait(p)
	if output(p) != f.root+"\n" {
		t.Errorf("started in %q", output(p))
	}
	_, err := f.Start(t.Context(), process.Spec{Argv: []string{"pwd"}, Dir: f.root + "/sub"})
	if !errors.Is(err, wire.WorkdirMissing) || !strings.Contains(err.Error(), f.root+"/sub") {
		t.Errorf("got %v", err)
	}
}

func TestATerminalIsResizedTakesEOFAndDeliversCtrlC(t *testing.T) {
	t.Parallel()
	f := setUp(t, process.Options{Env: []string{"PAGER=less"}})
	p := f.sh(`stty size; echo "$PAGER $TERM"; cat > typed; stty size; echo again; exec cat`,
		process.Spec{Terminal: &api.TerminalSize{}})
	f.expect(p, "24 80\r\nless xterm-256color")
	f.must(p.Resize(t.Context(), api.TerminalSize{Rows: 50, Cols: 132}))
	f.must(p.Write(t.Context(), []byte("no newline")))
	f.must(p.CloseStdin(t.Context()))
	f.expect(p, "50 132\r\nagain")
	f.must(p.Write(t.Context(), []byte("twice\n")))
	f.expect(p, "twice\r\ntwice")
	f.must(p.Write(t.Context(), []byte("\x03")))
	f.ends(p, api.EndExited, 130)
	if typed, _ := os.ReadFile(filepath.Join(f.root, "typed")); string(typed) != "no newline" {
		t.Errorf("cat read %q", typed)
	}
}

func TestInputIsClosedOnce(t *testing.T) {
	f := parallel(t)
	p := f.sh("cat; echo eof; sleep 600", process.Spec{Stdin: true})
	f.must(errors.Join(p.CloseStdin(t.Context()), p.CloseStdin(t.Context())))
	f.expect(p, "eof")
	for _, err := range []error{
		p.Write(t.Context(), []byte("late")), p.Resize(t.Context(), api.TerminalSize{Rows: 1, Cols: 1}),
		p.Stop(t.Context(), "explode"),
	} {
		if !fault.Is(err, fault.Invalid) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAReaderThatLeavesBreaksThePipe(t *testing.T) {
	f := parallel(t)
	r, w := io.Pipe()
	f.must(r.Close())
	f.ends(f.sh("exec yes", process.Spec{Stdout: w}), api.EndExited, 141)
}

func TestFinishedProcessesAreBoundedAndBackgroundOnesLastLonger(t *testing.T) {
	f := parallel(t)
	running, background, first := f.sh("sleep 600", process.Spec{}), f.sh("true",
		process.Spec{Background: true}), f.sh("true", process.Spec{})
	for range 270 {
		f.wait(f.sh("true", process.Spec{}))
	}
	if _, err := f.Get(first.Handle()); !fault.Is(err, fault.NotFound) || len(f.List()) != 257 {
		t.Errorf("%d are listed, and the oldest gives %v", len(f.List()), err)
	}
	for _, p := range []*process.Process{running, background} {
		_, err := f.Get(p.Handle())
		f.must(err)
	}
}

// BenchmarkShortCommand reports what supervision costs, as a multiple of running the same
// command directly, and of supervising it with nothing on disk.
func BenchmarkShortCommand(b *testing.B) {
	guest := guesttest.Start(b, b.TempDir())
	argv := []string{"/bin/sh", "-c", "echo done"}
	supervised := func(options process.Options) func() error {
		s := process.New(guest, options)
		return func() error {
			p, err := s.Start(b.Context(), process.Spec{Argv: argv})
			if err == nil {
				<-p.Done()
			}
			return err
		}
	}
	ways := []func() error{
		supervised(process.Options{Dir: b.TempDir()}), supervised(process.Options{}),
		func() error { return exec.Command(argv[0], argv[1:]...).Run() },
	}
	var took [3]time.Duration
	for b.Loop() {
		for i, run := range ways {
			began := time.Now()
			if err := run(); err != nil {
				b.Fatal(err)
			}
			took[i] += time.Since(began)
		}
	}
	b.ReportMetric(float64(took[0])/float64(took[1]), "x-memory")
	b.ReportMetric(float64(took[0])/float64(took[2]), "x-direct")
	b.ReportMetric(float64((took[0]-took[1]).Microseconds())/float64(b.N), "µs-disk")
}

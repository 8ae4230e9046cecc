package process_test

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/process"
)

// family starts a child in the shell's group, one in a session of its own, and
// a daemon with no parent, environment or descriptor to give it away.
func (f *fixture) family(prefix, then string, spec process.Spec) (*process.Process, []int) {
	f.Helper()
	if runtime.GOOS != "linux" {
		f.Skip("only Linux hands orphans to the guest")
	}
	need.Program(f.T, "setsid")
	p := f.sh(`m='echo $$ >> `+prefix+`.pids; exec sleep 600'; : > `+prefix+`.pids
		sh -c "$m" &
		setsid sh -c "$m" &
		(env -i setsid sh -c "$m" <&- >/dev/null 2>&1 &)
		while [ $(wc -l < `+prefix+`.pids) -lt 3 ]; do sleep 0.01; done; echo ready; `+then, spec)
	f.expect(p, "ready")
	text, err := os.ReadFile(filepath.Join(f.root, prefix+".pids"))
	f.must(err)
	var pids []int
	for field := range strings.FieldsSeq(string(text)) {
		pid, err := strconv.Atoi(field)
		f.must(err)
		pids = append(pids, pid)
	}
	return p, pids
}

func alive(pids []int) (n int) {
	for _, pid := range pids {
		if syscall.Kill(pid, 0) == nil {
			n++
		}
	}
	return n
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatal("gave up waiting until " + what)
		}
	}
}

func TestAStopReachesTheWholeTreeAndNoOther(t *testing.T) {
	for mode, reason := range map[api.StopMode]api.EndReason{
		api.StopTerminate: api.EndTerminated, api.StopKill: api.EndKilled,
	} {
		for _, then := range []string{"wait", "exit"} {
			t.Run(string(mode)+" after "+then, func(t *testing.T) {
				t.Parallel()
				// With this grace, terminate has to do the job without kill.
				f := setUp(t, process.Options{Grace: time.Minute})
				_, bystanders := f.family("other", "exit", process.Spec{})
				p, pids := f.family("own", then, process.Spec{})
				if then == "exit" && len(f.wait(p).Survivors) != 3 {
					t.Errorf("the survivors are %v", p.Info().Survivors)
				}
				began := time.Now()
				f.must(p.Stop(t.Context(), mode))
				if alive(pids) != 0 || alive(bystanders) != 3 || p.Info().Reason != reason ||
					time.Since(began) > time.Minute {
					t.Errorf("%d of its own and %d others are alive: %+v", alive(pids), alive(bystanders), p.Info())
				}
			})
		}
	}
}

func TestAnInterruptReachesAChildInAnotherSession(t *testing.T) {
	f := parallel(t)
	need.Program(t, "setsid")
	p := f.sh(`setsid -w sh -c 'trap "echo caught; exit" INT; echo ready; while :; do sleep 0.05; done'; true`,
		process.Spec{})
	f.expect(p, "ready")
	f.must(p.Stop(t.Context(), api.StopInterrupt))
	f.expect(p, "caught")
	<-p.Done()
	if p.Info().Reason != api.EndInterrupted {
		t.Errorf("got %+v", p.Info())
	}
}

func TestAProcessThatSurvivesAnInterruptLaterJustExits(t *testing.T) {
	t.Parallel()
	f := setUp(t, process.Options{Grace: time.Millisecond})
	p := f.sh(`trap "" INT; echo ready; cat`, process.Spec{Stdin: true})
	f.expect(p, "ready")
	f.must(p.Stop(t.Context(), api.StopInterrupt))
	time.Sleep(2 * time.Millisecond)
	f.must(p.CloseStdin(t.Context()))
	f.ends(p, api.EndExited, 0)
}

func TestATimeOutKillsWhatIgnoresTerminateAndKeepsForking(t *testing.T) {
	t.Parallel()
	f := setUp(t, process.Options{Grace: 50 * time.Millisecond})
	p := f.sh(`trap "" TERM; while :; do (sleep 600 &); sleep 0.01; done | cat`,
		process.Spec{Timeout: 300 * time.Millisecond})
	if info := f.wait(p); info.Reason != api.EndTimedOut || f.Running() != 0 {
		t.Errorf("got %+v", info)
	}
}

func TestATimeOutSparesWhatAFinishedShellLeftRunning(t *testing.T) {
	f := parallel(t)
	p := f.sh(`(sleep 2.2; echo survived) &`, process.Spec{Timeout: 2 * time.Second})
	f.expect(p, "survived")
}

func TestAStalledReaderCannotHoldUpAShutdown(t *testing.T) {
	t.Parallel()
	f := setUp(t, process.Options{Grace: 50 * time.Millisecond})
	r, w := io.Pipe()
	defer r.Close()
	p := f.sh("yes", process.Spec{Stdout: w})
	f.expect(p, "y")
	f.must(f.StopAll(t.Context(), api.EndShutdown))
	if p.Info().Reason != api.EndShutdown {
		t.Errorf("got %+v", p.Info())
	}
}

func TestNoProcessSurvivesTheEndOfTheStream(t *testing.T) {
	f := parallel(t)
	p, pids := f.family("own", "wait", process.Spec{})
	f.must(f.client.Close())
	if info, err := p.Wait(t.Context()); !fault.Is(err, fault.OutcomeUnknown) || info.Reason != api.EndFailed {
		t.Errorf("got %+v, %v", info, err)
	}
	f.eventually("all have ended", func() bool { return alive(pids) == 0 })
}

func TestTheGuestSurvivesSignalsAndItsCommandsStillGetThem(t *testing.T) {
	f := parallel(t)
	f.ends(f.sh("for s in HUP INT QUIT ILL ABRT BUS FPE SEGV USR1 PIPE ALRM TERM TSTP SYS; do kill -$s $PPID; done",
		process.Spec{}), api.EndExited, 0)
	f.ends(f.sh("kill -TERM 0", process.Spec{}), api.EndExited, 143)
	f.ends(f.sh("kill -HUP $$", process.Spec{}), api.EndExited, 129)
}

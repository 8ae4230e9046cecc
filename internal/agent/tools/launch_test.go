package tools_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/tool"
)

// custom defines a tool whose plan has some requirements, and runs a function.
func custom(run func(context.Context, tool.Processes) error, requires ...gate.Requirement) tool.Definition {
	return tool.Define([]string{"Custom"}, tool.NeedProcesses, func(b tool.Bindings) ([]tool.Tool, error) {
		return []tool.Tool{tool.New("Custom", "A test.", func(context.Context, struct{}) (tool.Plan, error) {
			return tool.Plan{Requires: requires, Run: func(ctx context.Context) (tool.Result, error) {
				return tool.Result{Text: "done"}, run(ctx, b.Processes)
			}}, nil
		})}, nil
	})
}

func (b *bench) offering(d tool.Definition) *bench {
	return b.with(berth.SessionOptions{Tools: []tool.Definition{d}})
}

// launch starts a process in a call, which has ended when it returns.
func (b *bench) launch(spec tool.ProcessSpec) (p tool.Process) {
	b.Helper()
	b.offering(custom(func(ctx context.Context, processes tool.Processes) error {
		ready, err := processes.Prepare(ctx, spec)
		if err == nil {
			p, err = ready.Start(ctx)
		}
		return err
	})).ok("Custom", nil)
	return p
}

func (b *bench) all(r io.Reader) string {
	b.Helper()
	text, err := io.ReadAll(r)
	b.check(err)
	return string(text)
}

func (b *bench) ends(p tool.Process, reason api.EndReason) api.Process {
	b.Helper()
	end, err := p.Wait(b.ctx)
	b.check(err)
	if end.Reason != reason || end.Ended.Before(end.Started) || end.Started.IsZero() {
		b.Fatalf("want the reason %s, got %+v", reason, end)
	}
	return end
}

func (b *bench) code(err error, want fault.Code) {
	b.Helper()
	if !fault.Is(err, want) {
		b.Errorf("want %s, got %v", want, err)
	}
}

func TestAToolsProcessOutlastsItsCall(t *testing.T) {
	t.Parallel()
	b := open(t, files{"sub/f": ""}, "")
	p := b.launch(tool.ProcessSpec{Line: `basename "$PWD"; cat; echo bye >&2; exit 7`, Dir: "sub", Stdin: true})
	lines := bufio.NewReader(p.Stdout())
	first, err := lines.ReadString('\n')
	b.check(err)
	b.ok("ProcessOutput", args{"handle": p.Handle(), "wait_ms": 0}, "sub\n", "Still running", "!ProcessInput")
	b.fails(fault.Ownership, "ProcessInput", args{"handle": p.Handle(), "data": "x"})
	b.code(p.Resize(b.ctx, api.TerminalSize{Rows: 1, Cols: 1}), fault.Invalid)
	b.check(p.Write(b.ctx, []byte("typed\n")))
	b.check(p.CloseStdin(b.ctx))
	if got := first + b.all(lines) + b.all(p.Stderr()); got != "sub\ntyped\nbye\n" {
		t.Errorf("it printed %q", got)
	}
	if end := b.ends(p, api.EndExited); *end.ExitCode != 7 || !end.Background || end.Execution == "" {
		t.Errorf("it ended as %+v", end)
	}
	b.code(p.Write(b.ctx, []byte("late")), fault.Invalid)
	b.check(p.Stop(b.ctx, api.StopKill))
}

func TestAToolsProcessEndsForOneReason(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "")
	for mode, reason := range map[api.StopMode]api.EndReason{
		api.StopInterrupt: api.EndInterrupted, api.StopTerminate: api.EndTerminated, api.StopKill: api.EndKilled,
	} {
		p := b.launch(tool.ProcessSpec{Line: "echo up; exec sleep 600"})
		_, err := p.Stdout().Read(make([]byte, 1))
		b.check(err)
		gone, cancel := context.WithCancel(b.ctx)
		cancel()
		_, err = p.Wait(gone)
		b.code(err, fault.Canceled)
		b.check(p.Stop(b.ctx, mode))
		b.ends(p, reason)
	}
	b.ends(b.launch(tool.ProcessSpec{Line: "sleep 600", Timeout: time.Millisecond}), api.EndTimedOut)
	p := b.launch(tool.ProcessSpec{Line: "sleep 600"})
	b.check(b.ws.Stop(b.ctx))
	b.ends(p, api.EndShutdown)
}

func TestAToolsProcessOnATerminal(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "")
	p := b.launch(tool.ProcessSpec{Line: "read -r _; stty size", Terminal: &api.TerminalSize{}})
	b.check(p.Resize(b.ctx, api.TerminalSize{Rows: 11, Cols: 77}))
	b.check(p.Write(b.ctx, []byte("\n")))
	b.has(b.all(p.Stdout()), "11 77")
}

func TestOutputIsWholeOrTheReaderIsTold(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "[limits]\noutput = \"1MiB\"\n")
	const size = 3 << 20
	line := fmt.Sprintf("echo warning >&2; head -c %d /dev/zero", size)
	p := b.launch(tool.ProcessSpec{Line: line, Lossless: true})
	if out, errs := b.all(p.Stdout()), b.all(p.Stderr()); out != strings.Repeat("\x00", size) || errs != "warning\n" {
		t.Errorf("a lossless process gave %d bytes and %q", len(out), errs)
	}

	p = b.launch(tool.ProcessSpec{Line: line})
	b.ends(p, api.EndExited)
	head, err := io.ReadAll(p.Stdout())
	b.code(err, fault.Limit)
	if tail := b.all(p.Stdout()); len(head) != 64<<10 || len(tail) < 256<<10 || len(tail) > 1<<20 {
		t.Errorf("a late reader got %d and %d bytes", len(head), len(tail))
	}
}

func TestAPreparationStartsOnceOrIsFreed(t *testing.T) {
	t.Parallel()
	b := open(t, files{"out/f": ""}, "")
	spec := tool.ProcessSpec{Line: "echo ran >> out/log", Reserve: api.Reservation{Write: []string{"./out/../out"}}}
	var forgotten tool.Prepared
	b.offering(custom(func(ctx context.Context, processes tool.Processes) error {
		closed, err := processes.Prepare(ctx, spec)
		b.check(err)
		if got := closed.Access(); got.Dir != b.root || fmt.Sprint(got.Reserved.Write) != "[out]" {
			t.Errorf("its access is %+v", got)
		}
		b.impatient().fails(fault.Busy, "Write", write("out/new"), "about to start (Custom)")
		b.check(closed.Close())
		_, err = closed.Start(ctx)
		b.code(err, fault.Invalid)

		once, err := processes.Prepare(ctx, spec)
		b.check(err)
		p, err := once.Start(ctx)
		b.check(err)
		_, err = once.Start(ctx)
		b.code(err, fault.Invalid)
		b.check(once.Close())
		_, err = p.Wait(ctx)
		b.check(err)
		forgotten, err = processes.Prepare(ctx, spec)
		return err
	})).ok("Custom", nil, "!has ended")
	b.ok("Write", write("out/new"))
	_, err := forgotten.Start(b.ctx)
	b.code(err, fault.Invalid)
	b.holds(files{"out/log": "ran\n"})
}

func TestAPreparationIsRefusedWithACode(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "[rules]\ndeny = ['Bash(curl *)']\nask = ['Bash(make *)']")
	reserving := func(paths ...string) tool.ProcessSpec {
		return tool.ProcessSpec{Line: "true", Reserve: api.Reservation{Write: paths}}
	}
	granting := func(r gate.Requirement) tool.ProcessSpec {
		return tool.ProcessSpec{Line: "true", Grants: []gate.Requirement{r}}
	}
	for want, specs := range map[fault.Code][]tool.ProcessSpec{
		fault.Invalid: {
			{}, {Line: "true", Timeout: -1}, reserving(""), granting(gate.Requirement{Kind: gate.Read, Target: "f"}),
			{Line: "true", Reserve: api.Reservation{ReadOnly: true, Write: []string{"f"}}},
		},
		fault.NotFound:   {{Line: "true", Dir: "absent"}, reserving("absent")},
		fault.PathEscape: {{Line: "true", Dir: ".."}, reserving("../"), reserving("/")},
		fault.Limit:      {reserving(make([]string, 65)...)},
		fault.Denied: {
			{Line: "curl x"}, {Line: "make all"}, reserving(".git"),
			granting(gate.Requirement{Kind: gate.Write, Target: b.home, Outside: true}),
		},
	} {
		for _, spec := range specs {
			b.offering(custom(func(ctx context.Context, processes tool.Processes) error {
				_, err := processes.Prepare(ctx, spec)
				return err
			})).fails(want, "Custom", nil)
		}
	}
}

func TestAnEvidenceToolsProcessIsReadOnlyAndSaysSo(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": "old"}, "")
	b.offering(custom(func(ctx context.Context, processes tool.Processes) error {
		ready, err := processes.Prepare(ctx, tool.ProcessSpec{
			Line: "echo new > f", Reserve: api.Reservation{Write: []string{"."}}, Foreground: time.Minute,
		})
		b.check(err)
		if got := ready.Access().Reserved; !got.ReadOnly || got.Write != nil {
			t.Errorf("it reserved %+v", got)
		}
		_, err = ready.Start(ctx)
		return err
	}).Evidence(gate.Command)).ok("Custom", nil)
	b.holds(files{"f": "old"})
}

func TestAToolsProcessGetsTheCallsGrants(t *testing.T) {
	t.Parallel()
	need.Program(t, "curl")
	server := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer server.Close()
	b, host := open(t, files{"f": ""}, ""), gate.Requirement{
		Kind: gate.Network, Target: server.Listener.Addr().String(),
	}
	spec := tool.ProcessSpec{Line: "read -r _; curl -fsS --noproxy '' " + server.URL, Stdin: true}
	spec.Grants = []gate.Requirement{host}
	var p tool.Process
	session := b.offering(custom(func(ctx context.Context, processes tool.Processes) error {
		ready, err := processes.Prepare(ctx, spec)
		if err == nil {
			p, err = ready.Start(ctx)
		}
		return err
	}, host))
	b.answer(session.fails(fault.ApprovalRequired, "Custom", nil).Approval.ID, "once")
	session.ok("Custom", nil)
	b.check(p.CloseStdin(b.ctx))
	b.has(b.all(p.Stdout()), "hello")
}

func TestEachApprovedCommandStartsOnce(t *testing.T) {
	t.Parallel()
	b := open(t, files{"sub/f": ""}, "[rules]\nask = ['Bash(touch *)', 'Write(guarded)']")
	// A tool that has no Reader cannot name the top of the workspace.
	planned := func(line string) gate.Requirement { return gate.Requirement{Kind: gate.Command, Target: line} }
	session := b.offering(custom(func(ctx context.Context, processes tool.Processes) error {
		_, err := processes.Run(ctx, tool.Command{Line: "touch one", Dir: "sub"})
		b.code(err, fault.Denied)
		for _, line := range []string{"true", "touch one", "touch two"} {
			_, err = processes.Run(ctx, tool.Command{Line: line})
			b.check(err)
		}
		_, err = processes.Run(ctx, tool.Command{Line: "touch one"})
		b.code(err, fault.Denied)
		return nil
	}, planned("true"), planned("touch one"), planned("touch two")))
	b.answer(session.fails(fault.ApprovalRequired, "Custom", nil, `!in ""`).Approval.ID, "once")
	session.ok("Custom", nil)
	b.holds(files{"one": "", "two": "", "sub/one": "-"})

	idle := func(context.Context, tool.Processes) error { return nil }
	b.offering(custom(idle, planned("echo x > guarded"))).fails(fault.ApprovalRequired, "Custom", nil)
}

func TestALongCallLosesOnlyItsApprovals(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "[rules]\nask = ['Bash(rm *)']")
	// A bubble's clock stands in the year 2000, so what is granted there has long expired.
	longAgo := func(_ context.Context, r gate.Request) (grant *gate.Grant, err error) {
		synctest.Test(t, func(t *testing.T) { grant, err = gate.Policy{}.Authorize(t.Context(), r, nil) })
		return grant, err
	}
	b.offering(custom(func(ctx context.Context, processes tool.Processes) error {
		late := custom(func(ctx context.Context, processes tool.Processes) error {
			_, err := processes.Run(ctx, tool.Command{Line: "rm f"})
			b.code(err, fault.Denied)
			b.has(fault.From(err).Hint, "expired")
			_, err = processes.Run(ctx, tool.Command{Line: "echo late > f"})
			return err
		}, gate.Requirement{Kind: gate.Command, Target: "rm f"})
		// This is the half of a runner that does not look at a grant before it runs the plan.
		runner, err := tool.NewRunner(tool.Config{Authorize: longAgo, Bindings: tool.Bindings{Processes: processes}},
			late)
		b.check(err)
		defer runner.Close()
		plan, err := runner.Prepare(ctx, tool.Execution{ID: "long", Tool: "Custom"}, []byte("{}"))
		b.check(err)
		_, err = plan.Run(ctx)
		return err
	})).ok("Custom", nil)
	b.holds(files{"f": "late\n"})
}

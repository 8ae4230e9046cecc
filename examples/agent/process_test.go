package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

// launch starts a process from a custom tool, in a session that stays open.
func (s *site) launch(ws sdk.Workspace, spec tool.ProcessSpec) tool.Process {
	s.t.Helper()
	started := make(chan tool.Process, 1)
	launcher := doing("Launch", tool.NeedProcesses,
		func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
			prepared, err := b.Processes.Prepare(ctx, spec)
			if err != nil {
				return "", err
			}
			p, err := prepared.Start(ctx)
			started <- p
			return "started", err
		})
	says(s.t, s.call(s.with(ws, launcher), "Launch", `{}`), "", "started")
	return <-started
}

func writing(paths ...string) api.Reservation { return api.Reservation{Write: paths} }

func TestAPreparationSpawnsNothingAndStartsOnce(t *testing.T) {
	spec := tool.ProcessSpec{Line: "echo ran >> out/log; exit 7", Reserve: writing("./out/")}
	twice := doing("Twice", tool.NeedProcesses, func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
		closed, err := b.Processes.Prepare(ctx, spec)
		if err != nil {
			return "", err
		}
		if err := closed.Close(); err != nil {
			return "", err
		}
		_, afterClose := closed.Start(ctx)
		// This would wait for the first one's reservation, had that not been freed.
		once, err := b.Processes.Prepare(ctx, spec)
		if err != nil {
			return "", err
		}
		p, err := once.Start(ctx)
		if err != nil {
			return "", err
		}
		_, again := once.Start(ctx)
		end, err := p.Wait(ctx)
		if err != nil {
			return "", err
		}
		_, err = b.Processes.Prepare(ctx, spec) // and left for the end of the call to free
		return fmt.Sprintln(once.Access().Reserved.Write, fault.From(afterClose).Code, fault.From(again).Code,
			*end.ExitCode, end.Reason, end.Ended.After(end.Started)), err
	})
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		session := s.with(ws, twice)
		says(t, s.call(session, "Twice", `{}`), "", "[out] invalid invalid 7 exited true")
		says(t, s.call(session, "Write", `{"file_path": "out/new", "content": ""}`), "", "Created")
		listed, log := got(ws.Processes(s.ctx))(t).Processes, s.read(ws, "out/log")
		if len(listed) != 1 || listed[0].Session != session.ID() || log != "ran\n" {
			t.Errorf("the processes are %+v, and wrote %q", listed, log)
		}
	})
}

func TestAProcessIsTypedIntoResizedAndStopped(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		p := s.launch(ws, tool.ProcessSpec{
			Line: "read -r word; echo $word-$(stty size)", Terminal: &api.TerminalSize{},
		})
		must(t, p.Resize(s.ctx, api.TerminalSize{Rows: 11, Cols: 77}))
		must(t, p.Write(s.ctx, []byte("size\n")))
		if out := string(got(io.ReadAll(p.Stdout()))(t)); !strings.Contains(out, "size-11 77") {
			t.Errorf("the terminal showed %q", out)
		}
		for mode, reason := range map[api.StopMode]api.EndReason{
			api.StopInterrupt: api.EndInterrupted, api.StopTerminate: api.EndTerminated, api.StopKill: api.EndKilled,
		} {
			p := s.launch(ws, tool.ProcessSpec{Line: "echo up; exec sleep 600"})
			got(p.Stdout().Read(make([]byte, 1)))(t)
			must(t, p.Stop(s.ctx, mode))
			if end := got(p.Wait(s.ctx))(t); end.Reason != reason {
				t.Errorf("%s ended it as %s", mode, end.Reason)
			}
		}
		late := s.launch(ws, tool.ProcessSpec{Line: "sleep 600", Timeout: time.Millisecond})
		if end := got(late.Wait(s.ctx))(t); end.Reason != api.EndTimedOut {
			t.Errorf("its deadline ended it as %s", end.Reason)
		}
	})
}

func TestAReservationIsEnforced(t *testing.T) {
	peek := doing("Peek", tool.NeedProcesses, func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
		prepared, err := b.Processes.Prepare(ctx, tool.ProcessSpec{
			Line: "echo changed > README", Reserve: writing("."), Foreground: time.Minute,
		})
		if err != nil {
			return "", err
		}
		_, err = prepared.Start(ctx)
		return fmt.Sprintf("%+v", prepared.Access().Reserved), err
	}).Evidence(gate.Command)
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		says(t, s.call(s.with(ws, peek), "Peek", `{}`), "", "{ReadOnly:true Write:[]}")
		const line = "echo built > out/f; echo changed > README || chmod +x README"
		p := s.launch(ws, tool.ProcessSpec{Line: line, Reserve: writing("out/")})
		if end := got(p.Wait(s.ctx))(t); *end.ExitCode == 0 || !slices.Equal(end.Reserved.Write, []string{"out"}) {
			t.Errorf("it ended as %+v", end)
		}
		req := api.ExecRequest{Argv: []string{"rm", "out/f"}, Reserve: api.Reservation{ReadOnly: true}}
		got(ws.Exec(s.ctx, req, api.Streams{}))(t)
		if files := s.read(ws, "README") + s.read(ws, "out/f"); files != "hello\nbuilt\n" {
			t.Errorf("the files hold %q", files)
		}
	})
}

func TestWritersWaitForAReservation(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		holder := s.launch(ws, tool.ProcessSpec{Line: "cat > README", Stdin: true, Reserve: writing("README")})
		hasty := s.open(ws, sdk.SessionOptions{Patience: time.Millisecond})
		says(t, s.call(hasty, "Write", `{"file_path": "README", "content": ""}`), fault.Busy, holder.Handle())
		says(t, s.call(hasty, "Write", `{"file_path": "other", "content": ""}`), "", "Created")

		appendLine := func(ctx context.Context, word string) (api.Process, error) {
			argv := []string{"sh", "-c", "echo " + word + " >> README"}
			return ws.Exec(ctx, api.ExecRequest{Argv: argv, Reserve: writing("README")}, api.Streams{})
		}
		brief, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
		defer cancel()
		fails(appendLine(brief, "never"))(t, fault.Canceled)

		waited := make(chan error, 1)
		go func() {
			_, err := appendLine(s.ctx, "second")
			waited <- err
		}()
		must(t, holder.Write(s.ctx, []byte("first\n")))
		must(t, holder.CloseStdin(s.ctx))
		must(t, <-waited)
		if text := s.read(ws, "README"); text != "first\nsecond\n" {
			t.Errorf("README holds %q", text)
		}
	})
}

func TestAReservedFileMustBeReadAgain(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		session := s.with(s.create("fix"))
		const read, edit = `{"file_path": "README"}`, `{"file_path": "README", "old_string": "h", "new_string": "j"}`
		says(t, s.call(session, "Read", read), "", "hello")
		says(t, s.call(session, "Bash", `{"command": "echo idle", "reserve": ["."]}`), "", "idle")
		says(t, s.call(session, "Edit", edit), fault.StaleRead, "had reserved it")
		says(t, s.call(session, "Read", read), "", "hello")
		says(t, s.call(session, "Edit", edit), "", "jello")
	})
}

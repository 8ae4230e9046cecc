package tools_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/tool"
)

func write(name string) args { return args{"file_path": name, "content": "written"} }

func reserving(line string, paths ...string) args { return args{"command": line, "reserve": paths} }

// impatient returns a session that does not wait for a reservation.
func (b *bench) impatient() *bench { return b.with(berth.SessionOptions{Patience: time.Millisecond}) }

// hold starts a process that reserves some paths until its input is closed.
func (b *bench) hold(paths ...string) tool.Process {
	b.Helper()
	return b.launch(tool.ProcessSpec{Line: "cat", Stdin: true, Reserve: api.Reservation{Write: paths}})
}

// waiting runs work until it says that it waits. It returns that note, and a
// channel for the work's end.
func (b *bench) waiting(ctx context.Context, work func(context.Context) error) (string, <-chan error) {
	b.Helper()
	notes, done := make(chan string, 8), make(chan error, 1)
	ctx = caller.WithProgress(ctx, func(p api.Progress) {
		if strings.HasPrefix(p.Message, "waiting") {
			notes <- p.Message
		}
	})
	go func() { done <- work(ctx) }()
	select {
	case note := <-notes:
		return note, done
	case err := <-done:
		b.Fatalf("it did not wait, and gave %v", err)
		return "", nil
	}
}

func (b *bench) exec(line string, paths ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		req := api.ExecRequest{Argv: []string{"sh", "-c", line}, Reserve: api.Reservation{Write: paths}}
		_, err := b.ws.Exec(ctx, req, api.Streams{})
		return err
	}
}

func TestTheSandboxHoldsBashToItsReservation(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"plain": "", "hiding": "[rules]\ndeny = ['Read(secret)']"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := open(t, files{"src/f": "old", "one": "old", "secret": "hunter2"}, config)
			if info, err := b.ws.Info(b.ctx); config != "" && (err != nil || !sandbox.CanHide(info.Sandbox)) {
				need.Skip(t, "the %s level cannot hide paths (%v)", info.Sandbox, err)
			}
			for _, line := range []string{"echo x > src/f", "touch new", "rm src/f", "chmod +x src/f", "git branch b"} {
				b.fails("", "Bash", reserving(line, "one"))
				b.fails("", "Bash", args{"command": line, "read_only": true})
			}
			b.ok("Bash", reserving("echo new > one; cp -p one out/a/f && chmod +x out/a/f", "one", "out/a/"))
			b.holds(files{"src/f": "old", "one": "new\n", "out/a/f": "new\n", "new": "-"})
			_, err := b.ws.Undo(b.ctx)
			b.check(err)
			b.holds(files{"one": "old", "out/a/f": "-"})
			b.ok("Bash", reserving("touch new && git branch b", "."))
			if config != "" {
				b.fails("", "Bash", reserving("cat secret", "one"), "!hunter2")
			}
		})
	}
}

func TestOnlyConflictingWritersWait(t *testing.T) {
	t.Parallel()
	b := open(t, files{"out/f": "", "out/gone/f": "", "src/f": ""}, "")
	b.check(os.Symlink("out", b.path("alias")))
	p, hasty := b.hold("alias"), b.impatient()
	holder := "the process " + p.Handle() + " (Custom) has reserved out"
	hasty.fails(fault.Busy, "Write", write("out/new"), holder)
	hasty.fails(fault.Busy, "Sync", nil, holder)
	hasty.fails(fault.Busy, "Bash", run("true"), holder, "read-only")
	hasty.fails(fault.Busy, "Bash", args{"command": "echo x > out/f", "run_in_background": true}, holder)
	hasty.fails(fault.Busy, "Bash", reserving("true", "out/f"), holder)
	hasty.fails(fault.Busy, "Bash", reserving("true", "."), holder)

	// One that waits holds up nobody else.
	note, done := b.waiting(b.ctx, b.exec("echo after > out/f", "."))
	b.has(note, holder)
	b.ok("Write", write("outer"))
	b.ok("Bash", reserving("echo x > src/f", "src"))
	b.ok("Bash", args{"command": "cat src/f", "read_only": true}, "x")
	b.ok("Checkpoint", nil)
	_, deleted := b.waiting(b.ctx, func(ctx context.Context) error {
		return b.ws.RemoveFile(ctx, api.RemoveFileRequest{Path: "out/gone", Recursive: true})
	})
	b.ok("Write", write("other"))
	b.check(b.exec("echo person > src/g")(b.ctx))
	b.holds(files{"out/f": ""})

	b.check(p.CloseStdin(b.ctx))
	b.check(<-done)
	b.check(<-deleted)
	b.holds(files{"out/f": "after\n", "out/gone/f": "-", "out/new": "-"})
	hasty.ok("Write", write("out/new"))
}

func TestTheOperatorWaitsOnlyForTheWholeWorkspace(t *testing.T) {
	t.Parallel()
	b := open(t, files{"out/f": ""}, "")
	told := func(req api.ExecRequest) string {
		var notes strings.Builder
		ctx := caller.WithProgress(b.ctx, func(p api.Progress) { notes.WriteString(p.Message) })
		req.Argv = []string{"true"}
		_, err := b.ws.Exec(ctx, req, api.Streams{})
		b.check(err)
		return notes.String()
	}
	part := b.hold("out")
	b.has(told(api.ExecRequest{}), part.Handle(), "reserved out; this command does not wait")
	b.check(part.Stop(b.ctx, api.StopKill))

	whole := b.hold(".")
	note, done := b.waiting(b.ctx, b.exec("echo after > out/f"))
	b.has(note, whole.Handle(), "the whole workspace")
	b.has(told(api.ExecRequest{Terminal: &api.TerminalSize{}}), whole.Handle(), "does not wait")
	b.has(told(api.ExecRequest{Reserve: api.Reservation{ReadOnly: true}}), "!reserved")
	b.holds(files{"out/f": ""})
	b.check(whole.CloseStdin(b.ctx))
	b.check(<-done)
	b.holds(files{"out/f": "after\n"})
}

func TestAWaitCanBeCancelled(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "")
	p := b.hold(".")
	ctx, cancel := context.WithCancel(b.ctx)
	_, done := b.waiting(ctx, b.exec("echo x > f", "f"))
	cancel()
	err := <-done
	b.code(err, fault.Canceled)
	b.has(err.Error(), p.Handle(), "the whole workspace")

	// Nor does one keep the workspace from stopping.
	_, done = b.waiting(b.ctx, b.exec("true", "f"))
	b.check(b.ws.Stop(b.ctx))
	if err := <-done; err == nil {
		t.Error("the waiting command ran in a workspace that was stopped")
	}
	b.ok("Write", write("new"))
	b.holds(files{"f": ""})
}

func TestAReservationEndsWithTheLastOfItsProcesses(t *testing.T) {
	t.Parallel()
	b := open(t, files{"out/f": ""}, "")
	handle := b.handle(b.ok("Bash", reserving("sleep 600 & echo x > out/f", "out")))
	b.impatient().fails(fault.Busy, "Write", write("out/new"), handle)
	_, err := b.ws.Undo(b.ctx)
	b.check(err)
	b.impatient().fails(fault.Busy, "Write", write("out/new"), handle)
	_, err = b.ws.Kill(b.ctx, api.KillRequest{Handle: handle})
	b.check(err)
	b.impatient().ok("Write", write("out/new"))

	absent := api.ExecRequest{Argv: []string{"no-such-program"}, Reserve: api.Reservation{Write: []string{"."}}}
	_, err = b.ws.Start(b.ctx, absent)
	b.code(err, fault.NotFound)
	b.launch(tool.ProcessSpec{Line: "sleep 600"})
	b.launch(tool.ProcessSpec{Line: "sleep 600", Reserve: api.Reservation{ReadOnly: true}})
	b.impatient().ok("Write", write("out/other"))
}

func TestWhatAProcessReservedMustBeReadAgain(t *testing.T) {
	t.Parallel()
	b := open(t, files{"out/f": "a", "outer": "a"}, "")
	b.read("out/f", "outer")
	background := reserving("cat", "out")
	background["run_in_background"] = true
	handle := b.handle(b.ok("Bash", background))
	b.read("out/f")
	b.ok("ProcessStop", args{"handle": handle})
	b.fails(fault.StaleRead, "Edit", edit("out/f", "a", "b"), "had reserved it")
	b.ok("Edit", edit("outer", "a", "b"))
	b.read("out/f")
	b.ok("Edit", edit("out/f", "a", "b"))
}

package tools_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

func run(line string) args { return args{"command": line} }

// until repeats a call until its results, put together, have a text.
func (b *bench) until(want, tool string, a args) (text string) {
	b.Helper()
	for end := time.Now().Add(time.Minute); !strings.Contains(text, want); text += b.ok(tool, a) {
		if time.Now().After(end) {
			b.Fatalf("no %q in %.500q", want, text)
		}
	}
	return text
}

func TestBashReportsHowACommandEnded(t *testing.T) {
	t.Parallel()
	b := open(t, files{"sub/f": ""}, "")
	b.ok("Bash", run("true"), "(no output)")
	b.ok("Bash", args{"command": `cat; pwd; printf '\033[31mred\033[0m'`, "workdir": "sub"}, b.path("sub")+"\nred")
	b.fails("", "Bash", run("echo out; echo err >&2; exit 3"), "out\nerr\n[Ended: exit code 3.]")
	b.fails("", "Bash", args{"command": "sleep 300", "timeout": "50"}, "time limit")
	b.fails(fault.NotFound, "Bash", args{"command": "true", "workdir": "gone"}, "gone")
	b.fails(fault.Limit, "Bash", run(strings.Repeat(":", 200_000)))

	text := b.ok("Bash", run("seq 100000"), "1\n2\n", "\n100000\n", "left out", "cursor=8000")
	if len(text) > 31_000 {
		t.Errorf("the result has %d bytes", len(text))
	}
	b.ok("ProcessOutput", args{"handle": b.handle(text), "cursor": 8000}, "\n2000\n", "cursor=38000")

	text = b.ok("Bash", run("sleep 300 & echo done"), "done\n", "left running")
	b.ok("ProcessStop", args{"handle": b.handle(text)}, "Ended: terminated")
}

func TestBashFallsBackToTheSystemShell(t *testing.T) {
	t.Parallel()
	open(t, files{"f": ""}, "", onlyGit(t)).ok("Bash", run("echo $0"), "/bin/sh")
}

func TestALongCommandHandsBackAHandle(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "").with(berth.SessionOptions{Patience: 100 * time.Millisecond})
	handle := b.handle(b.ok("Bash", run("until [ -e go ]; do sleep 0.02; done; echo finished; exit 4"),
		"Still running"))
	text := b.ok("Write", args{"file_path": "go", "content": ""})
	if notice := handle + " has ended: exit code 4"; !strings.Contains(text, notice) {
		b.until(notice, "Glob", args{"pattern": "f"})
	}
	b.ok("Glob", args{"pattern": "f"}, "!"+handle)
	b.ok("ProcessOutput", args{"handle": handle}, "finished\n[Ended: exit code 4.]")
	b.ok("ProcessOutput", args{"handle": handle}, "!finished")
	b.fails(fault.NotFound, "ProcessOutput", args{"handle": "nothing"})
}

func TestProcessesTakeInput(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "").with(berth.SessionOptions{Patience: 300 * time.Millisecond})
	say := func(handle, want string, input args) {
		t.Helper()
		input["handle"] = handle
		if !strings.Contains(b.ok("ProcessInput", input), want) {
			b.until(want, "ProcessOutput", args{"handle": handle})
		}
	}
	say(b.handle(b.ok("Bash", args{"command": "sort", "run_in_background": true})), "a\nb\n",
		args{"data": "b\na\n", "eof": true})
	handle := b.handle(b.ok("Bash", args{"command": "read x; stty size; exec sleep 300", "tty": true}))
	say(handle, "11 77\n", args{"data": "\n", "rows": 11, "cols": 77})
	b.ok("ProcessStop", args{"handle": handle, "mode": "kill"}, "Ended: killed")
}

func TestCancellingACallEndsItsCommand(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "")
	ctx, cancel := context.WithCancel(b.ctx)
	go func() {
		for _, err := os.Stat(b.path("started")); err != nil && ctx.Err() == nil; _, err = os.Stat(b.path("started")) {
			time.Sleep(5 * time.Millisecond)
		}
		cancel()
	}()
	result, err := b.session.Call(ctx, toolCall("Bash", run("touch started; sleep 300")))
	if err != nil || result.Code != fault.Canceled || len(b.rt.Busy()) > 0 {
		t.Errorf("got %+v, %v; busy: %v", result, err, b.rt.Busy())
	}
}

func TestAReadOnlySessionCannotChangeTheWorkspace(t *testing.T) {
	t.Parallel()
	writer := open(t, files{"f": "kept\n"}, "")
	b := writer.with(berth.SessionOptions{ReadOnly: true})
	var names []string
	for _, tool := range b.session.Tools() {
		names = append(names, fmt.Sprint(tool.Name, ":", tool.Hints.ReadOnly))
	}
	b.has(strings.Join(names, " "), "Read:", "Bash:", "Diff:", "!false", "!Write", "!Restore", "!Checkpoint")
	b.ok("Bash", run(`git log --format=%s && cat f > "$TMPDIR/copy" && cat "$TMPDIR/copy"`), "Start\nkept")
	for _, line := range []string{"echo x > f", "rm f", "touch g", "mv f g", "git commit --allow-empty -m x"} {
		b.fails("", "Bash", run(line))
	}
	b.fails(fault.Invalid, "Bash", args{"command": "true", "write_paths": []string{"/"}})
	b.fails(fault.Ownership, "ProcessStop", args{
		"handle": b.handle(writer.ok("Bash", args{"command": "sleep 300", "run_in_background": true})),
	})
	b.holds(files{"f": "kept\n", "g": "-"})
}

func TestCheckpointDiffAndRestoreCoverCommandsAndEdits(t *testing.T) {
	t.Parallel()
	b := open(t, files{"a": "1\n", "b": "2\n", "secret é": "x\n"}, "[rules]\ndeny = ['Read(secret*)']")
	b.ok("Diff", nil, "No changes")
	b.ok("Checkpoint", args{"label": "before"})
	b.ok("Bash", run("rm a; seq 20000 > big"))
	b.check(os.WriteFile(b.path("secret é"), []byte("hunter2\n"), 0o644))
	b.ok("Write", args{"file_path": `né "w"`, "content": "3\n"})
	b.ok("Diff", args{"from": "before"}, "deleted a (+0 -1)", "\n-1\n", "\n+3", "added big", "1 file did not fit",
		"!hunter2", "!secret")
	log, err := b.ws.Log(b.ctx, api.LogRequest{})
	b.check(err)
	b.has(fmt.Sprint(log), "Bash rm a;", "Write né")
	b.ok("Restore", args{"id": "before"}, "added a", "To take this back")
	b.holds(files{"a": "1\n", "big": "-"})
	b.fails(fault.NotFound, "Restore", args{"id": "nothing"})
}

package tools_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/guest/sandbox"
)

func TestAReadDenyHidesThePathFromTheShell(t *testing.T) {
	t.Parallel()
	b := open(t, files{"secrets/key": "hunter2\n", "a.pem": "hunter2\n", ".gitignore": ".env\n", "sub/open": "plain\n"},
		"[rules]\ndeny = ['Read(secrets/**)', 'Read(.env)', 'Read(/*.pem)']")
	if info, err := b.ws.Info(b.ctx); err != nil || !sandbox.CanHide(info.Sandbox) {
		need.Skip(t, "the %s level cannot hide paths (%v)", info.Sandbox, err)
	}
	gittest.Write(t, b.root, files{"sub/.env": "hunter2\n"})
	for _, session := range []*bench{b, b.with(berth.SessionOptions{ReadOnly: true})} {
		session.fails("", "Bash", run("cat sub/open secrets/key sub/.env a.pem; grep -r hunter ."), "plain", "!hunter2")
		session.fails("", "Bash", args{"command": "cat key", "workdir": "secrets"}, "!hunter2")
	}
	b.with(berth.SessionOptions{ReadOnly: true}).fails("", "Bash", run("touch new"))
	b.ok("Bash", args{"command": "test -t 0 && echo terminal", "tty": true})

	// What is hidden must not look deleted or empty, to git or to a checkpoint.
	b.ok("Bash",
		run("echo more >> sub/open; git add -A; git commit -qam all; git add sub/open && git commit -qm one; "+
			"git show --stat"), "sub/open", "1 file changed")
	b.ok("Diff", nil, "modified sub/open", "!deleted")
	b.holds(files{"secrets/key": "hunter2\n", "a.pem": "hunter2\n", "sub/.env": "hunter2\n", "new": "-"})
}

func TestGrantedPathsAreOpenToThatCommandAlone(t *testing.T) {
	t.Parallel()
	b := open(t, files{"f": ""}, "[rules]\ndeny = ['Read(~/private/key)']")
	gittest.Write(t, b.home, files{"data/set": "rows\n", "out/.keep": "", "private/key": "hunter2"})
	line := fmt.Sprintf("cat %s/data/set > %[1]s/out/copy && echo copied > f && ! touch %[1]s/data/new", b.home)
	wide := args{
		"command": line, "read_paths": []string{"~/data"}, "write_paths": []string{filepath.Join(b.home, "out")},
	}
	b.fails("", "Bash", run(line))
	b.answer(b.fails(fault.ApprovalRequired, "Bash", wide, "outside the sandbox").Approval.ID, "once")
	b.ok("Bash", wide)
	b.holds(files{"f": "copied\n"})
	if got := gittest.Read(t, b.home, "out/copy"); got != "rows\n" {
		t.Errorf("the copy holds %q", got)
	}
	b.fails("", "Bash", run(line))
	b.fails(fault.ApprovalRequired, "Bash", wide)
	b.asking(func() {}).fails(fault.Denied, "Bash", args{"command": "true", "read_paths": []string{"~/private"}},
		"Read(~/private/key)")
}

func TestGrantedHostsAreOpenToThatCommandAlone(t *testing.T) {
	t.Parallel()
	need.Program(t, "curl")
	server := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer server.Close()
	b, host := open(t, files{"f": ""}, "").asking(func() {}), server.Listener.Addr().String()
	line := "curl -fsS --noproxy '' " + server.URL
	b.fails("", "Bash", run(line), `repeat it with hosts=["`+host+`"]`)
	b.ok("Bash", args{"command": line, "hosts": []string{host}}, "hello")
	b.fails("", "Bash", run(line), "!hello")
	b.fails(fault.Invalid, "Bash", args{"command": line, "hosts": []string{"*"}})
}

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func (f *fleet) shutDown(r replica) {
	f.Helper()
	berthtest.Must(f, r.process.Signal(syscall.SIGTERM))
	if exit, err := r.process.Wait(); err != nil || !exit.Success() {
		f.Fatalf("a replica did not shut down cleanly: %v, %v", exit, err)
	}
}

// follower reads a process as a client should: after each failure, from its last cursor.
type follower struct {
	api.FollowRequest
	output strings.Builder
	end    *api.Process
}

// read returns when the output has a text or, given none, the process has ended.
func (f *fleet) read(through replica, from *follower, text string) {
	f.Helper()
	f.eventually("the output has "+text, func() error {
		for chunk, err := range through.Follow(f.Context(), from.FollowRequest) {
			if err != nil {
				return err
			} else if chunk.Dropped > 0 {
				f.Fatalf("%d bytes were dropped", chunk.Dropped)
			}
			from.output.Write(chunk.Data)
			from.Cursor, from.end = chunk.Next, chunk.Process
			if text != "" && strings.Contains(from.output.String(), text) {
				return nil
			}
		}
		if text != "" {
			f.Fatalf("it ended without %q: %+v", text, from.end)
		}
		return nil
	})
}

func TestFleetEndsNoProcessInARollingRestart(t *testing.T) {
	f := newFleet(t)
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "through the proxy")
	}))
	defer outside.Close()
	f.configure(fmt.Sprintf("sandbox.hosts = [%q]\n", outside.Listener.Addr()))
	gittest.Commit(t, f.repo, "Contract", map[string]string{
		"berth.toml": "[[service]]\nname = 'web'\nport = 8080\nrun = 'echo $$ >>~/starts; exec httpd -f -p 8080'\n",
	})
	a, b := f.start(), f.start()
	_, err := a.client.Create(t.Context(), api.CreateRequest{Name: "task", Dir: "shop"})
	berthtest.Must(t, err)
	pod := f.pods()
	start := func(through replica, script string) *follower {
		p, err := through.Start(t.Context(), api.ExecRequest{Argv: []string{"sh", "-c", script}, Stdin: true})
		berthtest.Must(t, err)
		return &follower{FollowRequest: api.FollowRequest{Handle: p.Handle}}
	}
	counter := start(b, `until [ -e ~/stop ]; do echo $((i += 1)); sleep 0.01; done; exit 3`)
	fetcher := start(b, `while read n; do no_proxy= wget -qO- `+outside.URL+` | sed "s/^/$n /"; done`)
	_, err = b.StartAgent(t.Context(), api.RunRequest{ExecRequest: api.ExecRequest{
		Argv: []string{"sh", "-c", `while read line; do echo "heard $line"; done`},
	}})
	berthtest.Must(t, err)
	exercise := func(through replica, round string) {
		f.eventually("input is taken", func() error {
			return through.Input(t.Context(), api.InputRequest{Handle: fetcher.Handle}, strings.NewReader(round+"\n"))
		})
		f.read(through, fetcher, round+" through the proxy")
		f.read(through, counter, "\n")
		f.eventually("the agent is told", func() error {
			return through.SendToAgent(t.Context(), api.SendRequest{Text: round})
		})
		f.eventually("the agent has heard all", func() error {
			screen, err := through.AgentScreen(t.Context(), api.AgentRequest{})
			if !strings.Contains(screen.Text, "heard first") || !strings.Contains(screen.Text, "heard "+round) {
				return errors.Join(err, fmt.Errorf("its screen has %q", screen.Text))
			}
			return nil
		})
	}
	exercise(b, "first")

	t.Log("the owner is replaced while it is written to, and runs a command in the foreground")
	running, output := io.Pipe()
	foreground, cut := &follower{}, make(chan error, 1)
	go func() {
		_, err := a.Exec(t.Context(),
			api.ExecRequest{Argv: []string{"sh", "-c", "echo; until [ -e ~/stop ]; do sleep 0.1; done; echo finished"}},
			api.Streams{Stdout: output, Started: func(p api.Process) { foreground.Handle = p.Handle }})
		_ = output.Close()
		cut <- err
	}()
	_, err = running.Read(make([]byte, 1))
	berthtest.Must(t, err)
	f.writeDuring(b, func() { f.shutDown(a) })
	if err := <-cut; !fault.Is(err, fault.OutcomeUnknown) || !strings.Contains(err.Error(), foreground.Handle) {
		t.Errorf("the foreground command's caller got %v", err)
	}
	exercise(b, "second")

	t.Log("the last replica shuts down, and the next takes over unasked")
	f.shutDown(b)
	a = f.start()
	f.eventually("it has an owner", func() error {
		if info, err := a.Info(t.Context()); !info.Live {
			return errors.Join(err, errors.New("it is not live"))
		}
		return nil
	})
	exercise(a, "third")
	if starts := f.sh(a,
		"wget -qO- -Y off http://127.0.0.1:8080/README; wc -l <~/starts; : >~/stop"); starts != "hello\n1" ||
		f.pods() != pod {
		t.Errorf("the service gave %q, and the Pod %s became %s", starts, pod, f.pods())
	}
	f.read(a, foreground, "finished")
	f.read(a, counter, "")
	for i, line := range strings.Fields(counter.output.String()) {
		if line != fmt.Sprint(i+1) {
			t.Fatalf("line %d is %q", i+1, line)
		}
	}
	if code := counter.end.ExitCode; code == nil || *code != 3 {
		t.Errorf("the counter ended as %+v", counter.end)
	}

	t.Log("an owner that took over is killed: its processes are lost, and their output is not")
	b = f.start()
	berthtest.Must(t, a.process.Kill())
	again := &follower{FollowRequest: api.FollowRequest{Handle: fetcher.Handle}}
	f.read(b, again, "")
	if again.output.String() != fetcher.output.String() || again.end.Reason != api.EndLost {
		t.Errorf("got %q, %+v", &again.output, again.end)
	}
	f.check(b)
}

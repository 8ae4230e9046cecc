package httpapi

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/store"
)

func TestAPreparationThatStopsPartWayIsNotCalledRejected(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws := r.create("fix")
	a := r.bound(1, ws.ID(), api.ExecutionRequest{})
	got(a.Apply(ctx, api.Preparation{Commands: []string{"mkdir taken"}}))(t)
	_, err := a.Apply(ctx, api.Preparation{
		Files: []api.PreparedFile{{Path: "first", Content: []byte("x")}, {Path: "taken"}},
	})
	if !fault.Is(err, fault.NotReady) || client.Rejected(err) || gittest.Read(t, ws.Path(), "first") != "x" {
		t.Errorf("it gave %s: %v", fault.From(err).Code, err)
	}
}

func TestATakeoverEndsOnlyTheOldEpochsBackgroundProcesses(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws := r.create("fix")
	persons := got(ws.Start(ctx, api.ExecRequest{Argv: []string{"sleep", "600"}}))(t)
	old := r.bound(1, ws.ID(), api.ExecutionRequest{})
	got(old.Apply(ctx, api.Preparation{Finalize: true}))(t)
	for _, call := range []api.ToolCall{
		{Tool: "Bash", Arguments: json.RawMessage(`{"command": "sleep 600", "run_in_background": true}`)},
		{Tool: "ProcessOutput", Arguments: json.RawMessage(`{"wait_ms": 1, "handle": "` + persons.Handle + `"}`)},
	} {
		if result := got(old.Call(ctx, call))(t); result.IsError {
			t.Fatal(result.Text)
		}
	}
	r.bound(2, ws.ID(), api.ExecutionRequest{})
	processes := got(ws.Processes(ctx))(t).Processes
	for _, p := range processes {
		if len(processes) != 2 || (p.State == api.ProcessRunning) != (p.Handle == persons.Handle) {
			t.Errorf("%s, from %s, is %s", p.Handle, p.Origin, p.State)
		}
	}
}

func TestAnyReplicaFindsAnExecutionThatHasBeenIdle(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	gittest.Write(t, s.home, map[string]string{"config.toml": "[daemon]\nidle = \"100ms\"\n"})
	owner, other := s.start(), s.start()
	owner.bound(1, owner.create("fix").ID(), api.ExecutionRequest{})
	// A workspace that was used later and has no execution shows that it is time.
	witness := owner.create("witness").ID()
	for got(s.store.Get(ctx, store.Key{Tenant: "a", ID: witness}))(t).Lease.Holder.Address != "" {
		time.Sleep(20 * time.Millisecond)
	}
	got(other.epoch(1).ListFiles(ctx, api.FileRequest{}))(t)
}

func TestARequestThatWasNeverSentCountsAsRejected(t *testing.T) {
	// A port that has just been closed may live on in a child that is being forked.
	nobody := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", t.TempDir()+"/absent")
	}
	c := got(client.New(client.Options{
		Server: "http://localhost", Token: "token", Transport: &http.Transport{DialContext: nobody},
	}))(t)
	_, err := c.Create(t.Context(), api.CreateRequest{Name: "fix", Dir: "shop"})
	if !client.Rejected(err) || !strings.Contains(err.Error(), "nothing was sent") {
		t.Errorf("it gave %v", err)
	}
}

func TestAnIdempotencyKeyNeverAnswersForTheFence(t *testing.T) {
	r := newSite(t).start()
	bind := api.BindRequest{Workspace: r.create("fix").ID()}
	key := func(name string) context.Context { return client.WithIdempotencyKey(t.Context(), name) }
	for epoch := range int64(2) {
		a := r.epoch(epoch + 1)
		got(a.Bind(key("bind"), bind))(t)
		got(a.PrepareExecution(key("prepare"), api.ExecutionRequest{}))(t)
		got(a.ListFiles(t.Context(), api.FileRequest{}))(t)
		got(a.Release(key("release")))(t)
		fails(a.Bind(key("bind"), bind))(t, fault.AssignmentStale)
		fails(a.PrepareExecution(key("prepare"), api.ExecutionRequest{}))(t, fault.AssignmentStale)
	}
}

func TestALaterEpochGetsTheOutcomeOfAKeyedCall(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws := r.create("fix")
	for epoch := range int64(2) {
		a := r.bound(epoch+1, ws.ID(), api.ExecutionRequest{})
		got(a.Apply(ctx, api.Preparation{Finalize: true}))(t)
		got(a.Call(client.WithIdempotencyKey(ctx, "step-1"), bash("echo ran >>log")))(t)
	}
	if log := gittest.Read(t, ws.Path(), "log"); log != "ran\n" {
		t.Errorf("the log is %q", log)
	}
	fails(r.epoch(1).Call(client.WithIdempotencyKey(ctx, "step-1"), bash("echo ran >>log")))(t, fault.AssignmentStale)
}

func TestAnExecutionCanBePreparedAgainAfterAFailover(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	owner, other := s.start(), s.start()
	ws := owner.create("fix")
	got(owner.bound(1, ws.ID(), api.ExecutionRequest{}).WriteFile(ctx, declare("a", "kept"),
		strings.NewReader("kept")))(t)
	owner.stop()
	a := other.epoch(1)
	fails(a.Call(ctx, bash("cat a")))(t, fault.NotReady)
	got(a.PrepareExecution(ctx, api.ExecutionRequest{}))(t)
	got(a.Apply(ctx, api.Preparation{Finalize: true}))(t)
	if result := got(a.Call(ctx, bash("cat a")))(t); !strings.HasPrefix(result.Text, "kept") {
		t.Errorf("it gave %+v", result)
	}
}

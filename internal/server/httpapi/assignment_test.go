package httpapi

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
)

func (r *replica) epoch(n int64) *client.Assignment {
	return r.as(agent).Assignment(api.Assignment{Session: "s", ID: fmt.Sprint("try-", n), Epoch: n})
}

func (r *replica) bound(n int64, workspace string, req api.ExecutionRequest) *client.Assignment {
	r.t.Helper()
	a := r.epoch(n)
	got(a.Bind(r.t.Context(), api.BindRequest{Workspace: workspace}))(r.t)
	got(a.PrepareExecution(r.t.Context(), req))(r.t)
	return a
}

func bash(command string) api.ToolCall {
	arguments, _ := json.Marshal(map[string]string{"command": command})
	return api.ToolCall{Tool: "Bash", Arguments: arguments}
}

func TestASessionRunsFromBindToRelease(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	owner, other := s.start(), s.start()
	ws := owner.create("fix")
	a := other.bound(1, ws.ID(), api.ExecutionRequest{})
	fails(a.Call(ctx, bash("true")))(t, fault.NotReady)
	fails(a.PrepareExecution(ctx, api.ExecutionRequest{ReadOnly: true}))(t, fault.AssignmentConflict)

	fails(a.Apply(ctx, api.Preparation{
		Files: []api.PreparedFile{{Path: "early"}}, Skills: []api.PreparedSkill{{Name: "../x"}},
	}))(t, fault.Invalid)
	fails(a.ReadFile(ctx, api.FileRequest{Path: "early"}, io.Discard))(t, fault.NotFound)
	_, err := a.Apply(ctx, api.Preparation{
		Variables: map[string]string{"KEY": "hunter2"}, Commands: []string{"echo bad $KEY; exit 7", "touch late"},
		Finalize: true,
	})
	if f := fault.From(err); f == nil || f.Code != fault.NotReady || !strings.Contains(f.Message, "exited with 7") ||
		f.Hint != "bad [redacted]\n" {
		t.Fatalf("a failing command gave %+v", f)
	}
	info := got(a.Apply(ctx, api.Preparation{
		Files: []api.PreparedFile{
			{Path: "setup", Content: []byte("#!/bin/sh\ncp .agents/skills/greet/SKILL.md $OUT\n"), Executable: true},
		},
		Skills:   []api.PreparedSkill{{Name: "greet", Content: "hi\n"}},
		Commands: []string{"./setup"}, Variables: map[string]string{"OUT": "made"}, Finalize: true,
	}))(t)
	fails(a.Apply(ctx, api.Preparation{Commands: []string{"true"}}))(t, fault.Invalid)
	if result := got(owner.epoch(1).Call(ctx, bash(`test ! -e late && cat "$OUT"`)))(t); !info.Finalized ||
		result.IsError || !strings.HasPrefix(result.Text, "hi") {
		t.Fatalf("%+v gave %+v", info, result)
	}
	var patch strings.Builder
	got(a.Export(ctx, api.ExportRequest{}, &patch))(t)
	if !strings.Contains(patch.String(), "b/made") {
		t.Errorf("exported %s", &patch)
	}

	if !got(a.Release(ctx))(t).Released || got(ws.Info(ctx))(t).State != api.Stopped {
		t.Error("the release left the owner open")
	}
	owner.stop()
	other.stop()
	fails(s.start().epoch(1).ListFiles(ctx, api.FileRequest{}))(t, fault.AssignmentStale)
	if got(s.start().as(reader).Get(ctx, ws.ID()))(t).Seen().State != api.Stopped {
		t.Error("a refused request woke the owner")
	}
}

func TestWhatASessionCannotDoIsUnsupported(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	looker := r.bound(1, r.create("fix").ID(), api.ExecutionRequest{ReadOnly: true})
	got(looker.ReadFile(ctx, api.FileRequest{Path: "README"}, io.Discard))(t)

	homeless := r.as(agent).Assignment(api.Assignment{Session: "none", ID: "x", Epoch: 1})
	fails(homeless.Bind(ctx, api.BindRequest{Workspace: "unknown"}))(t, fault.AssignmentConflict)
	got(homeless.Bind(ctx, api.BindRequest{}))(t)
	if can := got(homeless.Capabilities(ctx))(t); can != (api.Capabilities{}) {
		t.Errorf("with no owner it can %+v", can)
	}
	fails(homeless.PrepareExecution(ctx, api.ExecutionRequest{}))(t, fault.Unsupported)
	fails(homeless.ListFiles(ctx, api.FileRequest{}))(t, fault.Unsupported)
	fails(homeless.Export(ctx, api.ExportRequest{}, io.Discard))(t, fault.Unsupported)
	for _, a := range []*client.Assignment{looker, homeless} {
		fails(a.WriteFile(ctx, declare("a", ""), strings.NewReader("")))(t, fault.Unsupported)
		fails(a.Apply(ctx, api.Preparation{Finalize: true}))(t, fault.Unsupported)
		fails(a.Call(ctx, bash("true")))(t, fault.Unsupported)
		got(a.Release(ctx))(t)
	}
}

// stall is a reader or a writer that says when it is reached, and then waits.
type stall struct{ reached, resume chan struct{} }

func (s stall) Read([]byte) (int, error) { return s.Write(nil) }

func (s stall) Write([]byte) (int, error) {
	close(s.reached)
	<-s.resume
	return 0, io.ErrClosedPipe
}

func TestReleaseAbortsTransfersThatWaitForTheirClients(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws := r.create("fix")
	a := r.bound(1, ws.ID(), api.ExecutionRequest{})
	// More than the sockets can buffer, so that each side is known to be at work.
	large := strings.Repeat("x", 32<<20)
	gittest.Write(t, ws.Path(), map[string]string{"large": large})
	resume := make(chan struct{})
	sender, receiver := stall{make(chan struct{}), resume}, stall{make(chan struct{}), resume}
	ended := make(chan error, 2)
	go func() {
		_, err := a.WriteFile(ctx, declare("half", large+"y"), io.MultiReader(strings.NewReader(large), sender))
		ended <- err
	}()
	go func() {
		_, err := a.ReadFile(ctx, api.FileRequest{Path: "large"}, receiver)
		ended <- err
	}()
	<-sender.reached
	<-receiver.reached
	must(t, os.Remove(filepath.Join(ws.Path(), "large")))
	_, err := a.Release(ctx)
	close(resume)
	must(t, err)
	if _, err := os.Stat(filepath.Join(ws.Path(), "half")); slices.Contains([]error{<-ended, <-ended, err}, nil) {
		t.Error("a transfer was completed")
	}
}

func TestATakeoverEndsTheOldEpochsCommand(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws := r.create("fix")
	old := r.bound(1, ws.ID(), api.ExecutionRequest{})
	ended := make(chan error)
	go func() {
		_, err := old.Apply(ctx, api.Preparation{Commands: []string{"sleep 600"}})
		ended <- err
	}()
	for len(got(ws.Processes(ctx))(t).Processes) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	fresh := r.bound(2, ws.ID(), api.ExecutionRequest{})
	if p := got(ws.Processes(ctx))(t).Processes[0]; p.State != api.ProcessEnded {
		t.Errorf("the old command is %s", p.State)
	}
	fails(0, <-ended)(t, fault.OutcomeUnknown)
	fails(old.ListFiles(ctx, api.FileRequest{}))(t, fault.AssignmentStale)
	got(fresh.ListFiles(ctx, api.FileRequest{}))(t)
}

package berth_test

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func lookedAt(t *testing.T) (r *berthtest.Rig, repo string, ws *berth.Workspace) {
	t.Parallel()
	r, repo = berthtest.New(t, "spares.count = 0"), gittest.New(t, map[string]string{"a": "one\n", "dir/b": "two\n"})
	gittest.Git(t, repo, "config", "user.name", "Test")
	gittest.Git(t, repo, "config", "user.email", "test@example.com")
	return r, repo, r.New(repo, "fix")
}

func patchOf(r *berthtest.Rig, ws *berth.Workspace) string {
	r.TB.Helper()
	var patch strings.Builder
	_, err := ws.Diff(r.Ctx, api.DiffRequest{}, &patch)
	berthtest.Must(r.TB, err)
	return patch.String()
}

func checkpointCount(r *berthtest.Rig, ws *berth.Workspace) int {
	r.TB.Helper()
	log, err := ws.Log(r.Ctx, api.LogRequest{})
	berthtest.Must(r.TB, err)
	return len(log.Checkpoints)
}

func TestLookingAtAStoppedWorkspaceChangesNothing(t *testing.T) {
	r, _, ws := lookedAt(t)
	r.Sh(ws, "echo inside > a")
	berthtest.Must(t, ws.Stop(r.Ctx))
	before, checkpoints := r.Info(ws), checkpointCount(r, ws)
	_, err := ws.Export(r.Ctx, api.ExportRequest{}, io.Discard)
	berthtest.Must(t, err)
	gittest.Write(t, ws.Path(), map[string]string{"dir/new": "by hand\n"})

	processes, err := ws.Processes(r.Ctx)
	if err != nil || len(processes.Processes) != 1 || processes.Processes[0].State != api.ProcessEnded {
		t.Errorf("the processes are %v, %v", processes, err)
	}
	_, err = ws.Output(r.Ctx, api.OutputRequest{Handle: "p1"})
	berthtest.Fails(t, err, fault.NotFound)
	_, err = ws.Kill(r.Ctx, api.KillRequest{Handle: "p1"})
	berthtest.Fails(t, err, fault.NotFound)
	_, err = ws.Join(r.Ctx, api.JoinRequest{Handle: "p1"}, api.Streams{})
	berthtest.Fails(t, err, fault.NotFound)
	_, err = ws.Capabilities(r.Ctx)
	berthtest.Must(t, err)

	execution, err := ws.PrepareExecution(r.Ctx, api.ExecutionRequest{ReadOnly: true})
	berthtest.Must(t, err)
	list, err := execution.ListFiles(r.Ctx, api.FileRequest{Path: "dir"})
	if err != nil || len(list.Files) != 2 || list.Files[1].Name != "new" {
		t.Errorf("the listing is %v, %v", list, err)
	}
	var content strings.Builder
	if _, err := execution.ReadFile(r.Ctx, api.FileRequest{Path: "a"}, &content); content.String() != "inside\n" {
		t.Errorf("the file has %q, %v", content.String(), err)
	}
	berthtest.Must(t, execution.Close(r.Ctx))

	session, err := ws.OpenSession(r.Ctx, berth.SessionOptions{})
	berthtest.Must(t, err)
	for _, c := range [][3]string{
		{"Read", `{"file_path": "dir/new"}`, "by hand"},
		{"Glob", `{"pattern": "dir/*"}`, "dir/new"},
		{"Grep", `{"pattern": "hand"}`, "dir/new"},
		{"Diff", `{}`, "+by hand"},
		{"ProcessOutput", `{"handle": "p1"}`, "no process"},
	} {
		result, err := session.Call(r.Ctx, api.ToolCall{Tool: c[0], Arguments: json.RawMessage(c[1])})
		if !strings.Contains(result.Text, c[2]) {
			t.Errorf("%s gave %q, %v", c[0], result.Text, err)
		}
	}
	berthtest.Must(t, session.Close(r.Ctx))

	if after := r.Info(ws); after.Live || after.State != api.Stopped || after.Version != before.Version {
		t.Errorf("it has become %+v", after)
	}
	if now := checkpointCount(r, ws); now != checkpoints {
		t.Errorf("it has %d checkpoints, and had %d", now, checkpoints)
	}
}

func TestAStoppedWorkspacesFilesAreReadOnlyWithinIt(t *testing.T) {
	r, repo, ws := lookedAt(t)
	up, err := filepath.Rel(ws.Path(), repo)
	berthtest.Must(t, err)
	r.Sh(ws, "ln -s "+repo+" absolute; ln -s "+up+" relative; ln -s dir within")
	berthtest.Must(t, ws.Stop(r.Ctx))
	berthtest.Must(t, syscall.Mkfifo(filepath.Join(ws.Path(), "fifo"), 0o600))
	for name, code := range map[string]fault.Code{
		"absolute/a": fault.PathEscape, "relative/a": fault.PathEscape, up + "/a": fault.PathEscape,
		repo + "/a": fault.PathEscape,
		"fifo":      fault.Invalid, "absent": fault.NotFound,
	} {
		if _, err := ws.ReadFile(r.Ctx, api.FileRequest{Path: name}, io.Discard); !fault.Is(err, code) {
			t.Errorf("%s gave %v, want %s", name, err, code)
		}
	}
	_, err = ws.ReadFile(r.Ctx, api.FileRequest{Path: "within/b"}, io.Discard)
	berthtest.Must(t, err)
}

func TestTheDiffOfAStoppedWorkspaceIsThatOfALiveOne(t *testing.T) {
	r, repo, ws := lookedAt(t)
	r.Sh(ws, "echo committed > c; git add c; git commit -qm Work; echo loose > d")
	berthtest.Must(t, ws.Stop(r.Ctx))
	// Meanwhile the user moves main, merges it into the tree and edits there.
	gittest.Write(t, repo, map[string]string{"theirs": "on main\n"})
	gittest.Git(t, repo, "add", "theirs")
	gittest.Git(t, repo, "commit", "-qm", "Main")
	gittest.Git(t, ws.Path(), "merge", "-q", "--no-edit", "main")
	gittest.Write(t, ws.Path(), map[string]string{"a": "edited\n"})
	berthtest.Must(t, os.RemoveAll(filepath.Join(ws.Path(), "dir")))

	stopped := patchOf(r, ws)
	if r.Info(ws).Live {
		t.Error("the diff started the sandbox")
	}
	for _, line := range []string{"+committed", "+loose", "+edited", "-two"} {
		if !strings.Contains(stopped, line) || strings.Contains(stopped, "on main") {
			t.Fatalf("the diff lacks %s or has main's work:\n%s", line, stopped)
		}
	}
	r.Sh(ws, "true")
	if live := patchOf(r, ws); live != stopped {
		t.Errorf("stopped:\n%s\nlive:\n%s", stopped, live)
	}
}

func TestADiffMakesNoCheckpointAndHidesNothingFromTheNext(t *testing.T) {
	r, _, ws := lookedAt(t)
	r.Sh(ws, "true")
	before := checkpointCount(r, ws)
	gittest.Write(t, ws.Path(), map[string]string{"a": "by hand\n"})
	if patch := patchOf(r, ws); !strings.Contains(patch, "+by hand") || checkpointCount(r, ws) != before {
		t.Errorf("%d checkpoints became %d, for:\n%s", before, checkpointCount(r, ws), patch)
	}
	r.Sh(ws, "echo step > a")
	_, err := ws.Undo(r.Ctx)
	berthtest.Must(t, err)
	if got := r.Sh(ws, "cat a"); got != "by hand" {
		t.Errorf("undo left %q", got)
	}
}

func TestAWorkspaceThatAnotherRuntimeHasIsNotShownAsIdle(t *testing.T) {
	r, _, ws := lookedAt(t)
	other, err := berthtest.Open(t, berth.Options{Home: r.Home}).Get(r.Ctx, ws.ID())
	berthtest.Must(t, err)
	_, err = other.Processes(r.Ctx)
	berthtest.Fails(t, err, fault.Busy)
}

func TestAPreparationsVariablesAreRedactedFromToolResults(t *testing.T) {
	r, _, ws := lookedAt(t)
	execution, err := ws.PrepareExecution(r.Ctx, api.ExecutionRequest{})
	berthtest.Must(t, err)
	_, err = execution.Apply(r.Ctx,
		api.Preparation{Variables: map[string]string{"KEY": "hunter2", "CI": "true"}, Finalize: true})
	berthtest.Must(t, err)
	for _, call := range []api.ToolCall{
		{Tool: "Bash", Arguments: json.RawMessage(`{"command": "echo $KEY $CI | tee seen"}`)},
		{Tool: "Read", Arguments: json.RawMessage(`{"file_path": "seen"}`)},
	} {
		if result, err := execution.Call(r.Ctx, call); !strings.Contains(result.Text, "[redacted] true") {
			t.Errorf("%s gave %q, %v", call.Tool, result.Text, err)
		}
	}
	list, err := ws.Processes(r.Ctx)
	berthtest.Must(t, err)
	kept, err := ws.Output(r.Ctx, api.OutputRequest{Handle: list.Processes[len(list.Processes)-1].Handle})
	if string(kept.Data) != "[redacted] true\n" {
		t.Errorf("a reader gets %q, %v", kept.Data, err)
	}
	berthtest.Must(t, execution.Close(r.Ctx))
}

package live_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/files"
)

// fillable is a blob store on a disk that a test can fill.
type fillable struct {
	store.Blobs
	full atomic.Bool
}

func (f *fillable) Put(ctx context.Context, tenant string, content io.Reader) (store.BlobInfo, error) {
	if f.full.Load() {
		return store.BlobInfo{}, syscall.ENOSPC
	}
	return f.Blobs.Put(ctx, tenant, content)
}

type savingRig struct {
	*berthtest.Rig
	ws      *berth.Workspace
	blobs   *fillable
	blobDir string
}

func openSaving(t *testing.T, config string) savingRig {
	t.Parallel()
	home, blobDir := gittest.Dir(t), t.TempDir()
	gittest.Write(t, home, map[string]string{"config.toml": config})
	blobs := &fillable{Blobs: files.Open(blobDir)}
	r := berthtest.Open(t, berth.Options{Home: home, Blobs: blobs})
	repo := gittest.New(t, map[string]string{"a": "a\n"})
	gittest.Git(t, repo, "config", "user.name", "Test")
	gittest.Git(t, repo, "config", "user.email", "test@example.com")
	return savingRig{r, r.New(repo, "task"), blobs, blobDir}
}

func (r savingRig) put(path, text string) error {
	req := api.Upload{Path: path, Size: int64(len(text)), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(text)))}
	_, err := r.ws.WriteFile(r.Ctx, req, strings.NewReader(text))
	return err
}

func (r savingRig) call(s *berth.Session, tool string, args map[string]string) {
	r.TB.Helper()
	data, err := json.Marshal(args)
	berthtest.Must(r.TB, err)
	result, err := s.Call(r.Ctx, api.ToolCall{Tool: tool, Arguments: data})
	berthtest.Must(r.TB, err)
	if result.IsError {
		r.TB.Fatalf("%s: %v", tool, result.Text)
	}
}

func (r savingRig) holds(name, want string) {
	r.TB.Helper()
	if got := gittest.Read(r.TB, r.ws.Path(), name); got != want {
		r.TB.Fatalf("%s has %d bytes, %.20q; want %d, %.20q", name, len(got), got, len(want), want)
	}
}

func (r savingRig) running(want int) {
	r.TB.Helper()
	list, err := r.ws.Processes(r.Ctx)
	berthtest.Must(r.TB, err)
	got := 0
	for _, p := range list.Processes {
		if p.State == api.ProcessRunning {
			got++
		}
	}
	if got != want {
		r.TB.Fatalf("%d processes are running, want %d", got, want)
	}
}

func TestARefusedUndoOrRestoreEndsNoProcess(t *testing.T) {
	r := openSaving(t, "")
	ctx, cancel := context.WithCancel(r.Ctx)
	started, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = r.ws.Exec(ctx, api.ExecRequest{Argv: []string{"sleep", "100"}},
			api.Streams{Started: func(api.Process) { close(started) }})
	}()
	defer func() {
		cancel()
		<-ended
	}()
	<-started

	_, err := r.ws.Undo(r.Ctx)
	berthtest.Fails(t, err, fault.NotFound)
	_, err = r.ws.Restore(r.Ctx, api.RestoreRequest{ID: "99"})
	berthtest.Fails(t, err, fault.NotFound)
	r.running(1)

	r.Sh(r.ws, "echo b > a; git commit -qam b")
	lock := gittest.Git(t, r.ws.Path(), "rev-parse", "--path-format=absolute", "--git-path", "index.lock")
	berthtest.Must(t, os.WriteFile(lock, nil, 0o644))
	_, err = r.ws.Undo(r.Ctx)
	berthtest.Fails(t, err, fault.Busy)
	r.running(1)
	berthtest.Must(t, os.Remove(lock))

	r.Sh(r.ws, "echo one > new")
	r.Sh(r.ws, "echo two > new")
	r.blobs.full.Store(true)
	gittest.Write(t, r.ws.Path(), map[string]string{"unsaved": "u"})
	_, err = r.ws.Undo(r.Ctx)
	if err == nil {
		t.Fatal("undo went ahead without saving")
	}
	r.running(1)
	r.blobs.full.Store(false)

	berthtest.Must(t, os.Rename(r.blobDir, filepath.Join(t.TempDir(), "lost")))
	_, err = r.ws.Restore(r.Ctx, api.RestoreRequest{ID: "3"})
	berthtest.Fails(t, err, fault.Damaged)
	r.running(1)

	_, err = r.ws.Restore(r.Ctx, api.RestoreRequest{ID: "1"})
	berthtest.Must(t, err)
	r.running(1)
}

func TestBerthsOwnWritesKeepACopyWhateverTheSize(t *testing.T) {
	r := openSaving(t, "[checkpoints]\nmax_file_size = \"1KB\"\n")
	s, err := r.ws.OpenSession(r.Ctx, berth.SessionOptions{})
	berthtest.Must(t, err)
	r.Sh(r.ws, "mkdir dir; ln -s dir link")
	for name, write := range map[string]func(path string){
		"write": func(path string) { r.call(s, "Write", map[string]string{"file_path": path, "content": "small"}) },
		"edit": func(path string) {
			r.call(s, "Edit", map[string]string{"file_path": path, "old_string": "first", "new_string": "FIRST"})
		},
		"patch": func(path string) {
			r.call(s, "ApplyPatch", map[string]string{
				"patch": "*** Begin Patch\n*** Delete File: " + path + "\n*** End Patch",
			})
		},
		"put": func(path string) { berthtest.Must(t, r.put(path, strings.Repeat("other\n", 1000))) },
	} {
		large := "first\n" + strings.Repeat(name+"\n", 1000)
		gittest.Write(t, r.ws.Path(), map[string]string{"dir/" + name: large})
		r.call(s, "Read", map[string]string{"file_path": "link/" + name})
		write("link/" + name)
		written, _ := os.ReadFile(filepath.Join(r.ws.Path(), "dir", name))
		berthtest.Must(t, r.ws.Stop(r.Ctx))

		undone, err := r.ws.Undo(r.Ctx)
		berthtest.Must(t, err)
		r.holds("dir/"+name, large)
		_, err = r.ws.Restore(r.Ctx, api.RestoreRequest{ID: undone.Saved})
		berthtest.Must(t, err)
		if again, _ := os.ReadFile(filepath.Join(r.ws.Path(), "dir", name)); string(again) != string(written) {
			t.Errorf("taking back the undo of %s gave %.20q", name, again)
		}
	}
}

func TestBerthsOwnWriteIsRefusedWhenNoCopyCanBeKept(t *testing.T) {
	r := openSaving(t, "[checkpoints]\nworkspace_budget = \"1MB\"\n")
	huge := strings.Repeat("x", 2<<20)
	gittest.Write(t, r.ws.Path(), map[string]string{"huge": huge})
	for range 2 {
		berthtest.Fails(t, r.put("huge", "small"), fault.Unsaved)
		r.holds("huge", huge)
	}

	r.blobs.full.Store(true)
	gittest.Write(t, r.ws.Path(), map[string]string{"a": "edited by hand"})
	if err := r.put("a", "uploaded"); err == nil {
		t.Error("the upload went ahead without a checkpoint")
	}
	r.holds("a", "edited by hand")
	r.blobs.full.Store(false)
}

func TestACommandIsRefusedUntilTheWorkspaceCanBeSaved(t *testing.T) {
	r := openSaving(t, "")
	s, err := r.ws.OpenSession(r.Ctx, berth.SessionOptions{})
	berthtest.Must(t, err)
	gittest.Write(t, r.ws.Path(), map[string]string{"notes": "written by hand"})
	r.blobs.full.Store(true)

	remove := api.ExecRequest{Argv: []string{"rm", "notes"}}
	_, err = r.ws.Exec(r.Ctx, remove, api.Streams{})
	if refusal := berthtest.Fails(t, err, fault.Limit); !strings.Contains(refusal.Hint, r.ws.Path()) {
		t.Errorf("the hint %q does not say where the files are", refusal.Hint)
	}
	_, err = r.ws.Start(r.Ctx, remove)
	berthtest.Fails(t, err, fault.Limit)
	result, err := s.Call(r.Ctx, api.ToolCall{Tool: "Bash", Arguments: []byte(`{"command": "rm notes"}`)})
	if err != nil || !result.IsError {
		t.Errorf("Bash gave %+v, %v", result, err)
	}
	r.holds("notes", "written by hand")

	// The ways out need no room: stopping, and deleting from outside.
	berthtest.Must(t, r.ws.Stop(r.Ctx))
	berthtest.Must(t, os.Remove(filepath.Join(r.ws.Path(), "notes")))
	r.Sh(r.ws, "echo result > out")

	// That command's result is in no checkpoint, so the next may not touch it.
	_, err = r.ws.Exec(r.Ctx, api.ExecRequest{Argv: []string{"rm", "out"}}, api.Streams{})
	berthtest.Fails(t, err, fault.Limit)
	r.blobs.full.Store(false)
	r.Sh(r.ws, "rm out")
	_, err = r.ws.Undo(r.Ctx)
	berthtest.Must(t, err)
	r.holds("out", "result\n")
}

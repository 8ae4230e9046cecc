package live_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

// refusing is a store that has no room for the writes that a test picks.
type refusing struct {
	store.Store
	refuses atomic.Pointer[func(store.Batch) bool]
}

func (s *refusing) Apply(ctx context.Context, b store.Batch) (store.Record, error) {
	if refuses := s.refuses.Load(); refuses != nil && (*refuses)(b) {
		return store.Record{}, syscall.ENOSPC
	}
	return s.Store.Apply(ctx, b)
}

func (s *refusing) refuse(which func(store.Batch) bool) (allow func()) {
	s.refuses.Store(&which)
	return func() { s.refuses.Store(nil) }
}

func withEvent(kind string) func(store.Batch) bool {
	return func(b store.Batch) bool {
		return slices.ContainsFunc(b.Events, func(e api.Event) bool { return e.Type == kind })
	}
}

func openRefusing(
	t *testing.T, config string, providers ...provider.Provider,
) (*berthtest.Rig, *refusing, *berth.Workspace) {
	home := gittest.Dir(t)
	gittest.Write(t, home, map[string]string{"config.toml": config})
	db, err := sqlite.Open(t.Context(), filepath.Join(home, "berth.db"))
	berthtest.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	s := &refusing{Store: db}
	r := berthtest.Open(t, berth.Options{Home: home, Store: s, Providers: providers})
	repo := gittest.New(t, map[string]string{"a": "a\n"})
	gittest.Git(t, repo, "config", "user.name", "Test")
	gittest.Git(t, repo, "config", "user.email", "test@example.com")
	return r, s, r.New(repo, "task")
}

func TestAStopOrForgetThatCannotBeRecordedSaysSoAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	for _, req := range []api.ForgetRequest{{}, {Trees: true}, {Discard: true}} {
		r, s, ws := openRefusing(t, "")
		allow := s.refuse(withEvent("workspace.stopped"))
		berthtest.Fails(t, ws.Stop(r.Ctx), fault.OutcomeUnknown)
		allow()
		berthtest.Must(t, ws.Stop(r.Ctx))

		allow = s.refuse(withEvent("workspace.forgotten"))
		berthtest.Fails(t, ws.Forget(r.Ctx, req), fault.OutcomeUnknown)
		allow()
		berthtest.Must(t, ws.Forget(r.Ctx, req))
	}
}

func TestAFailedDiscardDoesNotLetAForgetSkipItsCheck(t *testing.T) {
	t.Parallel()
	r, s, ws := openRefusing(t, "")
	r.Sh(ws, "echo unmerged > a")
	allow := s.refuse(withEvent("workspace.forgotten"))
	berthtest.Fails(t, ws.Forget(r.Ctx, api.ForgetRequest{Discard: true}), fault.OutcomeUnknown)
	allow()
	berthtest.Fails(t, ws.Forget(r.Ctx, api.ForgetRequest{Trees: true}), fault.Unsaved)
}

func TestAForgetThatFailedChecksLaterWorkAgain(t *testing.T) {
	t.Parallel()
	r, _, ws := openRefusing(t, "")
	trash := filepath.Join(r.Home, "trash")
	berthtest.Must(t, os.RemoveAll(trash))
	berthtest.Must(t, os.WriteFile(trash, nil, 0o600))
	if err := ws.Forget(r.Ctx, api.ForgetRequest{Trees: true}); err == nil {
		t.Fatal("the tree was deleted without a trash")
	}
	berthtest.Must(t, os.Remove(trash))

	r.Sh(ws, "echo later > a")
	berthtest.Must(t, ws.Stop(r.Ctx))
	berthtest.Must(t, os.RemoveAll(ws.Path()))
	berthtest.Fails(t, ws.Forget(r.Ctx, api.ForgetRequest{Trees: true}), fault.Unsaved)
}

func TestAWorkspaceGoesOnAfterARemovalThatFailedOnceItWasSaved(t *testing.T) {
	t.Parallel()
	r, s, ws := openRefusing(t, "")
	allow := s.refuse(func(b store.Batch) bool { return b.Record != nil && b.Record.State == api.Cleaning })
	_, err := ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Fails(t, err, fault.Limit)
	allow()
	r.Sh(ws, "true")

	gittest.Git(t, ws.Path(), "worktree", "unlock", ws.Path())
	gittest.Git(t, ws.Path(), "worktree", "lock", "--reason", "mine", ws.Path())
	berthtest.Fails(t, ws.Forget(r.Ctx, api.ForgetRequest{Trees: true}), fault.Locked)
	r.Sh(ws, "true")
}

func TestAnUndoThatCannotBeRecordedGoesBackOneStepOnly(t *testing.T) {
	t.Parallel()
	r, s, ws := openRefusing(t, "")
	for _, text := range []string{"one", "two", "three"} {
		r.Sh(ws, "echo "+text+" > a; git commit -qam "+text)
	}
	read := func() string { return gittest.Read(t, ws.Path(), "a") }

	// The files have changed by the time that the store fills up.
	allow := s.refuse(func(store.Batch) bool {
		content, _ := os.ReadFile(filepath.Join(ws.Path(), "a"))
		return string(content) == "two\n"
	})
	_, err := ws.Undo(r.Ctx)
	berthtest.Fails(t, err, fault.OutcomeUnknown)
	allow()
	_, err = ws.Undo(r.Ctx)
	if err != nil || read() != "two\n" {
		t.Fatalf("repeating the undo gave %q, %v", read(), err)
	}

	// Only the record's head is left to write, and the undo itself is complete.
	allow = s.refuse(func(b store.Batch) bool { return b.Record != nil })
	_, err = ws.Undo(r.Ctx)
	if err != nil || read() != "one\n" {
		t.Fatalf("the next undo gave %q, %v", read(), err)
	}
	allow()
	if head := r.Sh(ws, "git rev-parse HEAD"); r.Info(ws).Repos[0].Head != head {
		t.Errorf("the record has %s, not %s", r.Info(ws).Repos[0].Head, head)
	}
}

func TestWorkAfterAStopThatCouldNotLogIsKept(t *testing.T) {
	t.Parallel()
	r, s, ws := openRefusing(t, `provider = "remote"`, newRemoteProvider(t, true))
	allow := s.refuse(withEvent("workspace.stowed"))
	berthtest.Must(t, ws.Stop(r.Ctx))
	allow()
	r.Sh(ws, "echo later > ~/notes")
	berthtest.Must(t, ws.Stop(r.Ctx))
	if got := r.Sh(ws, "cat ~/notes"); got != "later" {
		t.Errorf("the home has %q", got)
	}
}

func TestCapabilitiesFollowFromTheProvider(t *testing.T) {
	t.Parallel()
	r, s, shared := openRefusing(t, "", newRemoteProvider(t, false))
	remote, err := r.Create(r.Ctx, api.CreateRequest{Dir: gittest.New(t, nil), Name: "remote", Provider: "remote"})
	berthtest.Must(t, err)
	if can, err := shared.Capabilities(r.Ctx); err != nil || !can.Write || !can.SharedFiles || !can.HostPaths {
		t.Errorf("on the local provider: %+v, %v", can, err)
	}
	if can, err := remote.Capabilities(r.Ctx); err != nil || !can.Write || can.SharedFiles || can.HostPaths {
		t.Errorf("with files elsewhere: %+v, %v", can, err)
	}

	berthtest.Must(t, remote.Stop(r.Ctx))
	lacking := berthtest.Open(t, berth.Options{Home: r.Home, Store: s})
	remote, err = lacking.Get(r.Ctx, remote.ID())
	berthtest.Must(t, err)
	if can, err := remote.Capabilities(r.Ctx); err != nil || can != (api.Capabilities{Read: true, Export: true}) {
		t.Errorf("without its provider: %+v, %v", can, err)
	}
}

package compat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// Version 0.1 kept its pins as refs in the user's repository.
func TestTheStateOf01MovesOutOfTheRepository(t *testing.T) {
	t.Parallel()
	root := gittest.Dir(t)
	unpack(t, "testdata/state-0.1.tar.gz", root)
	var n notes
	berthtest.Must(t, json.Unmarshal([]byte(gittest.Read(t, root, "notes.json")), &n))
	repo, db := filepath.Join(root, "shop"), filepath.Join(root, database)
	refs, records := filepath.Join(repo, ".git", "refs", "berth"), must(os.ReadFile(db))(t)
	aside := gittest.Dir(t)
	berthtest.Must(t, os.CopyFS(aside, os.DirFS(refs)))

	// A crash leaves the objects copied, or the refs deleted too, and the records as they were.
	for _, refsDeleted := range []bool{false, true} {
		w := openWorld(t, root)
		berthtest.Must(t, must(w.Find(w.Ctx, repo, "stopped"))(t).Stop(w.Ctx))
		awaitNoRefs(t, repo)
		berthtest.Must(t, w.Close())
		berthtest.Must(t, w.store.Close())
		berthtest.Must(t, os.WriteFile(db, records, 0o600))
		if !refsDeleted {
			berthtest.Must(t, os.CopyFS(refs, os.DirFS(aside)))
		}
	}
	w := openWorld(t, root)
	if kept := must(w.GC(w.Ctx))(t).Kept; len(kept) > 0 {
		t.Fatalf("gc could not finish: %q", kept)
	}
	gittest.Git(t, repo, "reflog", "expire", "--expire=now", "--all")
	gittest.Git(t, repo, "gc", "-q", "--prune=now")
	all := gittest.Git(t, repo, "cat-file", "--batch-all-objects", "--batch")
	for _, private := range []string{"berth <berth@localhost>", "stashed"} {
		if strings.Contains(all, private) {
			t.Errorf("the repository still has %q", private)
		}
	}
	useState(t, w, n)
}

// awaitNoRefs waits for the workspaces that were not used to follow the one that was.
func awaitNoRefs(t *testing.T, repo string) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		left := gittest.Git(t, repo, "for-each-ref", "refs/berth")
		if left == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("these refs are left:\n%s", left)
		}
	}
}

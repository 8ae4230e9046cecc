package spare_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// A claimed tree is followed by its spare's watcher at first, with no whole scan.
func TestEditsRightAfterAClaimAreCheckpointed(t *testing.T) {
	t.Parallel()
	for name, files := range map[string]map[string]string{"plain": nil, "set up": {"berth.toml": building}} {
		t.Run(name, func(t *testing.T) { editRightAfterAClaim(t, start(t, "", files)) })
	}
}

func editRightAfterAClaim(t *testing.T, w *world) {
	w.warm()
	ws, tree := w.next(w.Rig)
	gittest.Write(t, tree, map[string]string{"dir/sub/c.txt": "C\n", "new/deep/file": "1\n"})
	first, err := ws.Checkpoint(w.Ctx, api.CheckpointRequest{})
	berthtest.Must(t, err)
	equal(t, "paths changed from outside", first.Changed, 4)
	equal(t, "git's status", w.Sh(ws, "git status --porcelain dir | cut -c2-"), "M dir/sub/c.txt")
	w.Sh(ws, "echo 2 >new/deep/file; ln other/c.txt second; echo linked >second; mv dir moved; rm a.txt")
	berthtest.Must(t, os.WriteFile(filepath.Join(tree, "moved/sub/late"), []byte("late\n"), 0o644))
	saved, err := ws.Checkpoint(w.Ctx, api.CheckpointRequest{})
	berthtest.Must(t, err)
	const show = "find . -name .git -prune -o -type f -print | sort | xargs grep ''"
	want := w.Sh(ws, show)
	w.Sh(ws, "rm -r new moved second other; echo other >a.txt")
	_, err = ws.Restore(w.Ctx, api.RestoreRequest{ID: saved.ID})
	berthtest.Must(t, err)
	equal(t, "the restored files", w.Sh(ws, show), want)
}

// The watcher of a tree that is removed at once goes on to guard the next spare.
func TestARecycledSpareIsStillGuarded(t *testing.T) {
	w := start(t, "", nil)
	w.needRecycling()
	for _, victim := range []string{"still/witness", "dir/sub/c.txt", "other/c.txt", "dir/new"} {
		w.warm()
		ws, _ := w.next(w.Rig)
		w.Sh(ws, "mv dir/sub aside; mv other dir/sub; mv aside other; echo more >>dir/b.txt")
		w.warm(0)
		w.remove(ws)
		w.settle()
		gittest.Write(t, w.trees()[0], map[string]string{victim: "tampered\n"})
		ws, _ = w.next(w.Rig)
		w.equalsFresh(ws)
		w.remove(ws)
		w.warm(0)
	}
}

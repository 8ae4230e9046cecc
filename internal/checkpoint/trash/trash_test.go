package trash_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/state/record"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBin(t *testing.T, files map[string]string) (trash.Bin, string) {
	t.Helper()
	t.Parallel()
	dir := filepath.Join(gittest.Dir(t), "trees", "one")
	gittest.Write(t, dir, files)
	return trash.Bin{Dir: record.Dir(dir), Workspace: "id", Discard: os.RemoveAll}, dir
}

func all(trash.Folder) bool { return true }

func TestTakingOutFollowsNoLink(t *testing.T) {
	bin, dir := newBin(t, map[string]string{"work/deps/p/a": "patched"})
	outside := gittest.Dir(t)
	gittest.Write(t, outside, map[string]string{"a": "mine", "b": "mine"})
	must(t, bin.Fill([]trash.Folder{
		{Path: "work/deps", Moved: []string{"work/deps/p/a"}, Deleted: []string{"work/deps/p/b"}},
	}))
	must(t, os.Remove(dir+"/work/deps/p"))
	must(t, os.Symlink(outside, dir+"/work/deps/p"))

	must(t, bin.TakeOut(all))
	got := gittest.Read(t, outside, "a") + gittest.Read(t, outside, "b") + gittest.Read(t, dir, "work/deps/p/a")
	if got != "mineminepatched" || bin.Exists() {
		t.Errorf("got %q, and the bin exists: %v", got, bin.Exists())
	}
}

func TestFillingThatFailsHalfWayIsUndone(t *testing.T) {
	bin, dir := newBin(t, map[string]string{"work/deps/a": "a", "work/deps/again": "made since", "home/notes": "notes"})
	// A file where the second section belongs stops the filling after the first.
	obstacle := filepath.Join(dir, "../../removed/id/home")
	gittest.Write(t, filepath.Dir(obstacle), map[string]string{"home": ""})
	err := bin.Fill([]trash.Folder{
		{Path: "work/deps", Moved: []string{"work/deps/a"}, Deleted: []string{"work/deps/again"}},
		{Path: "home/notes", Moved: []string{"home/notes"}, Lasting: true},
	})
	if _, moved := os.Lstat(dir + "/work/deps/a"); err == nil || moved == nil || bin.Filled() {
		t.Fatalf("the filling did not stop half-way: %v", err)
	}
	must(t, os.Remove(obstacle))
	must(t, bin.Undo())
	if got := gittest.Read(t, dir, "work/deps/a") + gittest.Read(t, dir, "work/deps/again"); got != "amade since" {
		t.Errorf("got %q", got)
	}
}

func TestLinksFollowTheirFolder(t *testing.T) {
	_, dir := newBin(t, map[string]string{"deps/gone": "1", "deps/replaced": "1", "deps/dir/x": "1", "deps/file": "1"})
	outside, links := gittest.Dir(t), filepath.Join(dir, "links")
	gittest.Write(t, outside, map[string]string{"x": "mine"})
	must(t, os.Symlink(outside, dir+"/deps/link"))
	must(t, trash.Link(t.Context(), dir, "deps", links))

	must(t, os.RemoveAll(dir+"/deps"))
	gittest.Write(t, dir, map[string]string{
		"deps/replaced": "2", "deps/dir": "2", "deps/file/x": "2", "deps/link/x": "2",
	})
	must(t, trash.Link(t.Context(), dir, "deps", links))
	must(t, os.RemoveAll(dir+"/deps"))
	must(t, trash.MoveIn(links, dir, "deps"))

	got := gittest.Read(t, outside, "x")
	for _, name := range []string{"replaced", "dir", "file/x", "link/x"} {
		got += gittest.Read(t, dir, "deps/"+name)
	}
	if _, gone := os.Lstat(dir + "/deps/gone"); got != "mine2222" || gone == nil {
		t.Errorf("got %q, and the deleted file gave %v", got, gone)
	}
}

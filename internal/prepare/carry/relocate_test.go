package carry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// Python trusts compiled code whose source has the same size and whole second.
// A fork's path is as long as its parent's, and it may be made within a second.
func TestRelocatedFileNeverKeepsItsSecond(t *testing.T) {
	const seconds = 60
	dir := gittest.Dir(t)
	repo := filepath.Join(dir, "repo")
	gittest.Git(t, dir, "init", "-q", "repo")
	gittest.Commit(t, repo, "Start", map[string]string{".gitignore": ".venv/\n"})
	gittest.Write(t, repo, map[string]string{".venv/pyvenv.cfg": "home = /usr/bin\n"})
	// Whenever the copy is made, one of these was written in that second.
	start := time.Now()
	stamps := map[string]time.Time{}
	for i := range seconds {
		name := fmt.Sprintf(".venv/lib/site-packages/finder%d.py", i)
		stamps[name] = start.Add(time.Duration(i) * time.Second)
		gittest.Write(t, repo, map[string]string{name: repo + "/src"})
		berthtest.Must(t, os.Chtimes(filepath.Join(repo, name), stamps[name], stamps[name]))
	}

	rig := berthtest.New(t, "")
	tree := rig.Info(rig.New(repo, "task")).Path
	for name, stamp := range stamps {
		if got := gittest.Read(t, tree, name); got != tree+"/src" {
			t.Fatalf("%s holds %q", name, got)
		}
		info, err := os.Stat(filepath.Join(tree, name))
		berthtest.Must(t, err)
		if info.ModTime().Unix() == stamp.Unix() {
			t.Errorf("%s has new content and its old time", name)
		}
	}
}

package workspace_test

import (
	"path/filepath"
	"testing"
)

func TestKeptOutputGoesEvenIfTheTreeIsOnlyReleased(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, "echo private")
	files := filepath.Join(ws.Path(), "..", "..", "host", "output", "*")
	equal(t, "output is kept", matching(files) > 0, true)
	onHost(t, ws.Path(), `rm -rf "$(git rev-parse --absolute-git-dir)"`)
	remove(r, ws, "unowned")
	equal(t, "the tree stays", exists(ws.Path()), true)
	equal(t, "files of output", matching(files), 0)
}

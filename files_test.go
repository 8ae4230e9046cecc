package berth_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/workspace/live"
)

// archiveOf returns a tar of empty entries, after one good file.
func archiveOf(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range append([]tar.Header{{Name: "good"}}, headers...) {
		berthtest.Must(t, w.WriteHeader(&h))
	}
	_ = w.Close() // it fails for an entry with a size, and leaves the archive cut there
	return &archive
}

func TestABadUploadWritesNothing(t *testing.T) {
	r, _, ws := lookedAt(t)
	r.Sh(ws, "ln -s dir link")
	link := tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "dir"}
	hardLink := tar.Header{Name: "l", Typeflag: tar.TypeLink, Linkname: "a"}
	unended := func() io.Reader { return io.LimitReader(archiveOf(t), 512) }
	broken := iotest.ErrReader(errors.New("reset"))
	for name, c := range map[string]struct {
		archive io.Reader
		code    fault.Code
	}{
		"upwards":               {archiveOf(t, tar.Header{Name: "x/../../y"}), fault.Invalid},
		"absolute":              {archiveOf(t, tar.Header{Name: "/y"}), fault.Invalid},
		"git's":                 {archiveOf(t, tar.Header{Name: "x/.GIT/config"}), fault.Invalid},
		"a pipe":                {archiveOf(t, tar.Header{Name: "p", Typeflag: tar.TypeFifo}), fault.Invalid},
		"through its own link":  {archiveOf(t, link, tar.Header{Name: "l/b"}), fault.Invalid},
		"a link over its files": {archiveOf(t, tar.Header{Name: "l/b"}, link), fault.Invalid},
		"a foreign hard link":   {archiveOf(t, hardLink), fault.Invalid},
		"through a link there":  {archiveOf(t, tar.Header{Name: "link/b"}), fault.Exists},
		"over a directory":      {archiveOf(t, tar.Header{Name: "dir"}), fault.Exists},
		"too large":             {archiveOf(t, tar.Header{Name: "big", Size: 3 << 30}), fault.Limit},
		"cut short":             {archiveOf(t, tar.Header{Name: "cut", Size: 10}), fault.Invalid},
		"broken off":            {io.MultiReader(unended(), broken), fault.Invalid},
		"cut between entries":   {unended(), fault.Invalid},
		"empty":                 {strings.NewReader(""), fault.Invalid},
		"no archive":            {strings.NewReader("text"), fault.Invalid},
	} {
		if _, err := ws.WriteDir(r.Ctx, api.DirRequest{}, c.archive); !fault.Is(err, c.code) {
			t.Errorf("%s: got %v, want %s", name, err, c.code)
		}
	}
	_, err := ws.WriteFile(r.Ctx, api.Upload{Path: "a"}, io.MultiReader(strings.NewReader("part"), broken))
	berthtest.Fails(t, err, fault.Invalid)
	if got := r.Sh(ws, "git status --porcelain"); strings.TrimSpace(got) != "?? link" {
		t.Errorf("the workspace has:\n%s", got)
	}
}

func TestAnUploadedDirectoryIsNewerThanTheLastBuild(t *testing.T) {
	r, _, ws := lookedAt(t)
	old := time.Now().Add(-time.Hour)
	archive := archiveOf(t, tar.Header{Name: "./b", Mode: 0o4755, ModTime: old})
	_, err := ws.WriteDir(r.Ctx, api.DirRequest{Path: "dir"}, iotest.DataErrReader(archive))
	berthtest.Must(t, err)
	info, err := os.Stat(filepath.Join(ws.Path(), "dir/b"))
	berthtest.Must(t, err)
	if info.Mode() != 0o755 || info.Size() != 0 || !info.ModTime().After(old.Add(time.Minute)) {
		t.Errorf("dir/b has the mode %v, %d bytes and the time %v", info.Mode(), info.Size(), info.ModTime())
	}
}

func TestAnUploadWaitsOnlyForTheFilesThatItHas(t *testing.T) {
	r, _, ws := lookedAt(t)
	watcher := api.ExecRequest{Argv: []string{"sleep", "600"}, Reserve: api.Reservation{Write: []string{"dir"}}}
	_, err := ws.Start(r.Ctx, watcher)
	berthtest.Must(t, err)
	hasty := live.WithPatience(r.Ctx, 0)
	_, err = ws.WriteDir(hasty, api.DirRequest{}, archiveOf(t))
	berthtest.Must(t, err)
	_, err = ws.WriteDir(hasty, api.DirRequest{}, archiveOf(t, tar.Header{Name: "dir/new"}))
	berthtest.Fails(t, err, fault.Busy)
}

func TestAChangeThatStopsPartWaySaysSoAndCanBeUndone(t *testing.T) {
	r, _, ws := lookedAt(t)
	r.Sh(ws, "mkdir -p out/locked; touch out/a out/locked/f; chmod 555 out/locked")
	t.Cleanup(func() { berthtest.Must(t, os.Chmod(filepath.Join(ws.Path(), "out/locked"), 0o755)) })
	if r.Sh(ws, "test -w out/locked && echo writable; true") != "" {
		need.Skip(t, "this sandbox's commands can write in any directory")
	}
	for done, change := range map[string]func() error{
		"written": func() error {
			_, err := ws.WriteDir(r.Ctx, api.DirRequest{Path: "out"}, archiveOf(t, tar.Header{Name: "locked/new"}))
			return err
		},
		"deleted": func() error { return ws.RemoveFile(r.Ctx, api.RemoveFileRequest{Path: "out", Recursive: true}) },
	} {
		err := change()
		berthtest.Fails(t, err, fault.Denied)
		if !strings.Contains(err.Error(), "some files may have been "+done) {
			t.Errorf("the failure reads %q", err)
		}
		_, err = ws.Undo(r.Ctx)
		berthtest.Must(t, err)
		if got := r.Sh(ws, "echo out/* out/locked/*"); got != "out/a out/locked out/locked/f" {
			t.Errorf("after files were %s, undo left %s", done, got)
		}
	}
}

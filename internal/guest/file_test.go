package guest_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

func readBack(t *testing.T, files wire.Files, path string, offset int64) string {
	t.Helper()
	_, content, err := files.Open(t.Context(), path, offset)
	succeed(t, err)
	defer content.Close()
	data, err := io.ReadAll(content)
	succeed(t, err)
	return string(data)
}

func TestFilesAreWrittenReadListedAndRemoved(t *testing.T) {
	c, root := startGuest(t)
	files, ctx := c.Files(root), t.Context()
	const name = "dir/ünï \n.sh"
	_, err := files.Write(ctx, name, 0o751, strings.NewReader("first"))
	succeed(t, err)
	written, err := files.Write(ctx, filepath.Join(root, name), 0, strings.NewReader("second"))
	succeed(t, err)
	if got := readBack(t, files, name, 3); got != "ond" || written.Mode != 0o751 || written.Size != 6 {
		t.Errorf("read %q of %+v", got, written)
	}
	succeed(t, os.Symlink("elsewhere", filepath.Join(root, "dir/link")))
	infos, err := files.Lstat(ctx, "dir/link", "absent", name+"/below")
	succeed(t, err)
	if infos[0].Target != "elsewhere" || infos[1].Exists || infos[2].Exists {
		t.Errorf("got %+v", infos)
	}
	succeed(t, os.MkdirAll(filepath.Join(root, "dir/a/b"), 0o755))
	entries, err := files.List(ctx, "dir")
	succeed(t, err)
	if len(entries) != 3 || !entries[0].Mode.IsDir() || entries[1].Name != "link" {
		t.Errorf("got %+v", entries)
	}
	refuse(t, files.Remove(ctx, "dir"), fault.Exists)
	succeed(t, files.RemoveAll(ctx, "dir"))
	_, _, err = files.Open(ctx, name, 0)
	refuse(t, err, fault.NotFound)
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v does not match fs.ErrNotExist", err)
	}
}

func TestAFailedWriteLeavesTheOldContent(t *testing.T) {
	c, root := startGuest(t)
	files := c.Files(root)
	succeed(t, os.WriteFile(filepath.Join(root, "f"), []byte("old"), 0o644))
	_, err := files.Write(t.Context(), "f", 0,
		io.MultiReader(strings.NewReader("new"), iotest.ErrReader(fault.New(fault.Damaged, "bad blob"))))
	refuse(t, err, fault.Damaged)
	if entries, _ := os.ReadDir(root); len(entries) != 1 || readBack(t, files, "f", 0) != "old" {
		t.Errorf("left %v", entries)
	}
	_, err = files.Write(t.Context(), ".", 0, endless{})
	refuse(t, err, fault.Invalid)
}

func TestFilesStayBeneathTheirRoot(t *testing.T) {
	c, dir := startGuest(t)
	root := filepath.Join(dir, "root")
	succeed(t, os.Mkdir(root, 0o755))
	succeed(t, os.WriteFile(filepath.Join(dir, "secret"), nil, 0o644))
	succeed(t, os.Symlink("..", filepath.Join(root, "up")))
	succeed(t, os.Symlink(dir, filepath.Join(root, "abs")))
	files, ctx := c.Files(root), t.Context()
	for _, path := range []string{"../secret", dir + "/secret", "up/secret", "abs/secret"} {
		_, _, err := files.Open(ctx, path, 0)
		refuse(t, err, fault.PathEscape)
		_, err = files.Write(ctx, path, 0, strings.NewReader("x"))
		refuse(t, err, fault.PathEscape)
		_, err = files.Lstat(ctx, path)
		refuse(t, err, fault.PathEscape)
		refuse(t, files.Remove(ctx, path), fault.PathEscape)

		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		succeed(t, errors.Join(w.WriteHeader(&tar.Header{Name: path, Mode: 0o644}), w.Close()))
		refuse(t, files.Untar(ctx, ".", &archive), fault.PathEscape)
	}
}

func TestAFIFONeverBlocksAFileOperation(t *testing.T) {
	c, root := startGuest(t)
	succeed(t, syscall.Mkfifo(filepath.Join(root, "fifo"), 0o644))
	_, _, err := c.Files(root).Open(t.Context(), "fifo", 0)
	refuse(t, err, fault.Invalid)
	_, err = c.Files(root).List(t.Context(), "fifo")
	refuse(t, err, fault.Invalid)
	_, err = c.Files(root+"/fifo").Lstat(t.Context(), "x")
	refuse(t, err, fault.Invalid)
	_, err = c.Files(root).Tar(t.Context(), "fifo")
	refuse(t, err, fault.Invalid)
}

func TestATreeSurvivesTarAndUntar(t *testing.T) {
	c, root := startGuest(t)
	files, ctx := c.Files(root), t.Context()
	large := strings.Repeat("0123456789", 1<<19)
	_, err := files.Write(ctx, "from/sub/large", 0o600, strings.NewReader(large))
	succeed(t, err)
	succeed(t, os.Mkdir(filepath.Join(root, "from/empty"), 0o700))
	succeed(t, os.Symlink("/absolute", filepath.Join(root, "from/link")))
	succeed(t, syscall.Mkfifo(filepath.Join(root, "from/fifo"), 0o644))
	archive, err := files.Tar(ctx, "from")
	succeed(t, err)
	defer archive.Close()
	succeed(t, files.Untar(ctx, "to", archive))

	got, err := files.Lstat(ctx, "to/sub/large", "to/empty", "to/link", "to/fifo", "from/sub/large")
	succeed(t, err)
	if got[0].Mode != 0o600 || !got[0].ModTime.Equal(got[4].ModTime) || got[1].Mode != fs.ModeDir|0o700 ||
		got[2].Target != "/absolute" || got[3].Exists {
		t.Errorf("got %+v", got)
	}
	if readBack(t, files, "to/sub/large", 0) != large {
		t.Error("the content differs")
	}
}

func TestADownloadThatIsCutShortIsAnError(t *testing.T) {
	c, root := startGuest(t)
	succeed(t, os.WriteFile(filepath.Join(root, "large"), make([]byte, 8<<20), 0o644))
	_, content, err := c.Files(root).Open(t.Context(), "large", 0)
	succeed(t, err)
	succeed(t, c.Close())
	_, err = io.Copy(io.Discard, content)
	refuse(t, err, fault.OutcomeUnknown)
}

package confined

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture holds a file, a directory, a FIFO, and links to the first two and to a file outside.
func fixture(t *testing.T) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", `echo secret >secret; mkdir in in/dir; cd in; printf text >file; mkfifo fifo
		ln -s file link; ln -s dir dirlink; ln -s ../secret out`)
	cmd.Dir = t.TempDir()
	must(cmd.Output())
	return filepath.Join(cmd.Dir, "in")
}

func TestReadFileTakesOnlySmallRegularFilesInside(t *testing.T) {
	root := must(os.OpenRoot(fixture(t)))
	defer root.Close()
	if text, _, err := ReadFile(root, "link", 4); string(text) != "text" || err != nil {
		t.Errorf("through a link inside: %q, %v", text, err)
	}
	for name, limit := range map[string]int64{"file": 3, "dir": 1 << 20, "fifo": 9, "out": 9, "../secret": 9} {
		if text, _, err := ReadFile(root, name, limit); err == nil {
			t.Errorf("%s gave %q", name, text)
		}
	}
	if _, err := Sub(root, "fifo"); !NotDir(err) {
		t.Errorf("a FIFO as a directory: %v", err)
	}
}

func TestOpenAtFollowsNoLink(t *testing.T) {
	dir := must(OpenDirAt(unix.AT_FDCWD, fixture(t)))
	defer unix.Close(dir)
	if _, err := OpenAt(dir, "link", unix.O_RDONLY, 0); !errors.Is(err, unix.ELOOP) {
		t.Errorf("a link to a file: %v", err)
	}
	for _, name := range []string{"dirlink", "file", "fifo"} {
		if _, err := OpenDirAt(dir, name); !NotDir(err) {
			t.Errorf("%s as a directory: %v", name, err)
		}
	}
	if target := must(ReadlinkAt(dir, "out")); target != "../secret" {
		t.Errorf("the link leads to %q", target)
	}
}

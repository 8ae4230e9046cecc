package tarball

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/berth/berth/internal/base/confined"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rootOf returns a directory in which a script has run.
func rootOf(t *testing.T, script string) *os.Root {
	t.Helper()
	root := must(os.OpenRoot(t.TempDir()))
	t.Cleanup(func() { _ = root.Close() })
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = root.Name()
	must(cmd.Output())
	return root
}

func archiveOf(headers ...*tar.Header) io.Reader {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		must(0, w.WriteHeader(h))
	}
	must(0, w.Close())
	return &archive
}

func TestATreeSurvivesTheRoundTrip(t *testing.T) {
	from := rootOf(t, `mkdir -p d/e skip/inner; echo text >d/e/file; chmod 751 d/e/file d/e
		ln -s /nowhere link; mkfifo fifo`)
	to := rootOf(t, `mkdir -p d/e; echo old >d/e/file; echo old >link`)
	var archive bytes.Buffer
	must(0, Pack(&archive, from, nil, func(h *tar.Header, _ fs.FileInfo) bool { return h.Name != "skip" }))
	must(0, Unpack(to, &archive, Options{}))

	if names := must(confined.Names(to, ".")); !slices.Equal(names, []string{"d", "link"}) {
		t.Errorf("it holds %q", names)
	}
	for _, name := range []string{"d", "d/e", "d/e/file"} {
		want, got := must(from.Lstat(name)), must(to.Lstat(name))
		if got.Mode() != want.Mode() || !got.ModTime().Equal(want.ModTime()) {
			t.Errorf("%s is %v, want %v", name, fs.FormatFileInfo(got), fs.FormatFileInfo(want))
		}
	}
	text, target := must(to.ReadFile("d/e/file")), must(to.Readlink("link"))
	if string(text) != "text\n" || target != "/nowhere" {
		t.Errorf("the file has %q, and the link %q", text, target)
	}
}

func TestNoEntryLeavesTheRoot(t *testing.T) {
	for _, headers := range [][]*tar.Header{
		{{Name: "../outside/file"}},
		{{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "../outside"}, {Name: "link/file"}},
		{{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../secret"}},
	} {
		top := rootOf(t, `mkdir inside outside; echo secret >secret`)
		inside := must(top.OpenRoot("inside"))
		err := Unpack(inside, archiveOf(headers...), Options{})
		_ = inside.Close()
		entry, _ := errors.AsType[*EntryError](err)
		written := must(confined.Names(top, "outside"))
		if last := headers[len(headers)-1].Name; entry == nil || entry.Name != last || len(written) > 0 {
			t.Errorf("%s gave %v, and wrote %q", last, err, written)
		}
	}
}

func TestCreateOnlyReplacesNothing(t *testing.T) {
	root := rootOf(t, `mkdir dir; echo old >file`)
	for _, h := range []*tar.Header{
		{Name: "file"},
		{Name: "file", Typeflag: tar.TypeDir},
		{Name: "dir", Typeflag: tar.TypeSymlink, Linkname: "elsewhere"},
	} {
		err := Unpack(root, archiveOf(h), Options{CreateOnly: true})
		if !errors.Is(err, fs.ErrExist) {
			t.Errorf("%s of type %c gave %v", h.Name, h.Typeflag, err)
		}
	}
	if string(must(root.ReadFile("file"))) != "old\n" || !must(root.Lstat("dir")).IsDir() {
		t.Error("something was replaced")
	}
}

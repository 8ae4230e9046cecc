package workfile

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture is a tree in the directory "tree", beside the file "secret".
type fixture struct {
	Tree
	root string
}

func newFixture(t *testing.T, script string) fixture {
	t.Helper()
	top := must(filepath.EvalSymlinks(t.TempDir()))
	f := fixture{root: filepath.Join(top, "tree")}
	must(0, os.Mkdir(f.root, 0o700))
	f.sh("echo secret >../secret; " + script)
	f.Tree = NewTree(must(os.Open(f.root)))
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func (f fixture) sh(script string) string {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = f.root
	return string(must(cmd.Output()))
}

// everything lists the paths in and beside the tree, and the content of each file.
func (f fixture) everything() string {
	return f.sh(`find .. | sort; find .. -type f -exec grep -H '' {} + | sort`)
}

func TestResolveFollowsLinksOnlyAsFarAsTheTreeGoes(t *testing.T) {
	f := newFixture(t, `mkdir d; echo >d/file
		ln -s d rel; ln -s "$(pwd -P)/d" abs; ln -s ../secret out; ln -s loop loop`)
	file := wire.Resolved{Path: "d/file", Exists: true}
	for name, want := range map[string]wire.Resolved{
		".":                  {Path: ".", Exists: true, Dir: true},
		"rel/file":           file,
		"abs/file":           file,
		"../tree/d/./file":   file,
		f.root + "/rel/file": file,
		"rel/new/file":       {Path: "d/new/file"},
		"out":                {Path: filepath.Join(f.root, "../secret"), Outside: true},
		"..":                 {Path: filepath.Dir(f.root), Outside: true},
	} {
		got, err := f.Resolve(f.root, name, false)
		if got != want || err != nil {
			t.Errorf("%s leads to %+v, %v; want %+v", name, got, err, want)
		}
	}
	if got := must(f.Resolve(f.root, "out", true)); got != (wire.Resolved{Path: "out", Exists: true}) {
		t.Errorf("the link itself is %+v", got)
	}
	if _, err := f.Resolve(f.root, "loop", false); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop gave %v", err)
	}
}

func TestAPathThatIsNotCanonicalLeadsNowhere(t *testing.T) {
	f := newFixture(t, `mkdir d; echo text >d/file
		ln -s d dirlink; ln -s d/file link; ln -s ../secret out; mkfifo fifo`)
	before := f.everything()
	for _, path := range []string{"dirlink/file", "link", "out", "../secret", "fifo", "d"} {
		view, err := f.View(t.Context(), wire.ViewRequest{Path: path, First: 1, Count: 1})
		if err == nil {
			t.Errorf("%s was read: %+v", path, view)
		}
		_, err = f.Apply([]wire.Change{{Operation: wire.OpPut, Path: path, Text: "new", Blind: true}})
		if err == nil {
			t.Errorf("%s was written", path)
		}
	}
	if after := f.everything(); after != before {
		t.Errorf("the files were\n%s\nand are\n%s", before, after)
	}
}

func TestViewCutsLongLinesBetweenCharacters(t *testing.T) {
	f := newFixture(t, "")
	long := "x" + strings.Repeat("é", 200_000) // longer than the buffer
	must(0, os.WriteFile(filepath.Join(f.root, "file"), []byte("\ufeffone\r\n"+long+"\r\nlast"), 0o600))

	head := must(f.View(t.Context(), wire.ViewRequest{Path: "file", First: 1, Count: 2}))
	want := []wire.Line{{Text: "one"}, {Text: long[:MaxLine-1], Cut: int64(len(long) - MaxLine + 1)}}
	if !slices.Equal(head.Lines, want) || !head.More || !head.CRLF {
		t.Errorf("the head is %.60v", head)
	}
	tail := must(f.View(t.Context(), wire.ViewRequest{Path: "file", First: 3, Count: 9}))
	if !slices.Equal(tail.Lines, []wire.Line{{Text: "last"}}) || tail.More || tail.Total != 3 {
		t.Errorf("the tail is %.60v", tail)
	}
	if head.Version != tail.Version {
		t.Error("the version depends on the lines that were asked for")
	}
}

func TestAChangeNeedsTheCurrentVersion(t *testing.T) {
	f := newFixture(t, `echo one >file; chmod 750 file; ln file twin`)
	first := must(f.View(t.Context(), wire.ViewRequest{Path: "file"})).Version
	replace := func(seen, old, text string) ([]wire.Changed, error) {
		return f.Apply([]wire.Change{{Operation: wire.OpReplace, Path: "file", Seen: seen, Old: old, Text: text}})
	}
	second := must(replace(first, "one", "two"))[0].Version
	for _, seen := range []string{"", first} {
		if _, err := replace(seen, "two", "lost"); !fault.Is(err, fault.StaleRead) {
			t.Errorf("the version %q gave %v", seen, err)
		}
	}
	must(replace(second, "two", "three"))
	if got := f.sh(`cat file twin; find file -perm 750`); got != "three\none\nfile\n" {
		t.Errorf("the file, its hard link and its mode are %q", got)
	}
}

func TestChangesAreMadeWhollyOrNotAtAll(t *testing.T) {
	good := []wire.Change{
		{Operation: wire.OpPut, Path: "a", Text: "new\n", Blind: true},
		{Operation: wire.OpRemove, Path: "b", Blind: true},
		{Operation: wire.OpPut, Path: "d/e/c", Text: "c\n"},
	}
	f := newFixture(t, `echo a >a; echo b >b`)
	before := f.everything()
	for when, bad := range map[string]wire.Change{
		"while staging":  {Operation: wire.OpRemove, Path: "missing", Blind: true},
		"while renaming": good[1], // by then it has gone
	} {
		_, err := f.Apply(append(slices.Clone(good), bad))
		if after := f.everything(); err == nil || after != before {
			t.Errorf("a failure %s gave %v, and left\n%s", when, err, after)
		}
	}
	must(f.Apply(good))
	if got := f.sh(`find . -type f | sort; cat a d/e/c`); got != "./a\n./d/e/c\nnew\nc\n" {
		t.Errorf("the tree has %q", got)
	}
}

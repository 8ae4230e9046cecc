package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAFailedWriteLeavesOnlyTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	must(t, Write(path, []byte("old"), Options{Perm: 0o600, Sync: true}))
	broken := errors.New("broken")
	err := Fill(path, Options{Perm: 0o600}, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return broken
	})
	content, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if !errors.Is(err, broken) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("got %v, the content %q and the entries %v", err, content, entries)
	}
}

func TestPermissions(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	path := filepath.Join(t.TempDir(), "file")
	for _, step := range []struct {
		options Options
		want    fs.FileMode
	}{
		{Options{Perm: 0o666, KeepPerm: true}, 0o600},
		{Options{Perm: 0o755, Exact: true}, 0o755},
		{Options{Perm: 0o666, KeepPerm: true}, 0o755},
		{Options{Perm: 0o666}, 0o600},
	} {
		must(t, Write(path, nil, step.options))
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode() != step.want {
			t.Errorf("%+v gave %v, want %v", step.options, info.Mode(), step.want)
		}
	}
}

func TestNoLinkLeadsOutOfARoot(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	must(t, os.Symlink(outside, filepath.Join(dir, "dir")))
	must(t, os.Symlink(filepath.Join(outside, "file"), filepath.Join(dir, "file")))
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	must(t, Write("file", nil, Options{Root: root, Perm: 0o600}))
	err = Write("dir/file", nil, Options{Root: root, Perm: 0o600})
	if entries, _ := os.ReadDir(outside); err == nil || len(entries) > 0 {
		t.Errorf("got %v, and %v outside", err, entries)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

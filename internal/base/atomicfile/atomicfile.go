// Package atomicfile replaces a file so that a reader sees the old content or
// the new, and a failure leaves the old.
package atomicfile

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Options say how a file is written.
type Options struct {
	// Root, if set, confines the write, and the path is relative to it.
	Root *os.Root
	// Perm is the new file's permissions, before the umask.
	Perm fs.FileMode
	// Exact applies Perm whatever the umask is.
	Exact bool
	// KeepPerm prefers the permissions of a regular file that is replaced.
	KeepPerm bool
	// Sync puts the content on disk before it gets its name, so that a power cut
	// cannot leave the file empty. It costs milliseconds.
	Sync bool
}

// Write replaces a file with data. See [Fill].
func Write(path string, data []byte, o Options) error { return Copy(path, bytes.NewReader(data), o) }

// Copy replaces a file with what a reader holds. See [Fill].
func Copy(path string, content io.Reader, o Options) error {
	return Fill(path, o, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

// Fill replaces a file with what fill writes, unless that fails. The directory
// must exist. A link at the path is replaced, not followed. Until then the
// content is in the same directory, under a [TempName].
func Fill(path string, o Options, fill func(io.Writer) error) error {
	lstat, open, rename, remove := os.Lstat, os.OpenFile, os.Rename, os.Remove
	if o.Root != nil {
		lstat, open, rename, remove = o.Root.Lstat, o.Root.OpenFile, o.Root.Rename, o.Root.Remove
	}
	switch old, err := lstat(path); {
	case err != nil:
	case old.IsDir():
		return &fs.PathError{Op: "write", Path: path, Err: syscall.EISDIR}
	case o.KeepPerm && old.Mode().IsRegular():
		o.Perm, o.Exact = old.Mode(), true
	}
	dir, _ := filepath.Split(path) // not cleaned, as ".." may follow a link
	temp := dir + TempName()
	file, err := open(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, o.Perm.Perm())
	if err != nil {
		return err
	}
	err = fill(file)
	if err == nil && o.Exact {
		err = file.Chmod(o.Perm)
	}
	if err == nil && o.Sync {
		err = file.Sync()
	}
	err = cmp.Or(err, file.Close())
	if err == nil {
		err = rename(temp, path)
	}
	if err != nil {
		_ = remove(temp)
	}
	return err
}

// TempName returns a new name for a file that is not finished. It starts with a
// dot, so git does not take one that a crash has left behind for a ref.
func TempName() string { return tempPrefix + rand.Text() }

const tempPrefix = ".berth-"

// IsTempName reports whether a name could be from [TempName].
func IsTempName(name string) bool {
	random, ok := strings.CutPrefix(name, tempPrefix)
	return ok && len(random) >= 26 && strings.Trim(random, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

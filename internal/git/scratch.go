package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const scratchPrefix = "berth-git-"

// scratch is a work tree and an index off to the side.
type scratch struct {
	dir, tree string
	git       Runner
}

// newScratch makes one that has the configuration of the given git directory.
func newScratch(gitDir string) (scratch, error) {
	dir, err := os.MkdirTemp("", scratchPrefix)
	if err != nil {
		return scratch{}, err
	}
	s := scratch{dir: dir, tree: filepath.Join(dir, "tree")}
	s.git = inTree(gitDir, s.tree).WithEnv("GIT_INDEX_FILE="+filepath.Join(dir, "index")).
		withConfig("core.sparseCheckout", "false").withConfig("core.splitIndex", "false").
		withConfig("core.safecrlf", "false").withConfig("core.ignoreStat", "false").
		withConfig("core.bigFileThreshold", "32m") // above it git streams a file
	return s, os.Mkdir(s.tree, 0o700)
}

// scratchFor is newScratch with the repository's store.
func (r Repo) scratchFor(gitDir string) (scratch, error) {
	s, err := newScratch(gitDir)
	s.git = r.withStore(s.git)
	return s, err
}

func (s scratch) remove() { _ = os.RemoveAll(s.dir) }

// SweepScratch deletes the temporary directories in dir that a killed berth
// left there over an hour ago, and counts them.
func SweepScratch(dir string) (swept int) {
	entries, _ := os.ReadDir(dir) // what cannot be listed cannot be swept
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		left := filepath.Join(dir, entry.Name())
		info, err := entry.Info()
		abandoned := err == nil && time.Since(info.ModTime()) > time.Hour && exists(filepath.Join(left, "tree"))
		if abandoned && os.RemoveAll(left) == nil {
			swept++
		}
	}
	return swept
}

// writeFiles writes files and links into the tree, by name. Those that are
// git objects come from one process.
func (s scratch) writeFiles(ctx context.Context, repo Repo, files map[string]Change) error {
	root, err := os.OpenRoot(s.tree)
	if err != nil {
		return err
	}
	defer root.Close()
	var names, objects []string
	for name, change := range files {
		if change.Open == nil {
			names, objects = append(names, name), append(objects, change.Object)
			continue
		}
		content, err := change.Open(ctx)
		if err == nil {
			err = errors.Join(create(root, name, change.Mode, content), content.Close())
		}
		if err != nil {
			return fmt.Errorf("copy %s from the checkpoint: %w", Quote(change.Path), err)
		}
	}
	if len(names) == 0 {
		return nil
	}
	err = repo.ReadObjects(ctx, objects, func(i int, _ int64, content io.Reader) error {
		return create(root, names[i], files[names[i]].Mode, content)
	})
	if lacking, ok := errors.AsType[*ObjectError](err); ok {
		return fmt.Errorf("read object %s for %s: %w", objects[lacking.Index], Quote(names[lacking.Index]), err)
	}
	return err
}

func create(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	if err := root.Remove(name); ignoreMissing(err) != nil {
		return err
	}
	if mode&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return root.Symlink(string(target), name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600|mode&0o100)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

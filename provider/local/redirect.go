package local

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

// redirect is a tree whose .git file leads to its private directory on the
// host too, because the level has no mounts to cover the file with.
type redirect struct {
	// Tree is bytes because JSON would mangle a name that is not UTF-8.
	Tree     []byte `json:"tree"`
	Original []byte `json:"original"`
	Private  []byte `json:"private,omitempty"`
}

// redirect points each tree at its private directory. No guest is running.
func (s *stateDir) redirect(dirs []provider.GitDir) error {
	for _, dir := range dirs {
		path := filepath.Join(dir.Tree, ".git")
		info, err := os.Lstat(path)
		if err != nil || !hostfs.IsReal(dir.Tree) {
			continue // a submodule that has been removed
		}
		if !info.Mode().IsRegular() {
			return fault.New(fault.Unsupported,
				"%s is not a worktree's .git file, and only the namespaces level can keep a sandbox out of it", path).
				WithHint("make a workspace from it with berth new --dirty")
		}
		original, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		r := redirect{Tree: []byte(dir.Tree), Original: original, Private: []byte(dir.Private)}
		s.Redirects = append(s.Redirects, r)
	}
	if err := s.save(); err != nil {
		return err
	}
	for _, r := range s.Redirects {
		if err := r.write([]byte(hostfs.GitFile(string(r.Private)))); err != nil {
			return err
		}
	}
	return nil
}

func (r redirect) undo() error {
	unguard(string(r.Private))
	return r.write(r.Original)
}

// write replaces whatever the sandbox has left as .git, without following it.
func (r redirect) write(content []byte) error {
	tree := string(r.Tree)
	if !hostfs.IsReal(tree) {
		return nil
	}
	info, err := os.Stat(tree)
	if err != nil || !info.IsDir() {
		return err
	}
	if info.Mode()&0o300 != 0o300 {
		_ = os.Chmod(tree, info.Mode()|0o300)
	}
	path := filepath.Join(tree, ".git")
	err = clearGitPath(path)
	if err == nil {
		err = os.WriteFile(path, content, 0o644)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// clearGitPath removes a .git file. A directory is set aside: someone ran git init
// there, and may have committed to it.
func clearGitPath(path string) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return os.Rename(path, filepath.Join(filepath.Dir(path), "git-dir-"+strings.ToLower(rand.Text()[:6])))
	}
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

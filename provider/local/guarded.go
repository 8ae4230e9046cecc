package local

import (
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

// guardedInPrivate are the entries of a private git directory that make git run
// programs, or send it to another directory for those.
func guardedInPrivate() []sandbox.Guarded {
	return []sandbox.Guarded{
		{Path: "config", Kind: sandbox.GuardGitConfig},
		{Path: "config.worktree"},                                          // read only if config says so
		{Path: gitdir.Scratch + "/supply", Kind: sandbox.GuardPlaceholder}, // included by config
		{Path: "commondir", Kind: sandbox.GuardPlaceholder, Blank: "./\n"},
		{Path: "hooks", Kind: sandbox.GuardEmptyDir},
	}
}

// guarded lists what commands must not change at a level without mounts, where
// the user's own git follows a tree's .git file to its private directory.
func guarded(dirs []provider.GitDir) []sandbox.Guarded {
	var paths []sandbox.Guarded
	for _, dir := range dirs {
		if file := filepath.Join(dir.Tree, ".git"); hostfs.IsReal(file) {
			paths = append(paths, sandbox.Guarded{Path: file})
		}
		for _, entry := range guardedInPrivate() {
			entry.Path = filepath.Join(dir.Private, entry.Path)
			paths = append(paths, entry)
		}
	}
	return paths
}

// unguard gives back the write permissions that guarding took, and removes its
// placeholders, since the next guest may run at another level. What it cannot
// undo does no harm.
func unguard(private string) {
	root, err := os.OpenRoot(private)
	if err != nil {
		return
	}
	defer root.Close()
	for _, entry := range guardedInPrivate() {
		info, err := root.Lstat(entry.Path)
		switch {
		case err != nil, info.Mode()&0o222 != 0:
		case entry.Kind == sandbox.GuardPlaceholder:
			_ = root.Remove(entry.Path)
		default:
			_ = root.Chmod(entry.Path, info.Mode().Perm()|0o200)
		}
	}
}

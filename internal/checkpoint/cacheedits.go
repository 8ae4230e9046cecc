package checkpoint

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
)

// Looking through the caches after each command would cost more than most commands
// do. So the files in them that a command line plainly writes are followed, as a
// file tool's are, and undo looks for any other change and says that it stays.

// followEdits does its best. What it misses is left to noteChangedCaches.
func (l *Log) followEdits(ctx context.Context, command string) {
	root := l.config.Lease.Record().Root
	var files []string
	for name, creates := range writtenBy(command) {
		name = strings.TrimPrefix(name, root+"/")
		if !fs.ValidPath(name) || !l.history.wouldSkip(name) {
			continue
		}
		// Pnpm's packages are links to other folders of the cache.
		dir, err := filepath.EvalSymlinks(filepath.Join(root, path.Dir(name)))
		name, inside := strings.CutPrefix(filepath.Join(dir, path.Base(name)), root+"/")
		if err != nil || !inside {
			continue
		}
		info, err := os.Lstat(filepath.Join(root, name))
		fits := err == nil && info.Mode().IsRegular() && info.Size() <= int64(l.config.Limits.MaxFileSize)
		if fits || creates && os.IsNotExist(err) {
			files = append(files, name)
		}
	}
	slices.Sort(files)
	_, _ = l.saver.follow(ctx, Checkpoint{}, files)
}

// writtenBy returns a guess at the files that a command line changes or deletes.
// Those that it makes if they are missing map to true.
func writtenBy(command string) map[string]bool {
	dir, names := "", map[string]bool{}
	resolve := func(word string) string {
		if path.IsAbs(word) {
			return path.Clean(word)
		}
		return path.Join(dir, word)
	}
	for _, words := range simpleCommands(strings.ReplaceAll(command, ">", " > ")) {
		has := words.has
		inPlace := func(word string) bool { return word[0] == '-' && strings.Contains(word, "i") }
		writesAll := has("rm", "mv", "tee", "patch", "truncate", "chmod", "ed", "vi", "vim", "nvim", "nano", "emacs") ||
			has("sed", "perl") && slices.ContainsFunc(words, inPlace)
		for i := 1; i < len(words); i++ {
			switch {
			case words[i-1] == "cd":
				dir = resolve(words[i])
			case words[i][0] == '-', strings.ContainsAny(words[i], ">*?$"):
			case writesAll, words[i-1] == ">", i == len(words)-1 && has("cp"):
				name := resolve(words[i])
				names[name] = names[name] || words[i-1] == ">" || has("tee")
			}
		}
	}
	return names
}

// settled is when the last step ended, or berth last wrote to the tree.
func (hs *history) settled() time.Time {
	for _, h := range slices.Backward(hs.headers) {
		if h.Kind != api.CheckpointOutside {
			return h.Time
		}
	}
	return time.Time{}
}

// noteChangedCaches names the caches that commands have changed unseen
// since a step. Directories count only from settled on, for berth's own writes
// move their times too.
func (l *Log) noteChangedCaches(ctx context.Context, step api.Checkpoint, settled time.Time) {
	if l.config.Discard == nil || l.commandAt.Before(step.Time) {
		return
	}
	root, err := os.OpenRoot(l.config.Lease.Record().Root)
	if err != nil {
		return
	}
	defer root.Close()
	var folders []string
	for _, folder := range l.history.caches() {
		if path.Base(folder) == "__pycache__" {
			continue
		}
		_ = fs.WalkDir(root.FS(), folder, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || l.history.present.at(name).Kind != scan.Absent && name != folder {
				return ctx.Err()
			}
			since := step.Time
			if entry.IsDir() {
				since = settled
			}
			info, err := entry.Info()
			if err != nil || !info.ModTime().After(since) {
				return ctx.Err()
			}
			folders = append(folders, folder)
			return fs.SkipAll
		})
	}
	if len(folders) > 0 {
		caller.Note(ctx, "what was changed in %s after step %s is in no checkpoint, so undo passed over it",
			git.Few(folders), step.ID)
	}
}

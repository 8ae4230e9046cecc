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

// A file that berth writes inside a cache is followed from then on, like one that
// git tracks. An extra checkpoint names it and holds it as it was before the write.
// That one is never thinned: a restore to any earlier checkpoint uses its version.
const followedStep = "saved before an edit in a cache"

// follow starts to follow those of some paths that checkpoints would skip. The
// present has just been saved, as saved.
func (s *saver) follow(ctx context.Context, saved Checkpoint, paths []string) (Checkpoint, error) {
	h := header{Kind: api.CheckpointCreated, Step: followedStep}
	var followed map[string]bool
	for _, path := range paths {
		if !s.history.wouldSkip(path) {
			continue
		}
		if followed == nil {
			followed = setOf(s.history.followed())
		}
		if !followed[path] {
			followed[path] = true
			h.Followed = append(h.Followed, []byte(path))
			s.history.following = append(s.history.following, path)
		}
	}
	if len(h.Followed) == 0 {
		return saved, nil
	}
	defer func() { s.history.following, s.tree.states = nil, nil }()
	s.tree.states = nil
	return s.take(ctx, h, takeOptions{always: true, filesOnly: true, hold: paths})
}

// wouldSkip reports whether a path that is not held lies in a cache, or in a
// new folder that may be skipped as soon as it exists.
func (hs *history) wouldSkip(path string) bool {
	if hs.present.at(path).Kind != scan.Absent {
		return false
	}
	isNew := hs.present.at(scan.Parent(path)).Kind == scan.Absent
	for dir := scan.Parent(path); dir != ""; dir = scan.Parent(dir) {
		if hs.present.at(dir).Skip == scan.Rebuildable || isNew && hs.config.cacheOptions().MayBeCache(dir) {
			return true
		}
	}
	return false
}

func (hs *history) followed() (paths []string) {
	for _, h := range hs.headers {
		paths = append(paths, convert[string](h.Followed)...)
	}
	return append(paths, hs.following...)
}

func setOf(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return set
}

// withParents returns some paths and the directories above them.
func withParents(paths []string) map[string]bool {
	all := map[string]bool{}
	for _, path := range paths {
		for ; path != ""; path = scan.Parent(path) {
			all[path] = true
		}
	}
	return all
}

// addOriginals gives a target the first known version of each file that was not
// yet followed at the checkpoint with an index.
func (hs *history) addOriginals(ctx context.Context, target map[string]version, index int) error {
	wanted := overlay(target, hs.present.at)
	inCache := func(path string) bool {
		for dir := scan.Parent(path); dir != ""; dir = scan.Parent(dir) {
			// A cache that the target lacks stays, and so must be left whole.
			stays := wanted(dir).Kind == scan.Absent && hs.present.at(dir).Skip == scan.Rebuildable
			if stays || wanted(dir).Skip == scan.Rebuildable {
				return true
			}
		}
		return false
	}
	for _, h := range hs.headers[index+1:] {
		own := withParents(convert[string](h.Followed))
		if len(own) == 0 {
			continue
		}
		changes, err := hs.archive.step(ctx, h)
		if err != nil {
			return err
		}
		for _, c := range changes {
			if own[c.path] && wanted(c.path).Kind == scan.Absent && inCache(c.path) {
				target[c.path] = c.after
			}
		}
	}
	return nil
}

// Looking through the caches after each command would cost more than most commands
// do. So the files in them that a command line plainly writes are followed, as a
// file tool's are, and undo looks for any other change and says that it stays.

// followEdits follows the files in caches that a command plainly writes. What it misses is left to noteChangedCaches.
func (l *Log) followEdits(ctx context.Context, command string) {
	root := l.workspace().Root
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
	root, err := os.OpenRoot(l.workspace().Root)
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

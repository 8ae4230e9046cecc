package checkpoint

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/tree/scan"
)

// Checkpoints hold nothing of a cache, so its deletion is undone from hard links
// to its files. These are made of dependencies that berth cannot produce again,
// after each install; and of any cache before a command that looks as if it
// deletes it. Links to build results serve for that command alone, because a mix
// of old results and new could pass for up to date.

// cacheLinks keeps those copies.
type cacheLinks struct {
	deps
	history *history
	// byName is nil until [cacheLinks.all] has read it.
	byName map[string]*cacheCopy
}

// cacheCopy is the copy of one folder, in a directory with its files and, once they
// are complete, its stamp.
type cacheCopy struct {
	// stamp is when the dependencies had last been installed, or "" for another
	// kind of cache.
	stamp    string
	complete bool
	// seen is the latest checkpoint that is known to have the folder.
	seen int64
	// commands counts those under way that the copy was made for.
	commands int
}

func linksName(folder string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(folder))) }

func (cl *cacheLinks) dir(names ...string) string {
	return filepath.Join(cl.workspace().Dir.Host(), "links", filepath.Join(names...))
}

// all returns the copies, by their linksName.
func (cl *cacheLinks) all() map[string]*cacheCopy {
	if cl.byName == nil {
		cl.byName = map[string]*cacheCopy{}
		latest := cl.history.latest().ID
		entries, _ := os.ReadDir(cl.dir()) // most workspaces have none
		for _, entry := range entries {
			stamp, err := os.ReadFile(cl.dir(entry.Name(), "stamp"))
			cl.byName[entry.Name()] = &cacheCopy{stamp: string(stamp), complete: err == nil, seen: latest}
		}
	}
	return cl.byName
}

// Protect is called before a command, right after a checkpoint, so that undo can
// give back the caches that it deletes, and the files in them that it edits. Call
// done after the next checkpoint. It does its best: a cache can still be rebuilt.
func (l *Log) Protect(ctx context.Context, command string) (done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.commandAt = time.Now()
	return l.protect(ctx, deletedBy(command), command)
}

// protect is [Log.Protect] for the caches that deletes picks, and the files that a
// command line writes. The caller holds the lock.
func (l *Log) protect(
	ctx context.Context, deletes func(folder string, dependencies bool) bool, command string,
) (done func()) {
	if l.config.Discard == nil || l.history.headers == nil || len(l.history.skipped)+len(l.links.all()) == 0 {
		return func() {}
	}
	w := l.workspace()
	outputs := w.Contract.CachedOutputs(w.First().Rel)
	var used []*cacheCopy
	for _, folder := range l.history.caches() {
		installed, stamp := scan.InstalledAt(filepath.Join(w.Root, folder)), ""
		if !installed.IsZero() {
			stamp = installed.UTC().Format(time.RFC3339Nano)
		}
		reproducible := slices.Contains(w.Carried, folder) && installed.Before(w.Obtained) ||
			slices.ContainsFunc(outputs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, folder) })
		switch have := l.links.all()[linksName(folder)]; {
		case deletes(folder, stamp != ""):
			made := l.links.link(ctx, folder, stamp)
			made.commands++
			used = append(used, made)
		case have == nil && stamp != "" && !reproducible, have != nil && have.stamp != stamp:
			l.links.link(ctx, folder, stamp)
		}
	}
	l.links.prune()
	l.followEdits(ctx, command)
	if len(l.links.byName) == 0 {
		return func() {}
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, made := range used {
			made.commands--
		}
		if l.history.headers != nil {
			l.links.prune()
		}
	}
}

// words are those of one command or pipeline, without regard to quoting.
type words []string

func simpleCommands(line string) (commands []words) {
	for simple := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune("\n;&", r) }) {
		split := strings.FieldsFunc(simple, func(r rune) bool { return strings.ContainsRune(" \t|()'\"{},", r) })
		commands = append(commands, split)
	}
	return commands
}

func (w words) has(names ...string) bool {
	return slices.ContainsFunc(w, func(word string) bool { return slices.Contains(names, word) })
}

// deletedBy returns a guess at whether a command line deletes a whole cache.
func deletedBy(command string) func(folder string, dependencies bool) bool {
	var toDelete []string
	var cleans, gitClean bool
	for _, words := range simpleCommands(command) {
		has := words.has
		if has("rm", "/bin/rm", "rimraf", "mv", "-delete") {
			toDelete = append(toDelete, words...)
		}
		takesIgnored := func(word string) bool { return word[0] == '-' && strings.ContainsAny(word, "xX") }
		cleans = cleans || has("clean", "distclean")
		gitClean = gitClean || has("git") && has("clean") && slices.ContainsFunc(words, takesIgnored)
	}
	return func(folder string, dependencies bool) bool {
		names := func(word string) bool {
			covers := doublestar.MatchUnvalidated(path.Clean(word)+"/**", folder)
			return covers || path.Base(word) == path.Base(folder)
		}
		return gitClean || cleans && !dependencies || slices.ContainsFunc(toDelete, names)
	}
}

// link brings a folder's copy up to date. One that fails is not tried again for
// the same stamp.
func (cl *cacheLinks) link(ctx context.Context, folder, stamp string) *cacheCopy {
	name := linksName(folder)
	made := cl.all()[name]
	if made == nil {
		made = &cacheCopy{}
		cl.byName[name] = made
	}
	err := os.RemoveAll(cl.dir(name, "stamp"))
	if err == nil {
		err = os.MkdirAll(cl.dir(name), 0o700)
	}
	if err == nil {
		err = trash.Link(ctx, cl.workspace().Root, folder, cl.dir(name, "files"))
	}
	if err == nil {
		err = os.WriteFile(cl.dir(name, "stamp"), []byte(stamp), 0o600)
	}
	made.complete = err == nil
	if ctx.Err() == nil {
		made.stamp = stamp
	}
	return made
}

// prune lets go of build results that were not deleted after all, and of
// deleted folders once that is some steps ago or their space is needed.
func (cl *cacheLinks) prune() {
	present := map[string]bool{}
	for _, folder := range cl.history.caches() {
		present[linksName(folder)] = true
	}
	for name, c := range cl.byName {
		if present[name] {
			c.seen = cl.history.latest().ID
		}
		wanted := c.stamp != ""
		if !present[name] {
			wanted = cl.history.latest().ID-c.seen <= recent && !nearlyFull(cl.dir())
		}
		if !wanted && c.commands == 0 && cl.config.Discard(cl.dir(name)) == nil {
			delete(cl.byName, name)
		}
	}
}

func nearlyFull(dir string) bool {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return false
	}
	block := uint64(disk.Bsize)
	return disk.Bavail*block < min(1<<30, disk.Blocks*block/10)
}

// moveIn makes a folder's copy the folder.
func (cl *cacheLinks) moveIn(folder string) error {
	name := linksName(folder)
	c := cl.all()[name]
	if c == nil || !c.complete || c.stamp == "" && writtenSince(cl.dir(name, "files"), cl.dir(name, "stamp")) {
		return ErrCannotRebuild
	}
	if err := trash.MoveIn(cl.dir(name, "files"), cl.workspace().Root, folder); err != nil {
		return err
	}
	delete(cl.byName, name)
	_ = os.RemoveAll(cl.dir(name)) // only the stamp is left, which proves nothing by itself
	return nil
}

// writtenSince reports whether a file in a directory may be newer than another.
func writtenSince(dir, mark string) bool {
	then, err := os.Stat(mark)
	return err != nil || filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.ModTime().After(then.ModTime()) {
			return fs.ErrExist
		}
		return err
	}) != nil
}

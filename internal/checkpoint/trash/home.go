package trash

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/state/record"
)

// homeCaches are where, by their own documentation, tools keep in a home only
// what they can download or build again; and berth's own notes.
var homeCaches = strings.Fields(`.cache Library/Caches .npm go/pkg .cargo/registry .cargo/git .m2/repository
	.gradle/caches .gradle/wrapper .local/share/pnpm/store .bun/install/cache .yarn/berry/cache .nuget/packages .berth
	.vscode-server/bin .vscode-server/cli .cursor-server/bin .zed_server`)

// homeNoise is what tools write into a home when they are only asked for their
// version, as berth does. It is no reason to keep the folder that it lies in.
var homeNoise = []string{".config/go/telemetry", "Library/Application Support/go/telemetry", ".rustup/settings.toml"}

// Home lists what is worth keeping of a sandbox's home and temporary directory,
// which no sandbox may have any more. It first deletes the given files of the
// home. What berth's links there lead to is the user's own, and is not kept.
func Home(dir record.Dir, unwanted []string) (folders []Folder, _ error) {
	home, err := os.OpenRoot(dir.Home())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer home.Close()
	for _, name := range unwanted {
		if _, err := home.Lstat(name); err == nil {
			if err := home.RemoveAll(name); err != nil {
				return nil, err
			}
		}
	}
	var except []string
	for _, name := range slices.Concat(homeNoise, asGiven(dir, home)) {
		except = append(except, filepath.Join(dir.Home(), name))
	}
	for _, name := range homeCaches {
		cache := filepath.Join(dir.Home(), name)
		if isRealDir(cache) && holdsFiles(cache, nil) {
			except = append(except, cache)
			folders = append(folders, whole(path.Join(path.Base(dir.Home()), name), false))
		}
	}
	lasting, err := entriesWithFiles(dir.Home(), except)
	if err != nil {
		return nil, err
	}
	for _, name := range lasting {
		folders = append(folders, whole(name, true))
	}
	temporary, err := entriesWithFiles(dir.Temp(), nil)
	if len(temporary) > 0 {
		folders = append(folders, Folder{Path: path.Base(dir.Temp()), Moved: temporary})
	}
	return folders, err
}

// entriesWithFiles names entries from the directory above their own. They are
// moved one by one, because a sandbox has their directory mounted by the time
// that they come back.
func entriesWithFiles(dir string, except []string) (names []string, _ error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if holdsFiles(filepath.Join(dir, entry.Name()), except) {
			names = append(names, path.Join(path.Base(dir), entry.Name()))
		}
	}
	return names, err
}

func whole(name string, lasting bool) Folder {
	return Folder{Path: name, Moved: []string{name}, Lasting: lasting}
}

func isRealDir(dir string) bool {
	resolved, err := filepath.EvalSymlinks(dir + "/.")
	return err == nil && resolved == dir
}

// holdsFiles reports whether there may be a regular file at or beneath a path,
// apart from some paths.
func holdsFiles(top string, except []string) (found bool) {
	_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && slices.Contains(except, name):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case err != nil || entry.Type().IsRegular():
			found = true
			return fs.SkipAll
		}
		return nil
	})
	return found
}

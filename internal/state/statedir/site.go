package statedir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/state/record"
)

const (
	// Folder is what the site in the user's home is called. It gets a number if
	// the user or another state directory has that name.
	Folder = "berth-workspaces"
	// ownerFile is in that site, and holds the id that the state directory's
	// file "site" holds too.
	ownerFile = ".berth-state"
	// mostFolders is how many names are tried.
	mostFolders = 100
	// longestName keeps a socket in a workspace's temporary directory within the
	// 104 bytes that its path may have.
	longestName = 20
)

// Site is the real path of a directory that holds workspaces' directories. Each
// belongs to one state directory. Two may lie on different file systems.
type Site string

// Trees is the parent of the site's workspace directories.
func (s Site) Trees() string { return filepath.Join(string(s), "trees") }

// Holds reports whether a workspace's directory lies in the site.
func (s Site) Holds(dir record.Dir) bool { return filepath.Dir(string(dir)) == s.Trees() }

// NewTree names a workspace directory that has never been used, after the
// workspace if that is known. Nothing is made until [Populate].
func (s Site) NewTree(name string) record.Dir {
	if name == "" {
		return record.Dir(filepath.Join(s.Trees(), NewID()))
	}
	return record.Dir(filepath.Join(s.Trees(), fmt.Sprintf("%.*s-%.6s", longestName, name, NewID())))
}

// Sites lists where trees may lie: the state directory, and then the folder in
// the user's home if there is one. No sandbox may see either.
func (d Dir) Sites() []Site {
	if _, taken := d.recordedSite(); taken != "" {
		return []Site{Site(d), taken}
	}
	return []Site{Site(d)}
}

// siteAt returns the site that a real path lies in, else the state directory.
func (d Dir) siteAt(path string) Site {
	if _, taken := d.recordedSite(); taken != "" && strings.HasPrefix(path, string(taken)+"/") {
		return taken
	}
	return Site(d)
}

// recordedSite returns the folder that is on record, if any, and the id that it was
// marked with.
func (d Dir) recordedSite() (id string, _ Site) {
	text, _ := os.ReadFile(d.Join("site"))
	id, path, _ := strings.Cut(string(text), "\n")
	return id, Site(path)
}

// hasDotFolder reports whether a part of an absolute path starts with a dot. File
// servers, test runners and watchers refuse or skip all beneath such a part.
func hasDotFolder(path string) bool { return strings.Contains(path, "/.") }

// SiteFor returns the site for new trees, which exists. That is a folder in the
// user's home where the state directory's path has a dot-folder in it, unless
// the replicas of a fleet share that directory. With an error it is the state
// directory, which still serves.
func (d Dir) SiteFor(home string) (Site, error) {
	if _, fleet := os.Lstat(d.Join("fleet")); !hasDotFolder(string(d)) || fleet == nil {
		return Site(d), nil
	}
	if id, site := d.recordedSite(); site != "" && ownerOf(string(site)) == id {
		return site, nil
	}
	site, err := d.claimFolder(home)
	if err != nil {
		return Site(d), err
	}
	return site, nil
}

func ownerOf(folder string) string {
	id, _ := os.ReadFile(filepath.Join(folder, ownerFile))
	return string(id)
}

// claimFolder records a folder before it marks it, so that a repeat after a crash
// comes back to the same one.
func (d Dir) claimFolder(home string) (Site, error) {
	lock := flock.New(d.Join("site.lock"))
	defer lock.Close()
	if err := lock.Lock(); err != nil {
		return "", err
	}
	id, site := d.recordedSite()
	if site != "" {
		// The user may have deleted the folder, or only its mark.
		if _, err := os.Lstat(site.Trees()); err == nil || vacant(string(site)) || ownerOf(string(site)) == id {
			if ours, err := mark(string(site), id); ours || err != nil {
				return site, err
			}
		}
	}
	id = NewID()
	for n := 1; n <= mostFolders; n++ {
		folder, err := candidate(home, n)
		if err != nil {
			return "", err
		}
		if hasDotFolder(folder) || !vacant(folder) {
			continue
		}
		err = atomicfile.Write(d.Join("site"), []byte(id+"\n"+folder), atomicfile.Options{Perm: 0o600, Sync: true})
		if err != nil {
			return "", err
		}
		if ours, err := mark(folder, id); ours || err != nil {
			return Site(folder), err
		}
	}
	return "", fmt.Errorf("%s has no free name for %s whose path is without a dot-folder", home, Folder)
}

// candidate returns the real path of the nth choice of folder. The user may have
// put a link to another disk there.
func candidate(home string, n int) (string, error) {
	home, err := filepath.EvalSymlinks(home)
	if err != nil {
		return "", err
	}
	folder := filepath.Join(home, Folder)
	if n > 1 {
		folder = fmt.Sprintf("%s-%d", folder, n)
	}
	if target, err := filepath.EvalSymlinks(folder); err == nil {
		return target, nil
	}
	return folder, nil
}

// vacant reports whether there is nothing at a path, or an empty directory of
// this user's.
func vacant(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return false
	}
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0
}

// mark makes a folder a state directory's, and private, unless another was first.
func mark(folder, id string) (ours bool, _ error) {
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return false, err
	}
	err := createSynced(filepath.Join(folder, ownerFile), id)
	if errors.Is(err, os.ErrExist) {
		return ownerOf(folder) == id, nil
	} else if err != nil {
		return false, err
	}
	return true, os.Chmod(folder, 0o700)
}

// createSynced makes a new file. It leaves no file if it fails, as on a full disk.
func createSynced(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

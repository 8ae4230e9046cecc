package guest

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/tree/gitdir"
)

// libraryLockLife is far longer than a git library holds a lock that it has closed.
const libraryLockLife = time.Second

// lockSweeper removes the lock files that a killed git has left.
//
// A lock does not name its holder, and git closes the file while it waits for a
// hook or an editor. So all locks stay for as long as any git might be at work
// in the workspace, and each stays while any process has it open.
type lockSweeper struct {
	root string
	jobs *reaper
}

func (s lockSweeper) sweep(d *gitdir.Dir) {
	locks := d.LockFiles() // first, so that a holder is among the processes
	ours := s.jobs.descendants()
	if len(locks) == 0 || s.gitIsRunning(ours, d.Path) {
		return
	}
	if len(ours) > 0 {
		newest := slices.MaxFunc(locks, func(a, b gitdir.LockFile) int {
			return a.Info.ModTime().Compare(b.Info.ModTime())
		})
		time.Sleep(min(libraryLockLife, libraryLockLife-time.Since(newest.Info.ModTime())))
	}
	open := openLocks()
	d.RemoveLocks(slices.DeleteFunc(locks, func(lock gitdir.LockFile) bool {
		return slices.ContainsFunc(open, func(info os.FileInfo) bool { return os.SameFile(info, lock.Info) })
	}))
}

// descendants returns the ids of the guest's living processes.
func (r *reaper) descendants() map[int]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	pids := map[int]bool{}
	for _, processes := range r.byJob() {
		for _, p := range processes {
			if !p.Zombie {
				pids[p.PID] = true
			}
		}
	}
	return pids
}

func (s lockSweeper) gitIsRunning(ours map[int]bool, private string) bool {
	return slices.ContainsFunc(proc.Table(), func(p proc.Entry) bool {
		return isGit(p) && !p.Zombie && (ours[p.PID] || mayWorkIn(p.PID, s.root, private))
	})
}

func isGit(p proc.Entry) bool { return p.Name == "git" || strings.HasPrefix(p.Name, "git-") }

// mayWorkIn judges a git that the guest did not start: one of docker exec, or the
// user's own where the sandbox has no mounts. Git changes to the top of its tree.
// Where that cannot be seen, any git of this user's counts.
func mayWorkIn(pid int, roots ...string) bool {
	if runtime.GOOS != "linux" {
		return true
	}
	dir := "/proc/" + strconv.Itoa(pid)
	cwd, err := os.Readlink(dir + "/cwd")
	if err == nil {
		return subpath.WithinAny(roots, cwd)
	}
	if !os.IsPermission(err) {
		return false
	}
	info, err := os.Stat(dir)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid()
}

// openLocks returns the lock files that processes have open, where /proc tells.
func openLocks() (open []os.FileInfo) {
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); !strings.HasSuffix(target, ".lock") {
			continue
		}
		if info, err := os.Stat(descriptor); err == nil {
			open = append(open, info)
		}
	}
	return open
}

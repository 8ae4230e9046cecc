package crashpoint_test

import (
	"encoding/json"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// world is a user's machine: a repository with a submodule, and a state
// directory with its daemon.
type world struct {
	t           *testing.T
	berth, home string
	repo, lib   string
	config      string
}

func newWorld(t *testing.T, berth string) *world {
	w := &world{t: t, berth: berth, home: gittest.Dir(t)}
	w.repo = gittest.New(t, map[string]string{"a.txt": "a\n", "dir/b.txt": "b\n", ".gitignore": ".env\n"})
	w.lib = filepath.Join(w.repo, "lib")
	gittest.Git(t, w.repo, "submodule", "add", "-q", gittest.New(t, map[string]string{"l.txt": "l\n"}), "lib")
	gittest.Commit(t, w.repo, "Add lib", nil)
	w.config = gittest.Read(t, w.repo, ".git/config")
	t.Cleanup(func() { _ = w.command("daemon", "stop").Run() })
	return w
}

func (w *world) command(args ...string) *exec.Cmd {
	cmd := exec.Command(w.berth, args...)
	cmd.Dir, cmd.Env = w.repo, append(gittest.Env(), "BERTH_HOME="+w.home)
	return cmd
}

func (w *world) run(args ...string) string {
	w.t.Helper()
	var stderr strings.Builder
	cmd := w.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		w.t.Fatalf("berth %s: %v\n%s%s", strings.Join(args, " "), err, out, stderr.String())
	}
	return strings.TrimSuffix(string(out), "\n")
}

func (w *world) sh(name, script string) string {
	w.t.Helper()
	return w.run("exec", name, "--", "sh", "-ec", script)
}

func (w *world) expect(what, got, want string) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}

// daemon starts the daemon if need be, and returns its process id, which is also
// that of a process group of its own.
func (w *world) daemon() int {
	w.t.Helper()
	w.run("ls")
	var status struct{ PID int }
	berthtest.Must(w.t, json.Unmarshal([]byte(w.run("daemon", "status", "--json")), &status))
	group, err := syscall.Getpgid(status.PID)
	berthtest.Must(w.t, err)
	if status.PID <= 1 || group != status.PID {
		w.t.Fatalf("the daemon's process id is %d, in the group %d", status.PID, group)
	}
	return status.PID
}

// checkNothingLeaked drops the workspaces and looks for what is left of them.
func (w *world) checkNothingLeaked(names ...string) {
	w.t.Helper()
	for _, name := range names {
		w.run("rm", "--force", name)
		w.run("forget", "--discard", name)
	}
	w.run("warm", "--count", "0") // which leaves alone what is not a finished spare
	w.run("gc")
	w.run("daemon", "stop")
	for _, repo := range []string{w.repo, w.lib} {
		gittest.Git(w.t, repo, "fsck", "--strict", "--no-dangling")
		for ref := range strings.FieldsSeq(gittest.Git(w.t, repo, "for-each-ref", "--format=%(refname)",
			"refs/berth", "refs/berth-*")) {
			// A merged pointer needs its submodule commit for good.
			if repo != w.lib || !strings.HasPrefix(ref, "refs/berth/merged/") {
				w.t.Errorf("a ref is left: %s", ref)
			}
		}
		if list := gittest.Git(w.t, repo, "worktree", "list"); strings.Contains(list, "\n") {
			w.t.Errorf("worktrees are left:\n%s", list)
		}
	}
	w.expect("the checkout's status", gittest.Git(w.t, w.repo, "status", "--porcelain"), "")
	w.expect("the config", gittest.Read(w.t, w.repo, ".git/config"), w.config)
	berthtest.Must(w.t,
		filepath.WalkDir(filepath.Join(w.repo, ".git"), func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".lock") {
				w.t.Errorf("a lock is left: %s", path)
			}
			return err
		}))
	for _, pattern := range []string{"trees/*", "spares/*", "trash/*", "removed/*", "names/*/*"} {
		if left, _ := filepath.Glob(filepath.Join(w.home, pattern)); len(left) > 0 {
			w.t.Errorf("left behind: %v", left)
		}
	}
}

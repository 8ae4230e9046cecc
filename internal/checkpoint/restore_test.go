package checkpoint_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/git"
)

func TestRestoreWritesOnlyThePathsThatDiffer(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"edited": "1", "deleted": "2", "dir/same": "3"}).space()
	before, err := os.Stat(s.path("dir/same"))
	s.must(err)
	start := s.read()
	s.must(os.Remove(s.path("deleted")))
	s.step(map[string]string{"edited": "changed", "new/file": "4"})
	done := s.restore("1")
	s.equals(start)
	after, err := os.Stat(s.path("dir/same"))
	s.must(err)
	if !os.SameFile(before, after) || !before.ModTime().Equal(after.ModTime()) || done.Checkpoint.Changed != 4 {
		t.Errorf("more was written than differs: %+v", done.Checkpoint.Files)
	}
	if again := s.restore("1"); !again.Already || again.Checkpoint.ID != done.Checkpoint.ID {
		t.Errorf("a repeated restore did something: %+v", again)
	}
}

func TestRestoreNeverDeletesWhatNoCheckpointHolds(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{".gitignore": "", "Cargo.toml": ""}).
		space(func(c *checkpoint.Config) { c.Limits.MaxFileSize = 100 })
	big := noise(101)
	s.write(map[string]string{
		".gitignore": "data\ntarget\n", "data/notes": "ignored", "data/big": big, "target/out": "built",
	})
	done := s.restore("1")
	s.has(map[string]string{".gitignore": "", "data/notes": "", "data/big": big, "target/out": "built"})
	if !slices.Equal(done.Left, []string{"data/big", "target"}) {
		t.Errorf("left %q", done.Left)
	}
	s.restore(done.Saved)
	s.has(map[string]string{"data/notes": "ignored", "data/big": big, "target/out": "built"})
}

func TestSkippedFileKeepsADirectoryFromBecomingAFile(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"x": "file"}).space(func(c *checkpoint.Config) { c.Limits.MaxFileSize = 10 })
	s.must(os.Remove(s.path("x")))
	s.step(map[string]string{"x/big": "more than ten bytes"})
	if done := s.restore("1"); !slices.Contains(done.Left, "x") {
		t.Errorf("left %q", done.Left)
	}
	s.has(map[string]string{"x/big": "more than ten bytes"})
}

func TestRestoreGivesRawBytesWhateverGitConverts(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string][2]string{
		"attributes": {"core.autocrlf", "false"}, "autocrlf": {"core.autocrlf", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, map[string]string{
				".gitattributes": "*.bat eol=crlf\n*.up filter=upper\n*.id ident\n", "a.bat": "x\ny\n", "a.up": "abc",
				"a.id": "$Id$", "a.txt": "x\n",
			})
			gittest.Git(t, w.repo, "config", "filter.upper.smudge", "tr a-z A-Z")
			gittest.Git(t, w.repo, "config", "filter.upper.clean", "tr A-Z a-z")
			gittest.Git(t, w.repo, "config", setting[0], setting[1])
			s := w.space()
			s.has(map[string]string{"a.bat": "x\r\ny\r\n", "a.up": "ABC"})
			start := s.read()
			if s.take(checkpoint.Options{Full: true}).New {
				t.Error("converted files count as changed")
			}
			edited := s.step(map[string]string{"a.bat": "mixed\r\nends\n", "a.up": "abc", "a.id": "", "a.txt": "lf\n"})
			s.must(os.Chmod(s.path("a.txt"), 0o600))
			s.restart()
			s.restore("1")
			s.equals(start)
			s.restore(edited.ID)
			s.has(map[string]string{"a.bat": "mixed\r\nends\n", "a.up": "abc", "a.txt": "lf\n"})
		})
	}
}

func TestUndoGoesBackStepByStepAndKeepsOutsideEdits(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"a": "0"}).space()
	s.step(map[string]string{"a": "1"})
	s.write(map[string]string{"mine": "between"})
	s.take(checkpoint.Options{})
	s.step(map[string]string{"a": "2", "dir/b": "2"})
	s.step(nil)
	s.write(map[string]string{"dir/mine": "after"})

	first := s.undo()
	s.has(map[string]string{"a": "1", "dir/b": "", "mine": "between", "dir/mine": "after"})
	s.restart()
	s.undo()
	s.has(map[string]string{"a": "0", "mine": "between", "dir/mine": "after"})

	s.restore(first.Saved)
	s.has(map[string]string{"a": "2", "dir/b": "2"})
	s.undo()
	s.has(map[string]string{"a": "0", "mine": "between"})

	// With no step left, the edits themselves are next.
	s.undo()
	s.undo()
	s.has(map[string]string{"mine": "", "dir/mine": ""})
	_, err := s.Undo(s.ctx)
	s.fails(err, fault.NotFound)
}

func TestUndoAfterEditingByHandGoesBackToTheLastCheckpoint(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"a": "0"}).space()
	s.write(map[string]string{"a": "1"})
	s.take(checkpoint.Options{Label: "good"})
	s.write(map[string]string{"a": "2"})
	s.undo()
	s.has(map[string]string{"a": "1"})
	s.undo()
	s.has(map[string]string{"a": "0"})
	s.restore("good")
	s.has(map[string]string{"a": "1"})
}

func TestInterruptedUndoFinishesWithoutGoingFurther(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"a": "0"}).space()
	s.step(map[string]string{"a": "1"})
	before := s.git.states
	s.git.states = []git.State{{Worktree: ".", Commit: before[0].Commit, Head: "refs/heads/other"}}
	last := s.step(map[string]string{"a": "2"})

	s.git.fail = errors.New("killed")
	if _, err := s.Undo(s.ctx); err == nil || !strings.Contains(fault.From(err).Hint, "repeat") {
		t.Fatalf("got %v", err)
	}
	s.git.fail = nil
	s.restart()
	s.take(checkpoint.Options{})
	if done := s.undo(); done.Saved != last.ID || !slices.Equal(s.git.states, before) {
		t.Errorf("saved %s, states %v", done.Saved, s.git.states)
	}
	s.has(map[string]string{"a": "1"})
}

func TestRestoreThatGitRefusesChangesNothing(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"a": "0"}).space()
	s.git.states = []git.State{{Worktree: ".", Commit: s.worktree.Base, Head: "refs/heads/other"}}
	s.step(map[string]string{"a": "1"})
	before := s.read()
	s.git.fail = fault.New(fault.Busy, "the user is in the middle of a rebase")
	_, err := s.Restore(s.ctx, "1")
	s.fails(err, fault.Busy)
	s.equals(before)
}

func TestDamagedBlobLeavesTheTreeAsItWas(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(path string) error{
		"missing":   os.Remove,
		"truncated": func(path string) error { return os.Truncate(path, 5000) },
		"altered": func(path string) error {
			f, err := os.OpenFile(path, os.O_WRONLY, 0)
			if err == nil {
				_, err = f.WriteAt([]byte("damage"), 5000)
			}
			return errors.Join(err, f.Close())
		},
	} {
		for kind, size := range map[string]int{"pack": 20_000, "blob": 600_000} {
			t.Run(name+" "+kind, func(t *testing.T) {
				t.Parallel()
				s := newWorld(t, map[string]string{"a": "0"}).space()
				target := s.step(map[string]string{"a": "1", "z": noise(size)})
				s.step(map[string]string{"a": "2", "z": "small", "new": "3"})
				s.must(filepath.Walk(s.blobDir, func(path string, info fs.FileInfo, err error) error {
					if err == nil && info.Size() > 10_000 && !info.IsDir() {
						return damage(path)
					}
					return err
				}))
				before := s.read()
				_, err := s.Restore(s.ctx, target.ID)
				s.fails(err, fault.Damaged)
				s.equals(before)
				s.restore("1")
				s.has(map[string]string{"a": "0", "z": ""})
			})
		}
	}
}

func TestDamageCostsOldCheckpointsButNeverThePresent(t *testing.T) {
	t.Parallel()
	for name, notice := range map[string]func(*space){
		"on resuming":    (*space).restart,
		"before removal": func(*space) {},
		"on a rename": func(s *space) {
			s.must(os.Rename(s.path("dir"), s.path("moved")))
			s.step(nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, map[string]string{"a": "0"})
			s := w.space()
			many := map[string]string{"a": "1"}
			for i := range 50 {
				many[fmt.Sprint("dir/", i)] = noise(10)
			}
			lost := s.step(many)
			s.step(map[string]string{"a": "2"})
			s.must(os.RemoveAll(s.blobDir))
			notice(s)
			want := s.read()

			fork := w.space()
			s.must(fork.Apply(s.ctx, s.take(checkpoint.Options{Full: true})))
			fork.equals(want)
			if label := s.timeline()[1].Label; !strings.Contains(label, "damaged") {
				t.Errorf("the log says %q", label)
			}
			_, err := s.Restore(s.ctx, lost.ID)
			s.fails(err, fault.Damaged)
			saved := s.restore("1").Saved
			s.has(map[string]string{"a": "0", "dir/1": ""})
			s.restart()
			s.restore(saved)
			s.equals(want)
		})
	}
}

// smallDisk mounts a file system of one megabyte.
func smallDisk(t *testing.T) string {
	t.Helper()
	need.Root(t)
	if runtime.GOOS != "linux" {
		t.Skip("needs tmpfs")
	}
	dir := gittest.Dir(t)
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", dir).CombinedOutput(); err != nil {
		need.Skip(t, "needs to mount a tmpfs: %v: %s", err, out)
	}
	t.Cleanup(func() { _ = exec.Command("umount", "--lazy", dir).Run() })
	return dir
}

func TestFullDiskLeavesTheTreeAsItWas(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	s := newWorld(t, map[string]string{"a": "0"}).checkout(disk, true)
	s.must(s.Baseline(s.ctx))
	data := noise(600_000)
	target := s.step(map[string]string{"a": "1", "z": data})
	s.step(map[string]string{"a": "2", "z": "small", "new": "3"})
	gittest.Write(t, disk, map[string]string{"filler": data})
	before := s.read()
	_, err := s.Restore(s.ctx, target.ID)
	s.fails(err, fault.Limit)
	s.equals(before)

	s.must(os.Remove(filepath.Join(disk, "filler")))
	s.restore(target.ID)
	s.has(map[string]string{"a": "1", "z": data, "new": ""})
}

func TestFailedCheckpointIsReportedAndTheNextOneWorks(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	s := worldOf(t, gittest.New(t, map[string]string{"a": "0"}), disk).space()
	data := noise(600_000)
	gittest.Write(t, disk, map[string]string{"filler": data})
	s.write(map[string]string{"a": "1", "z": data})
	_, err := s.Take(s.ctx, checkpoint.Options{})
	s.fails(err, fault.Limit)
	_, err = s.Restore(s.ctx, "1")
	s.fails(err, fault.Limit)
	s.has(map[string]string{"a": "1", "z": data})

	s.must(os.Remove(filepath.Join(disk, "filler")))
	s.restore(s.restore("1").Saved)
	s.has(map[string]string{"a": "1", "z": data})
}

func TestNothingIsWrittenOnceTheLeaseIsLost(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"a": "0"}).space()
	s.step(map[string]string{"a": "1"})
	s.must(s.store.Release(s.ctx, s.config.Lease.Record().Lease))
	_, err := s.Restore(s.ctx, "1")
	s.fails(err, fault.Fenced)
	s.has(map[string]string{"a": "1"})
}

func TestClosedFilesAndDirectoriesAreHeld(t *testing.T) {
	t.Parallel()
	s := newWorld(t, nil).space()
	s.write(map[string]string{"shut/inner/file": "1", "fixed/file": "2"})
	modes := []struct {
		name string
		mode fs.FileMode
	}{{"shut/inner/file", 0}, {"shut/inner", 0}, {"shut", 0}, {"fixed", 0o555}}
	for _, m := range modes {
		s.must(os.Chmod(s.path(m.name), m.mode))
	}
	closed := s.step(nil)
	s.skips("")
	if s.step(nil).New {
		t.Error("reading closed files changed them")
	}
	s.restore("1")
	s.equals(tree{})
	s.restore(closed.ID)
	for _, m := range slices.Backward(modes) {
		if info, err := os.Stat(s.path(m.name)); err != nil || info.Mode().Perm() != m.mode {
			t.Errorf("%s: %v, %v", m.name, info, err)
		}
		s.must(os.Chmod(s.path(m.name), 0o700))
	}
	s.has(map[string]string{"shut/inner/file": "1", "fixed/file": "2"})
}

package checkpoint_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
)

func watched(c *checkpoint.Config) { *c = c.WithWatches(1000) }

func TestNothingIsStoredWhenNothingChanged(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"a": "0"}).space()
	stored := s.stored()
	if c := s.step(map[string]string{"a": "0"}); c.New || c.ID != "1" || s.stored() != stored {
		t.Errorf("rewriting the same bytes made checkpoint %s", c.ID)
	}
	for i, wantNew := range []bool{true, false} {
		if c := s.take(checkpoint.Options{Label: "here"}); c.New != wantNew || c.ID != "2" {
			t.Errorf("label %d: new = %v, id = %s", i, c.New, c.ID)
		}
	}
	_, err := s.Take(s.ctx, checkpoint.Options{Label: "two\nlines"})
	s.fails(err, fault.Invalid)
}

func TestOnlyIgnoredRebuildableDirectoriesAreSkipped(t *testing.T) {
	t.Parallel()
	w := newWorld(t, map[string]string{".gitignore": "node_modules/\ncache\ngen\nplain\n/target/*\n"})
	gittest.Write(t, w.repo, map[string]string{".git/info/exclude": "__pycache__\r\n"})
	s := w.space(watched, func(c *checkpoint.Config) { c.Rebuildable = []string{"gen/"} })
	s.must(syscall.Mkfifo(s.path("pipe"), 0o600))
	s.step(map[string]string{
		"web/node_modules/x": "1", "cache/x": "1", "gen/x": "1", "plain/x": "1", "target/x": "1", "src/target/x": "1",
		"web/package.json": "{}", "Cargo.toml": "", "src/Cargo.toml": "",
		"__pycache__/x.pyc": "1", "env/pyvenv.cfg": "", "env/.gitignore": "*\n",
	})
	s.skips("__pycache__:rebuildable env:rebuildable gen:rebuildable pipe:special target:rebuildable " +
		"web/node_modules:rebuildable")
	s.step(map[string]string{"cache/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55"})
	s.restore("1")
	s.has(map[string]string{"cache/x": "1", "web/node_modules/x": "1", "plain/x": "", "src/target/x": ""})
}

func TestFileAddedToGitInsideARebuildableDirectoryIsCovered(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{".gitignore": "node_modules\n", "package.json": "{}"}).space(watched)
	s.step(map[string]string{"node_modules/p/patched.js": "1", "node_modules/p/other.js": "1"})
	gittest.Git(t, s.root, "add", "-f", "node_modules/p/patched.js")
	s.git.states = []git.State{{Worktree: ".", Commit: s.worktree.Base, Index: gittest.Git(t, s.root, "write-tree")}}
	added := s.step(nil)
	s.restart()
	s.step(map[string]string{"node_modules/p/patched.js": "2", "node_modules/p/other.js": "2"})
	s.undo()
	s.has(map[string]string{"node_modules/p/patched.js": "1", "node_modules/p/other.js": "2"})

	s.must(os.RemoveAll(s.path("node_modules")))
	s.restore(added.ID)
	s.has(map[string]string{"node_modules/p/patched.js": "1"})
}

func TestWriteThroughASecondNameIsSeen(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"one/a": "0", "two/b": "0"}).space(watched)
	s.step(nil)
	s.must(os.Link(s.path("one/a"), s.path("two/link")))
	for _, text := range []string{"1", "2"} {
		view, err := s.step(map[string]string{"two/link": text}).View(s.ctx)
		s.must(err)
		if view.Changed != 2 {
			t.Errorf("write %s changed %v", text, view.Files)
		}
	}
}

func TestNestedRepositoryIsLeftAloneAndSurvivesRemoval(t *testing.T) {
	t.Parallel()
	w := newWorld(t, map[string]string{"a": "0"})
	s := w.space(func(c *checkpoint.Config) { c.Limits.MaxFileSize = 1000 })
	gittest.Git(t, s.root, "init", "-q", "--template=", "nested")
	gittest.Commit(t, s.path("nested"), "One", map[string]string{"f": "1"})
	first := s.step(map[string]string{"big": noise(2000)})
	s.skips("big:too_large nested/.git:repository")
	head := gittest.Commit(t, s.path("nested"), "Two", map[string]string{"f": "2"})
	s.restore(first.ID)
	s.has(map[string]string{"nested/f": "1"})

	whole := s.read()
	full := s.take(checkpoint.Options{Full: true})
	if again := s.take(checkpoint.Options{Full: true}); !full.New || again.New || len(again.Unsaved) > 0 {
		t.Errorf("new %v, then %v with %q unsaved", full.New, again.New, again.Unsaved)
	}

	// Revive it from the store alone, in a new checkout.
	s.must(os.RemoveAll(s.config.Lease.Record().Dir.Host()))
	gittest.Git(t, s.root, "clean", "-ffdxq")
	s.restart()
	s.must(s.Baseline(s.ctx))
	latest, err := s.Archive().Latest(s.ctx)
	s.must(err)
	for range 2 {
		s.must(s.Apply(s.ctx, latest))
		s.equals(whole)
	}
	if got := gittest.Git(t, s.path("nested"), "rev-parse", "HEAD"); got != head {
		t.Errorf("the nested repository is at %s, want %s", got, head)
	}
	s.undo()
	s.has(map[string]string{"nested/f": "2"})
}

func TestFullCheckpointNamesWhatItCannotHold(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{".gitignore": "target\n", "Cargo.toml": ""}).space(func(c *checkpoint.Config) {
		c.Limits.MaxFileSize, c.Limits.WorkspaceBudget = 1000, 10_000
	})
	s.write(map[string]string{"fits": noise(5000), "huge": noise(20_000), "target/x": "1"})
	if c := s.take(checkpoint.Options{Full: true}); !slices.Equal(c.Unsaved, []string{"huge"}) {
		t.Errorf("unsaved: %q", c.Unsaved)
	}
}

func TestBytesThatGitHoldsAreNotStoredAgain(t *testing.T) {
	t.Parallel()
	first, second := noise(1<<20), noise(1<<20)
	s := newWorld(t, map[string]string{"dir/first": first}).space()
	s.must(os.Rename(s.path("dir"), s.path("moved")))
	commit := gittest.Commit(t, s.root, "More", map[string]string{"second": second})
	s.git.states = []git.State{{Worktree: ".", Commit: commit}}
	committed := s.step(nil)
	if s.stored() > 10_000 {
		t.Errorf("%d bytes are stored", s.stored())
	}
	gittest.Git(t, s.root, "reset", "-q", "--hard", s.worktree.Base)
	gittest.Git(t, s.repo, "reflog", "expire", "--expire=now", "--all")
	gittest.Git(t, s.repo, "gc", "-q", "--prune=now")
	s.restore(committed.ID)
	s.has(map[string]string{"moved/first": first, "second": second, "dir/first": ""})
}

func TestSnapshotNeedsNoTree(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"same": "0", "gone": "0", "reverted": "0"}).space()
	s.step(map[string]string{"reverted": "1", "new": "1"})
	s.must(os.Remove(s.path("gone")))
	s.must(os.Symlink("same", s.path("link")))
	id := s.step(map[string]string{"reverted": "0", "empty": ""}).ID
	s.must(os.RemoveAll(s.root))

	c, err := checkpoint.Archive{Store: s.store, Blobs: s.blobs, Key: s.config.Lease.Key()}.Get(s.ctx, " "+id+"\n")
	s.must(err)
	snapshot, err := c.Snapshot(s.ctx, []git.Worktree{s.worktree})
	s.must(err)
	got := map[string]string{}
	for _, change := range snapshot.Changes {
		got[change.Path] = "deleted"
		if !change.Deleted {
			r, err := change.Open(s.ctx)
			s.must(err)
			data, err := io.ReadAll(r)
			s.must(err)
			got[change.Path] = fmt.Sprint(change.Mode.Type() == fs.ModeSymlink, " ", string(data))
		}
	}
	if want := map[string]string{
		"gone": "deleted", "link": "true same", "new": "false 1", "empty": "false ",
	}; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAdoptedTreeIsMeasuredAgainstItsBase(t *testing.T) {
	t.Parallel()
	w := newWorld(t, map[string]string{"edited": "0", "dir/gone": "0", "same": "0"})
	w.must(os.Symlink("same", w.repo+"/link"))
	gittest.Commit(t, w.repo, "Link", nil)
	s := w.checkout(gittest.Dir(t), false)
	clean := s.read()
	s.write(map[string]string{"edited": "1"})
	gittest.Git(t, s.root, "rm", "-rq", "dir")
	s.must(s.Baseline(s.ctx))
	if got := fmt.Sprint(s.timeline()[1].Files); got != "[{dir/ deleted} {dir/gone deleted} {edited modified}]" {
		t.Errorf("the adopted tree differs by %s", got)
	}
	_, err := s.Undo(s.ctx)
	s.fails(err, fault.NotFound)
	s.restore("1")
	s.has(map[string]string{"edited": clean["edited"].data, "dir/gone": "0"})
}

func TestPreparedBaselineFollowsItsTreeToAnotherCommit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, map[string]string{"same": "0", "edited": "0", "gone": "0"})
	earlier := gittest.Git(t, w.repo, "rev-parse", "HEAD")
	w.must(os.Remove(w.repo + "/gone"))
	gittest.Commit(t, w.repo, "Later", map[string]string{"edited": "1", "dir/new": "1"})
	s := w.checkout(gittest.Dir(t), true)
	spare := s.worktree
	spare.Base = earlier
	gittest.Git(t, s.root, "reset", "-q", "--hard", earlier)
	s.must(checkpoint.Prepare(s.ctx, s.blobs, checkpoint.Tree{
		Tenant: tenant, Dir: s.config.Lease.Record().Dir, Root: s.root, Worktrees: []git.Worktree{spare},
	}))
	gittest.Git(t, s.root, "reset", "-q", "--hard", s.worktree.Base)
	s.must(s.Baseline(s.ctx))
	if s.take(checkpoint.Options{Full: true}).New {
		t.Errorf("a fresh tree differs from its baseline: %v", s.timeline()[1].Files)
	}
}

func TestCheckpointsBesideABusyWriterAllSucceed(t *testing.T) {
	t.Parallel()
	s := newWorld(t, nil).space(watched)
	stop := make(chan struct{})
	var writer, takers sync.WaitGroup
	writer.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			default:
			}
			_ = os.MkdirAll(s.path("d/e"), 0o755)
			_ = os.WriteFile(s.path(fmt.Sprint("d/e/", i%5)), []byte(strings.Repeat("x", i%7*60_000)), 0o644)
			if i%11 == 0 {
				_ = os.RemoveAll(s.path("d"))
			}
		}
	})
	for range 3 {
		takers.Go(func() {
			for range 15 {
				if _, err := s.Take(s.ctx, checkpoint.Options{Live: true}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	takers.Wait()
	close(stop)
	writer.Wait()
	want, last := s.read(), s.step(nil)
	for _, c := range s.timeline() {
		s.restore(c.ID)
	}
	s.restore(last.ID)
	s.equals(want)
}

func TestAScanThatIsTooLongIsRefused(t *testing.T) {
	t.Parallel()
	s := newWorld(t, map[string]string{"a": "a"}).space()
	var guest wire.Server
	wire.HandleUpload(&guest, wire.LoadTree, func(_ scan.Options, r io.Reader) (wire.None, error) {
		_, err := io.Copy(io.Discard, r)
		return wire.None{}, err
	})
	wire.ScanTree.Handle(&guest, func(context.Context, scan.Request) (wire.Changes, error) {
		return wire.Changes{Long: true}, nil
	})
	wire.ListChanges.HandleDownload(&guest, func(wire.None) (wire.None, wire.Content, error) {
		return wire.None{}, func(w io.Writer) error { return binary.Write(w, binary.BigEndian, int64(129<<20)) }, nil
	})
	ours, theirs := net.Pipe()
	go func() { _ = guest.Serve(t.Context(), theirs) }()
	var err error
	s.config.Guest, err = wire.NewClient(ours)
	s.must(err)
	defer s.config.Guest.Close()

	_, err = checkpoint.NewLog(s.config).Take(s.ctx, checkpoint.Options{})
	s.fails(err, fault.Limit)
}

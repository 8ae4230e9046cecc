package checkpoint_test

import (
	"context"
	"crypto/rand"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/guesttest"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/files"
	"github.com/berth/berth/store/sqlite"
)

const tenant = "tenant"

// world is a repository and a state directory.
type world struct {
	testing.TB
	ctx     context.Context
	repo    string
	blobDir string
	store   store.Store
	blobs   store.Blobs
}

func newWorld(tb testing.TB, tracked map[string]string) *world {
	tb.Helper()
	return worldOf(tb, gittest.New(tb, tracked), tb.TempDir())
}

func worldOf(tb testing.TB, repo, blobDir string) *world {
	tb.Helper()
	w := &world{
		TB: tb, ctx: caller.WithEnv(tb.Context(), gittest.Env()), repo: repo, blobDir: blobDir,
		blobs: files.Open(blobDir),
	}
	db, err := sqlite.Open(w.ctx, filepath.Join(tb.TempDir(), "state.db"))
	w.must(err)
	tb.Cleanup(func() { _ = db.Close() })
	w.store = db
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) fails(err error, code fault.Code) {
	w.Helper()
	if !fault.Is(err, code) {
		w.Fatalf("got %v, want an error with code %s", err, code)
	}
}

// space is a workspace with a real worktree, guest, store and blobs. Its git
// state changes only when a test says so; the command scripts cover syncing.
type space struct {
	*world
	*checkpoint.Log
	root     string
	worktree git.Worktree
	config   checkpoint.Config
	git      *heldGit
}

type heldGit struct {
	states []git.State
	fail   error
}

func (g *heldGit) Sync(context.Context) ([]git.State, error) { return g.states, nil }

func (g *heldGit) Restore(_ context.Context, states []git.State) error {
	if g.fail == nil {
		g.states = states
	}
	return g.fail
}

func (*heldGit) Prune(context.Context, []git.State) error { return nil }

func (w *world) space(adjust ...func(*checkpoint.Config)) *space {
	w.Helper()
	s := w.checkout(gittest.Dir(w.TB), true, adjust...)
	w.must(s.Baseline(w.ctx))
	return s
}

func (w *world) checkout(dir string, owned bool, adjust ...func(*checkpoint.Config)) *space {
	w.Helper()
	id := rand.Text()
	s := &space{world: w, root: filepath.Join(dir, "tree")}
	repo, err := git.Discover(w.ctx, w.repo)
	w.must(err)
	base := gittest.Git(w, w.repo, "rev-parse", "HEAD")
	worktrees, _, err := repo.AddWorktree(w.ctx, git.WorktreeSpec{
		Path: s.root, Rel: ".", Branch: id, Base: base, Reason: "test", PrivateRoot: dir,
		RefPrefix: "refs/berth/" + id + "/",
		Stores:    filepath.Join(gittest.Dir(w), "stores"),
	})
	w.must(err)
	s.worktree, s.git = worktrees[0], &heldGit{states: []git.State{{Worktree: ".", Commit: base}}}
	ws := record.Workspace{
		Record:  store.Record{Key: store.Key{Tenant: tenant, ID: id}, Name: id, State: api.Active, Owned: owned},
		Details: record.Details{Dir: record.Dir(w.TempDir()), Root: s.root, Worktrees: worktrees},
	}
	ws.Repos = []record.Repo{{Rel: worktrees[0].Rel}}
	stored, err := ws.Encode()
	w.must(err)
	ws.Record, err = w.store.Create(w.ctx, stored, store.Holder{ID: "test", TTL: time.Hour}, 0)
	w.must(err)
	held := lease.Hold(w.store, ws, time.Now(), 0)
	w.Cleanup(func() { _ = held.Release(w.ctx) })
	s.config = checkpoint.Config{Lease: held, Blobs: w.blobs, Git: s.git, Limits: config.Default().Checkpoints}
	for _, change := range adjust {
		change(&s.config)
	}
	s.restart()
	return s
}

// restart gives the workspace a new guest and a new log.
func (s *space) restart() {
	s.Helper()
	if s.config.Guest != nil {
		_ = s.config.Guest.Close()
	}
	s.config.Guest = guesttest.Start(s.TB, s.root)
	s.Log = checkpoint.NewLog(s.config)
}

func (s *space) path(name string) string { return filepath.Join(s.root, name) }

func (s *space) write(files map[string]string) { gittest.Write(s.TB, s.root, files) }

func (s *space) take(o checkpoint.Options) checkpoint.Checkpoint {
	s.Helper()
	c, err := s.Take(s.ctx, o)
	s.must(err)
	return c
}

// step writes files, and takes the checkpoint that follows a command.
func (s *space) step(files map[string]string) checkpoint.Checkpoint {
	s.Helper()
	s.write(files)
	return s.take(checkpoint.Options{Step: "edit"})
}

func (s *space) restore(id string) api.Restoration {
	s.Helper()
	done, err := s.Restore(s.ctx, id)
	s.must(err)
	return done
}

func (s *space) undo() api.Restoration {
	s.Helper()
	done, err := s.Undo(s.ctx)
	s.must(err)
	return done
}

func (s *space) timeline() []api.Checkpoint {
	s.Helper()
	list, err := s.Archive().List(s.ctx, 0)
	s.must(err)
	return list
}

// has checks files' contents, where "" stands for no file.
func (s *space) has(files map[string]string) {
	s.Helper()
	for name, want := range files {
		if got, _ := os.ReadFile(s.path(name)); string(got) != want {
			s.Fatalf("%s holds %.60q, want %.60q", name, got, want)
		}
	}
}

func (s *space) skips(want string) {
	s.Helper()
	var got []string
	for _, skipped := range s.Skipped() {
		got = append(got, skipped.Path+":"+skipped.Reason)
	}
	if strings.Join(got, " ") != want {
		s.Fatalf("skipped %q, want %q", got, want)
	}
}

func (w *world) stored() (size int64) {
	for info, err := range w.blobs.All(w.ctx, tenant) {
		w.must(err)
		size += info.Stored
	}
	return size
}

// file is what a path holds. Its data is a file's bytes or a link's target.
type file struct {
	mode fs.FileMode
	data string
}

type tree map[string]file

func (s *space) read() tree {
	s.Helper()
	found := tree{}
	s.must(filepath.Walk(s.root, func(path string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(path, s.root+"/")
		if err != nil || path == s.root || name == ".git" {
			return err
		}
		f := file{mode: info.Mode()}
		if f.mode.Type() == fs.ModeSymlink {
			f.mode = fs.ModeSymlink
			f.data, err = os.Readlink(path)
		} else if f.mode.IsRegular() {
			f.data = gittest.Read(s.TB, s.root, name)
		}
		found[name] = f
		return err
	}))
	return found
}

func (s *space) equals(want tree) {
	s.Helper()
	got := s.read()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
		if g, w := got[name], want[name]; g != w {
			s.Fatalf("%q is %v %.40q, want %v %.40q", name, g.mode, g.data, w.mode, w.data)
		}
	}
}

// noise returns bytes that do not compress.
func noise(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}

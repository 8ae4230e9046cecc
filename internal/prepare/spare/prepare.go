package spare

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/prepare/setupcache"
	"github.com/berth/berth/internal/process/occupant"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/tree/scan"
)

// maxRewritten is how many files a guest may have to read because the baseline
// has older stamps for them, before the baseline is surveyed again.
const maxRewritten = 200

// metaDir holds what lets a workspace's tree be used again.
func metaDir(dir record.Dir) string { return filepath.Join(dir.Host(), "stock") }

// GitMetaDir is the [git.WorktreeSpec.SpareDir] of a tree that may be a spare's, or
// become one.
func GitMetaDir(dir record.Dir) string { return filepath.Join(metaDir(dir), "git") }

// HasMeta reports whether a tree has been checked out with its [GitMetaDir].
func HasMeta(dir record.Dir) bool { return exists(metaDir(dir)) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// WriteManifest makes a tree that has just been checked out fit for [Pool.Recycle]. One
// that was a spare has its manifest already.
func WriteManifest(dir record.Dir) error {
	if exists(manifestFile(dir)) || !Recyclable(string(dir)) {
		return nil
	}
	return new(recorder).record(dir, &node{}, nil)
}

// A job brings one tree to what a recipe says.
type job struct {
	*Pool
	Recipe
	config config.Config
	dir    record.Dir
	root   *node
	held   contents
	// lost are the paths, relative to the tree, that a scrub has touched. One
	// stands for all that is beneath it.
	lost map[string]bool
	// dirsRemoved is true when whole directories were taken out. A watcher that had
	// them would hear of their deletion.
	dirsRemoved bool
	// gentle keeps the work on the calling thread.
	gentle bool
}

func (j *job) tree() string { return filepath.Join(j.dir.Work(), j.Name) }

// create begins a tree from nothing.
func (j *job) create() error {
	j.root = &node{}
	err := errors.Join(os.MkdirAll(j.dir.Work(), 0o700), os.MkdirAll(metaDir(j.dir), 0o700))
	return errors.Join(err, statedir.MarkCreated(j.dir))
}

// load reads what was recorded of the tree.
func (j *job) load() (err error) {
	j.root, err = readManifest(j.dir)
	if err == nil {
		j.held, err = readContents(j.dir)
	}
	return err
}

var errOccupied = errors.New("a process still has the tree")

// clean is the first half of recycling. The tree has just come from another
// directory.
func (j *job) clean() error {
	// Whatever stood in the tree has moved with it.
	if occupant.Any(j.dir.Work()) {
		return errOccupied
	}
	if err := j.load(); err != nil {
		return err
	}
	for i, o := range j.held.Outputs {
		for _, name := range o.Bound {
			j.root.invalidate(path.Join(j.Name, name))
		}
		j.held.Outputs[i].Bound = nil
	}
	discards := filepath.Join(j.dir.Host(), "litter")
	lost, err := scrub(j.dir, j.root, discards, j.gentle)
	j.lost, j.dirsRemoved = map[string]bool{}, os.Remove(discards) != nil
	for _, name := range lost {
		if name == j.Name {
			j.lost["."] = true
		} else if rel, ok := strings.CutPrefix(name, j.Name+"/"); ok && path.Base(rel) != ".git" {
			j.lost[rel] = true
		}
	}
	return errors.Join(err, j.Discard(discards), carry.Invalidate(j.dir.Carried()))
}

func (j *job) lacks(name string) bool {
	for end := len(name); end > 0; end = strings.LastIndexByte(name[:end], '/') {
		if j.lost[name[:end]] {
			return true
		}
	}
	return j.lost["."]
}

// missing reports whether a tracked file has to be written. One that the manifest
// lacks always has: a scrub leaves only what is recorded, and cannot report a file
// that a claim at another commit added and the task then deleted.
func (j *job) missing(name string) bool {
	if j.root.find(j.Name+"/"+name) == nil {
		j.held.Rewritten++
		return true
	}
	return j.lacks(name)
}

// fill writes all that the tree lacks, and writes its manifest.
func (j *job) fill(ctx context.Context) (done about, watcher *scan.Watcher, err error) {
	done.Base, err = j.Repo.Head(ctx)
	if err != nil {
		return done, nil, err
	}
	dropped, err := j.dropUnsuited(&j.held, j.tree(), j.Contract, j.SetUp)
	if err != nil {
		return done, nil, err
	}
	missing := func(name string) bool { return dropped || j.missing(name) }
	spec := git.WorktreeSpec{Path: j.tree(), Rel: ".", Base: done.Base, SpareDir: GitMetaDir(j.dir)}
	worktrees, err := j.Repo.CheckOutSpare(ctx, spec, missing)
	if err != nil {
		return done, nil, err
	}
	crashpoint.Reach("spare.checked-out")
	carried, err := carry.Run(ctx, carry.Job{
		Worktrees: worktrees, Patterns: j.Contract.Carry, Except: j.Contract.CachedOutputs("."),
		OnlyDependencies: true, Ahead: true, Manifest: j.dir.Carried(), Watcher: j.CheckoutWatcher, Gentle: j.gentle,
		Home: j.dir.Home(),
	})
	if err != nil {
		return done, nil, err
	}
	if err := j.addOutputs(ctx, worktrees[0]); err != nil {
		return done, nil, err
	}
	j.held.Rewritten += len(j.lost)
	if j.held.Rewritten > maxRewritten || j.wholeDirectoryLost() {
		j.held.Rewritten = 0
		if err := os.RemoveAll(checkpoint.BaselineFile(j.dir)); err != nil {
			return done, nil, err
		}
	}
	err = checkpoint.Prepare(ctx, j.Blobs, checkpoint.Tree{
		Tenant: j.Tenant, Dir: j.dir, Root: j.tree(), Worktrees: worktrees,
		MaxFileSize: int64(j.config.Checkpoints.MaxFileSize),
	})
	err = errors.Join(err, j.held.write(j.dir))
	if err != nil {
		return done, nil, err
	}
	// One from the tree's last use saves watching each directory again.
	watcher = j.TakeWatcher(j.dir)
	s := recorder{
		walker:  walker{gentle: j.gentle},
		watched: j.config.Checkpoints.Watch && !j.dirsRemoved && watcher.Follow(j.dir.Work()),
	}
	if !s.watched {
		watcher.Close()
		watcher = nil
		if j.config.Checkpoints.Watch {
			watcher = scan.NewWatcher(j.dir.Work())
		}
	}
	if err := s.record(j.dir, j.root, watcher); err != nil {
		watcher.Close()
		return done, nil, err
	}
	done.Size = j.root.size()
	isBound := func(o output) bool { return len(o.Bound) > 0 }
	done.Movable = !carried.Bound && !slices.ContainsFunc(j.held.Outputs, isBound)
	return done, watcher, nil
}

func (j *job) wholeDirectoryLost() bool {
	for name := range j.lost {
		if n := j.root.find(path.Join(j.Name, name)); n != nil && n.isDir() {
			return true
		}
	}
	return false
}

// addOutputs unpacks what the set-up cache has for the recipe's keys. It runs
// nothing, so a step that is not cached is left to the workspace.
func (j *job) addOutputs(ctx context.Context, worktree git.Worktree) error {
	cache := setupcache.Cache{Dir: j.State.Join("setup"), Budget: int64(j.config.Setup.CacheBudget)}
	var outputs []output
	for i, step := range j.Contract.Setup {
		at := slices.IndexFunc(j.held.Outputs, func(o output) bool { return o.Index == i })
		u := unpacker{dir: j.dir, globs: step.Outputs, dirs: map[string]bool{}, wanted: j.lacks}
		switch {
		case at >= 0:
			u.output = j.held.Outputs[at]
		case i < len(j.SetUp) && j.SetUp[i] != "" && step.Cacheable() && cache.Budget > 0:
			u.output = output{Index: i, Step: stepID(step), Key: j.SetUp[i]}
			u.wanted = func(string) bool { return true }
		default:
			continue
		}
		var failure error
		if at < 0 || j.damages(u.Tops) {
			failure = j.unpack(ctx, cache, &u)
		}
		if len(u.Tops) == 0 {
			continue
		}
		// Outputs among tracked files could not be taken out again.
		tracked, err := carry.Tracked(ctx, worktree, u.Tops)
		if err != nil || len(tracked) > 0 {
			return errors.Join(errUnsuitable, err)
		}
		if failure == nil {
			outputs = append(outputs, u.output)
		} else if err := j.dropOutput(j.tree(), u.output); err != nil {
			return err
		}
	}
	j.held.Outputs = outputs
	return ctx.Err()
}

// damages reports whether the manifest has a path at, above or beneath one of the
// tops that the tree lacks.
func (j *job) damages(tops []string) bool {
	for name := range j.lost {
		beneath := slices.ContainsFunc(tops, func(top string) bool { return strings.HasPrefix(name, top+"/") })
		if beneath && j.root.find(path.Join(j.Name, name)) != nil {
			return true
		}
	}
	return slices.ContainsFunc(tops, j.lacks)
}

func (j *job) unpack(ctx context.Context, cache setupcache.Cache, u *unpacker) (err error) {
	defer func() {
		if err != nil && !errors.Is(err, fs.ErrNotExist) && ctx.Err() == nil {
			j.Logger.Info("a spare goes without the outputs of a set-up step", "step", u.Index+1, "why", err)
		}
	}()
	entry, err := cache.Lock(ctx, u.Key, func() {})
	if err != nil {
		return err
	}
	archive, err := entry.Open(j.dir, false)
	entry.Unlock()
	if err != nil {
		return err
	}
	defer archive.Close()
	u.tree, err = os.OpenRoot(j.tree())
	if err != nil {
		return err
	}
	defer u.tree.Close()
	return u.unpack(ctx, archive)
}

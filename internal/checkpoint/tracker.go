package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
)

// tracker finds out how the tree and its git state differ from the latest
// checkpoint. It stores nothing but caches.
type tracker struct {
	deps
	history *history

	scanned
	// times are those that have changed since the latest checkpoint.
	times scan.Times
	// fresh is nil unless it narrows the scans: see [Log.Fresh].
	fresh *fresh
}

// scanned is what the guest's scanner takes the tree to be.
type scanned struct {
	// loaded is false when the guest has to be told afresh.
	loaded bool
	// pending is where the scanner differs from the latest checkpoint.
	pending map[string]scan.Entry
	// tracked lists the files that the indexes in states have and the bases
	// lack, as the scanner was last told.
	tracked []string
	states  []git.State
	// rebuildable is false until the tree has had a directory of that kind,
	// which is the only place where it matters what is tracked.
	rebuildable bool
}

// stampsFile keeps the stamps of files that were read, so that a new guest need
// not read them again. Each record stays true for ever, so losing or repeating
// some does no harm.
func (t *tracker) stampsFile() string {
	return filepath.Join(t.workspace().Dir.Host(), "stamps")
}

func (t *tracker) load(ctx context.Context) error {
	worktrees, err := t.scanWorktrees(ctx)
	if err != nil {
		return err
	}
	options := t.config.cacheOptions()
	options.Worktrees, options.Watches = worktrees, t.config.watches
	options.MaxFileSize = int64(t.config.Limits.MaxFileSize)
	since, rebuildable := map[string]scan.Record{}, false
	for path, v := range t.history.present.differs {
		rebuildable = rebuildable || v.Skip == scan.Rebuildable
		since[path] = scan.Record{Path: path, Entry: v.Entry}
		t.touch(path) // an attempt that was killed may have left checkpoints of another tree
	}
	stamps, _ := scan.Decode(strings.Join(readCache(t.stampsFile()), ""))
	for _, r := range stamps {
		if t.history.present.at(r.Path).Entry == r.Entry {
			since[r.Path] = r
		}
	}
	t.scanned = scanned{pending: map[string]scan.Entry{}, rebuildable: rebuildable}
	base, newer := t.history.present.base.records(), slices.Collect(maps.Values(since))
	if t.fresh != nil && t.fresh.watcher == nil {
		options.Root, options.Vacant = t.workspace().Root, true
		t.fresh.scanner = scan.New(options, base, newer)
		return nil
	}
	list := scan.Encode(newer)
	if len(stamps) > 2*len(since) {
		_ = writeCache(t.stampsFile(), list, os.O_TRUNC)
	}
	upload := io.MultiReader(scan.ListReader(scan.Encode(base)), scan.ListReader(list))
	_, err = wire.Upload[wire.None](ctx, t.config.Guest, wire.LoadTree, options, upload)
	return err
}

// scanWorktrees reads the worktrees' settings, once for as long as the tree is fresh.
func (t *tracker) scanWorktrees(ctx context.Context) (worktrees []scan.Worktree, _ error) {
	if t.fresh != nil && t.fresh.worktrees != nil {
		return t.fresh.worktrees, nil
	}
	for _, worktree := range t.config.Worktrees {
		rules, err := excludes(ctx, worktree)
		if err != nil {
			return nil, err
		}
		path := strings.TrimSuffix(inWorktree(worktree, ""), "/")
		worktrees = append(worktrees, scan.Worktree{Path: path, Format: worktree.Repo.Format, Excludes: rules})
	}
	if t.fresh != nil {
		t.fresh.worktrees = worktrees
	}
	return worktrees, nil
}

// excludes returns the ignore rules that lie outside a worktree's tree.
func excludes(ctx context.Context, worktree git.Worktree) ([]byte, error) {
	entries, err := worktree.Repo.ConfigAt(ctx, worktree.Repo.CommonDir)
	config := entries.Config()
	global := config.UserFile(ctx, "core.excludesfile", "ignore")
	if _, set := config["core.excludesfile"]; set { // git has more ways to expand a path
		global, err = worktree.Repo.Shared().Line(ctx, "config", "--type=path", "--get", "core.excludesFile")
	}
	if err != nil {
		return nil, err
	}
	var rules []byte
	for _, path := range []string{global, filepath.Join(worktree.Repo.CommonDir, "info", "exclude")} {
		text, _ := os.ReadFile(path) // git too goes on without it
		rules = append(append(rules, bytes.TrimPrefix(text, []byte("\ufeff"))...), '\n')
	}
	return rules, nil
}

// syncAndScan syncs git and scans the tree, side by side once the guest knows the tree.
// The scan depends on git only for what is tracked in a rebuildable directory.
func (t *tracker) syncAndScan(ctx context.Context, walk, live bool) (states []git.State, err error) {
	if f := t.fresh; f != nil && f.watcher == nil && !f.gitSet {
		return t.config.Opened, t.update(ctx, t.config.Opened, walk)
	}
	if !t.loaded {
		states, err = t.sync(ctx)
		if err != nil {
			return nil, err
		}
		maySkip := !walk && !live && !t.history.restoring && slices.Equal(states, t.history.latest().States)
		if maySkip && t.knownUnchanged() {
			return states, nil
		}
		return states, t.update(ctx, states, walk)
	}
	var syncing sync.WaitGroup
	syncing.Go(func() { states, err = t.sync(ctx) })
	scanErr := t.update(ctx, t.history.latest().States, walk)
	syncing.Wait()
	err = cmp.Or(err, scanErr)
	if err == nil && t.rebuildable && !slices.Equal(states, t.states) {
		err = t.update(ctx, states, false)
	}
	return states, err
}

// update scans the tree, and adds what it finds to the pending changes.
func (t *tracker) update(ctx context.Context, states []git.State, walk bool) (err error) {
	// An answer that was lost may have had changes that will not come again.
	defer func() { t.loaded = err == nil }()
	if !t.loaded {
		if err := t.load(ctx); err != nil {
			return err
		}
	}
	request := t.request()
	request.Walk = walk
	if err := t.retrack(ctx, states, &request); err != nil {
		return err
	}
	if err := t.scan(ctx, request); err != nil {
		return err
	}
	// The first rebuildable directory may have just turned up.
	var again scan.Request
	if err := t.retrack(ctx, states, &again); err != nil || !again.Retrack {
		return err
	}
	request = t.request()
	request.Tracked, request.Retrack = again.Tracked, true
	return t.scan(ctx, request)
}

// retrack adds to a request what git tracks, if that matters and has changed.
func (t *tracker) retrack(ctx context.Context, states []git.State, request *scan.Request) (err error) {
	if !t.rebuildable || slices.Equal(states, t.states) {
		return nil
	}
	request.Tracked, err = t.addedFiles(ctx, states)
	if err == nil {
		request.Tracked = append(request.Tracked, t.history.followed()...)
		request.Retrack = !slices.Equal(request.Tracked, t.tracked)
		t.tracked, t.states = request.Tracked, states
	}
	return err
}

func (t *tracker) scan(ctx context.Context, request scan.Request) (err error) {
	var records []scan.Record
	var times scan.Times
	defer func() { t.noteTimes(times) }() // which needs the records to have been noted
	if t.fresh != nil && t.fresh.scanner != nil {
		records, err = t.fresh.scanner.Scan(ctx, request)
		times = t.fresh.scanner.TakeTimes()
	} else {
		times, records, err = t.scanInside(ctx, request)
	}
	if err != nil || len(records) == 0 {
		return err
	}
	for _, r := range records {
		if r.Entry == t.history.present.at(r.Path).Entry || t.history.leftOut(r.Path) {
			delete(t.pending, r.Path)
		} else {
			t.pending[r.Path] = r.Entry
		}
		t.rebuildable = t.rebuildable || r.Skip == scan.Rebuildable
	}
	records = slices.DeleteFunc(records, func(r scan.Record) bool { return !r.HasBytes() })
	_ = writeCache(t.stampsFile(), scan.Encode(records), os.O_APPEND)
	return nil
}

func (t *tracker) scanInside(ctx context.Context, request scan.Request) (scan.Times, []scan.Record, error) {
	changes, err := wire.ScanTree.Call(ctx, t.config.Guest, request)
	if err == nil && changes.Long {
		changes.List, err = downloadList(ctx, t.config.Guest, wire.ListChanges, wire.None{})
	}
	if err != nil {
		return nil, nil, err
	}
	return scan.DecodeScan(changes.List)
}

func downloadList[R any](ctx context.Context, guest *wire.Client, m wire.Method[R, wire.None], arg R) (string, error) {
	_, list, err := m.Download(ctx, guest, arg)
	if err != nil {
		return "", err
	}
	defer list.Close()
	return scan.ReceiveReport(list)
}

// addedFiles lists what the indexes have and the baseline lacks.
func (t *tracker) addedFiles(ctx context.Context, states []git.State) (added []string, _ error) {
	for _, state := range states {
		worktree := t.worktreeOf(state.Worktree)
		if worktree.Rel != state.Worktree || state.Index == "" || state.Index == worktree.BaseTree {
			continue
		}
		args := []string{"diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", worktree.Base}
		if worktree.Base == "" {
			args = []string{"ls-tree", "-r", "-z", "--name-only", "--full-tree"}
		}
		names, err := worktree.Repo.Shared().Fields(ctx, append(args, state.Index)...)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			added = append(added, inWorktree(worktree, name))
		}
	}
	slices.Sort(added)
	return added, nil
}

// sync returns the state of every worktree, also of those that are left out.
func (t *tracker) sync(ctx context.Context) ([]git.State, error) {
	states, err := t.config.Git.Sync(ctx)
	states = slices.Clone(states)
	for i, state := range t.history.latest().States {
		if !t.config.hasWorktree(state.Worktree) {
			states = slices.Insert(states, min(i, len(states)), state)
		}
	}
	return states, err
}

// hold follows a scan, and adds to the pending changes the files that were
// passed over although they have to be held: those that the caller names, and
// those that the log has just written. It costs nothing unless there are some.
func (t *tracker) hold(ctx context.Context, states []git.State, how takeOptions) error {
	paths := slices.Clone(how.hold)
	for _, f := range how.known {
		paths = append(paths, f.path)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !forSize(t.seen(path).Skip) })
	if len(paths) == 0 {
		return nil
	}
	if !t.loaded {
		if err := t.update(ctx, states, false); err != nil {
			return err
		}
	}
	request := t.request()
	request.Hold = paths
	err := t.scan(ctx, request)
	t.loaded = err == nil
	return err
}

// seen returns what the last scan found at a path, saved or not.
func (t *tracker) seen(path string) version {
	if entry, ok := t.pending[path]; ok {
		return version{Entry: entry}
	}
	return t.history.present.at(path)
}

// changedPaths lists where the tree may differ from its baseline. A path may come twice.
func (t *tracker) changedPaths() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(t.history.present.differs)), maps.Keys(t.pending))
}

// unsaved returns those of some paths whose content the latest checkpoint lacks.
func (t *tracker) unsaved(paths []string) (lacking []string) {
	for _, path := range paths {
		_, changed := t.pending[path]
		if changed || irreplaceable(t.history.present.at(path).Skip) {
			lacking = append(lacking, path)
		}
	}
	return lacking
}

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

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
)

// view is what the guest's scanner takes the tree to be.
type view struct {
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
	// enclosed has the bytes of files that came with the last scan.
	enclosed [][]byte
}

// stampsFile keeps the stamps of files that were read, so that a new guest need
// not read them again. Each record stays true for ever, so losing or repeating
// some does no harm.
func (l *Log) stampsFile() string { return filepath.Join(l.config.Lease.Record().Dir.Host(), "stamps") }

func (l *Log) load(ctx context.Context) error {
	worktrees, err := l.scanWorktrees(ctx)
	if err != nil {
		return err
	}
	options := l.cacheOptions()
	options.Worktrees, options.MaxFileSize, options.Watches = worktrees, int64(l.config.Limits.MaxFileSize), l.config.watches
	since, rebuildable := map[string]scan.Record{}, false
	for path, v := range l.present.differs {
		rebuildable = rebuildable || v.Skip == scan.Rebuildable
		since[path] = scan.Record{Path: path, Entry: v.Entry}
	}
	l.touch(maps.Keys(since)) // an attempt that was killed may have left checkpoints of another tree
	stamps, _ := scan.Decode(strings.Join(readCache(l.stampsFile()), ""))
	for _, r := range stamps {
		if l.present.at(r.Path).Entry == r.Entry {
			since[r.Path] = r
		}
	}
	l.tree = view{pending: map[string]scan.Entry{}, rebuildable: rebuildable}
	if l.fresh != nil && l.fresh.watcher == nil {
		options.Root, options.Vacant = l.config.Lease.Record().Root, true
		l.fresh.scanner = scan.New(options, l.present.base.records(), slices.Collect(maps.Values(since)))
		return nil
	}
	list := scan.Encode(slices.Collect(maps.Values(since)))
	if len(stamps) > 2*len(since) {
		_ = writeCache(l.stampsFile(), list, os.O_TRUNC)
	}
	upload := io.MultiReader(scan.ListReader(l.present.base.encodedRecords()), scan.ListReader(string(list)))
	_, err = wire.Upload[wire.None](ctx, l.config.Guest, wire.LoadTree, options, upload)
	return err
}

// scanWorktrees reads the worktrees' settings, once for as long as the tree is fresh.
func (l *Log) scanWorktrees(ctx context.Context) (worktrees []scan.Worktree, _ error) {
	if l.fresh != nil && l.fresh.worktrees != nil {
		return l.fresh.worktrees, nil
	}
	for _, worktree := range l.config.Worktrees {
		rules, err := excludes(ctx, worktree)
		if err != nil {
			return nil, err
		}
		worktrees = append(worktrees, scan.Worktree{Path: strings.TrimSuffix(inWorktree(worktree, ""), "/"), Format: worktree.Repo.Format, Excludes: rules})
	}
	if l.fresh != nil {
		l.fresh.worktrees = worktrees
	}
	return worktrees, nil
}

// excludes returns the ignore rules that lie outside a worktree's tree.
func excludes(ctx context.Context, worktree git.Worktree) ([]byte, error) {
	env := caller.Env(ctx)
	global := filepath.Join(cmp.Or(env.Get("XDG_CONFIG_HOME"), env.Get("HOME")+"/.config"), "git", "ignore")
	entries, err := worktree.Repo.ConfigAt(ctx, worktree.Repo.CommonDir)
	if _, set := entries.Config()["core.excludesfile"]; set {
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

// look syncs git and scans the tree, side by side once the guest knows the tree.
// The scan depends on git only for what is tracked in a rebuildable directory.
func (l *Log) look(ctx context.Context, walk, live bool) (states []git.State, err error) {
	if f := l.fresh; f != nil && f.watcher == nil && !f.gitSet {
		return l.config.Opened, l.observe(ctx, l.config.Opened, walk)
	}
	if !l.tree.loaded {
		if states, err = l.sync(ctx); err != nil {
			return nil, err
		}
		if !walk && !live && !l.restoring && slices.Equal(states, l.latest().States) && l.asHandedOut() {
			return states, nil
		}
		return states, l.observe(ctx, states, walk)
	}
	var syncing sync.WaitGroup
	syncing.Go(func() { states, err = l.sync(ctx) })
	scanned := l.observe(ctx, l.latest().States, walk)
	syncing.Wait()
	if err = cmp.Or(err, scanned); err == nil && l.tree.rebuildable && !slices.Equal(states, l.tree.states) {
		err = l.observe(ctx, states, false)
	}
	return states, err
}

// observe scans the tree, and adds what it finds to the pending changes.
func (l *Log) observe(ctx context.Context, states []git.State, walk bool) (err error) {
	// An answer that was lost may have had changes that will not come again.
	defer func() { l.tree.loaded = err == nil }()
	if !l.tree.loaded {
		if err := l.load(ctx); err != nil {
			return err
		}
	}
	request := l.request()
	request.Walk = walk
	if err := l.retrack(ctx, states, &request); err != nil {
		return err
	}
	if err := l.scan(ctx, request); err != nil {
		return err
	}
	// The first rebuildable directory may have just turned up.
	var again scan.Request
	if err := l.retrack(ctx, states, &again); err != nil || !again.Retrack {
		return err
	}
	request = l.request()
	request.Tracked, request.Retrack = again.Tracked, true
	return l.scan(ctx, request)
}

// retrack adds to a request what git tracks, if that matters and has changed.
func (l *Log) retrack(ctx context.Context, states []git.State, request *scan.Request) (err error) {
	if !l.tree.rebuildable || slices.Equal(states, l.tree.states) {
		return nil
	}
	if request.Tracked, err = l.addedFiles(ctx, states); err == nil {
		request.Tracked = append(request.Tracked, l.followed()...)
		request.Retrack = !slices.Equal(request.Tracked, l.tree.tracked)
		l.tree.tracked, l.tree.states = request.Tracked, states
	}
	return err
}

func (l *Log) scan(ctx context.Context, request scan.Request) (err error) {
	var records []scan.Record
	times := scan.Times{}
	defer func() { l.noteTimes(times) }() // which needs the records to have been noted
	if l.fresh != nil && l.fresh.scanner != nil {
		records, err = l.fresh.scanner.Scan(ctx, request)
		times = l.fresh.scanner.TakeTimes()
	} else {
		records, err = l.scanInside(ctx, request, times)
	}
	if err != nil || len(records) == 0 {
		return err
	}
	for _, r := range records {
		if r.Entry == l.present.at(r.Path).Entry || l.leftOut(r.Path) {
			delete(l.tree.pending, r.Path)
		} else {
			l.tree.pending[r.Path] = r.Entry
		}
		l.tree.rebuildable = l.tree.rebuildable || r.Skip == scan.Rebuildable
	}
	records = slices.DeleteFunc(records, func(r scan.Record) bool { return !r.HasBytes() })
	_ = writeCache(l.stampsFile(), scan.Encode(records), os.O_APPEND)
	return nil
}

// scanInside also adds to times.
func (l *Log) scanInside(ctx context.Context, request scan.Request, times scan.Times) ([]scan.Record, error) {
	changes, err := wire.ScanTree.Call(ctx, l.config.Guest, request)
	if err != nil {
		return nil, err
	}
	if l.tree.enclosed = changes.Files; !changes.Long {
		return decodeScan(changes.List, times)
	}
	_, list, err := wire.ListChanges.Download(ctx, l.config.Guest, wire.None{})
	if err != nil {
		return nil, err
	}
	defer list.Close()
	long, err := scan.ReceiveList(list)
	if err != nil {
		return nil, err
	}
	return decodeScan(long, times)
}

func decodeScan(list string, times scan.Times) ([]scan.Record, error) {
	d := scan.NewDecoder(list)
	if err := times.Decode(d.Text()); err != nil {
		return nil, err
	}
	return d.Records()
}

func (l *Log) hasWorktree(rel string) bool {
	return slices.ContainsFunc(l.config.Worktrees, func(u git.Worktree) bool { return u.Rel == rel })
}

// leftOut reports whether a path is in a worktree that the log was opened without.
func (l *Log) leftOut(path string) bool {
	states := l.latest().States
	return len(states) > len(l.config.Worktrees) &&
		slices.ContainsFunc(states, func(s git.State) bool { return within(path, s.Worktree) && !l.hasWorktree(s.Worktree) })
}

// addedFiles lists what the indexes have and the baseline lacks.
func (l *Log) addedFiles(ctx context.Context, states []git.State) (added []string, _ error) {
	for _, state := range states {
		worktree := worktreeOf(l.config.Worktrees, state.Worktree)
		if worktree.Rel != state.Worktree || state.Index == "" || state.Index == worktree.BaseTree {
			continue
		}
		args := []string{"diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", worktree.Base, state.Index}
		if worktree.Base == "" {
			args = []string{"ls-tree", "-r", "-z", "--name-only", "--full-tree", state.Index}
		}
		names, err := worktree.Repo.Shared().Fields(ctx, args...)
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
func (l *Log) sync(ctx context.Context) ([]git.State, error) {
	states, err := l.config.Git.Sync(ctx)
	states = slices.Clone(states)
	for i, state := range l.latest().States {
		if !l.hasWorktree(state.Worktree) {
			states = slices.Insert(states, min(i, len(states)), state)
		}
	}
	return states, err
}

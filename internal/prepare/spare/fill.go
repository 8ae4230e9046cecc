package spare

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/tomlfile"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
)

const (
	// refillDelay leaves the machine to a new workspace's first commands. If that
	// workspace is soon removed, its tree makes the refill needless.
	refillDelay = 5 * time.Second
	// reserve is the free space that is left to real work.
	reserve = 1 << 30
)

// task is work that runs in the background.
type task struct {
	pool     string
	recycles bool
	done     chan struct{}
}

// start reports false, and runs nothing, once the pool is closed.
func (p *Pool) start(t *task, work func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return false
	}
	t.done, p.tasks[t] = make(chan struct{}), true
	go func() {
		work()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.tasks, t)
		close(t.done)
	}()
	return true
}

func (p *Pool) underway(match func(*task) bool) (found []*task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t := range p.tasks {
		if match(t) {
			found = append(found, t)
		}
	}
	return found
}

func await(ctx context.Context, tasks []*task) error {
	for _, t := range tasks {
		select {
		case <-t.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Wait returns when the background work that has begun is over.
func (p *Pool) Wait(ctx context.Context) error {
	return await(ctx, p.underway(func(*task) bool { return true }))
}

// Refill brings a repository's spares up to the operator's number, a little
// later and at low priority. Only the context's environment is used.
func (p *Pool) Refill(ctx context.Context, r Recipe) {
	ctx = caller.With(p.life, caller.Caller{Env: caller.Env(ctx)})
	p.postpone(r.pool(), func() {
		p.start(&task{pool: r.pool()}, func() {
			runtime.LockOSThread() // the thread ends with the goroutine, and its priority too
			yield()
			cfg, err := p.Settings.Current()
			if err == nil && cfg.Spares.Count > 0 {
				p.Sweep(ctx)
				p.follow(ctx, cfg, r)
				err = p.grow(ctx, cfg, r, cfg.Spares.Count, true)
			}
			if !fault.Is(err, fault.Limit) {
				p.warn("prepare a spare", err)
			}
		})
	})
}

// postpone replaces a pool's pending refill; nil cancels it.
func (p *Pool) postpone(pool string, refill func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if timer := p.refills[pool]; timer != nil {
		timer.Stop()
		delete(p.refills, pool)
	}
	delay := refillDelay
	// With a second tree, one is recycled while the other is in use.
	if p.hurried[pool] {
		delay = 0
		delete(p.hurried, pool)
	}
	if refill != nil && p.life.Err() == nil {
		p.refills[pool] = time.AfterFunc(delay, refill)
	}
}

func (p *Pool) follow(ctx context.Context, cfg config.Config, r Recipe) {
	if cfg.Checkpoints.Watch {
		p.CheckoutWatcher.Follow(ctx, r.Repo, r.Contract.Carry)
	}
}

// Fill returns when a repository has at least count spares, all up to date; or
// none, for a count of zero. It fails with limit when they do not fit.
func (p *Pool) Fill(ctx context.Context, r Recipe, count int) (spares []api.Spare, err error) {
	cfg, err := p.Settings.Current()
	if err != nil {
		return nil, err
	}
	p.postpone(r.pool(), nil)
	if err := p.Wait(ctx); err != nil {
		return nil, err
	}
	p.Sweep(ctx)
	if count > 0 {
		p.follow(ctx, cfg, r)
	}
	for _, e := range p.entries(r.pool()) {
		switch {
		case !p.take(e):
		case count == 0:
			p.drop(e)
		default:
			caller.Status(ctx, "bringing a spare up to date")
			p.warn("update a spare", p.prepare(ctx, e, &job{Recipe: r, config: cfg}, (*job).load))
		}
	}
	err = p.grow(ctx, cfg, r, count, false)
	spares = []api.Spare{}
	for _, e := range p.entries(r.pool()) {
		if e.Ready {
			spares = append(spares, api.Spare{Commit: e.Base, Bytes: e.Size})
		}
	}
	return spares, err
}

// grow makes trees from nothing until the pool has count, finished or not.
func (p *Pool) grow(ctx context.Context, cfg config.Config, r Recipe, count int, gentle bool) error {
	select {
	case p.building <- struct{}{}:
		defer func() { <-p.building }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for range count {
		have := slices.DeleteFunc(p.entries(r.pool()), func(e *entry) bool { return e.Claimant.ID != "" })
		if len(have) >= count {
			break
		}
		if err := p.checkRoom(cfg, r.pool(), have); err != nil {
			return err
		}
		caller.Status(ctx, "preparing spare %d of %d", len(have)+1, count)
		e, err := p.newEntry(r.pool())
		if err != nil {
			return err
		}
		err = p.prepare(ctx, e, &job{Recipe: r, config: cfg, gentle: gentle}, (*job).create)
		if err != nil {
			return err
		}
	}
	return nil
}

// checkRoom judges the next spare by the size of the last.
func (p *Pool) checkRoom(cfg config.Config, pool string, have []*entry) error {
	p.mu.Lock()
	next, total := p.tooLarge[pool], int64(0)
	p.mu.Unlock()
	for _, e := range have {
		next, total = max(next, e.Size), total+e.Size
	}
	if total+next > int64(cfg.Spares.Budget) {
		return overBudget(cfg, next)
	}
	var disk unix.Statfs_t
	site := string(p.Site())
	err := unix.Statfs(site, &disk)
	free, size := disk.Bavail*uint64(disk.Bsize), disk.Blocks*uint64(disk.Bsize)
	if err == nil && free < uint64(next)+min(reserve, size/10) {
		return fault.New(fault.Limit, "the disk that holds %s is too full for another spare", site).
			WithHint("free some disk space")
	}
	return nil
}

func overBudget(cfg config.Config, size int64) error {
	return fault.New(fault.Limit, "another spare, of %v, does not fit in the budget of %v",
		tomlfile.Size(size), cfg.Spares.Budget).WithHint("ask for fewer, or raise spares.budget in config.toml")
}

// prepare makes a locked entry ready, or drops it. Begin is the job's first step: create, load or clean.
func (p *Pool) prepare(ctx context.Context, e *entry, j *job, begin func(*job) error) (err error) {
	defer func() {
		if err != nil {
			p.drop(e)
			return
		}
		e.unlock()
		p.Sweep(ctx)
	}()
	j.Pool, j.dir = p, e.dir
	if err := e.write(about{}); err != nil {
		return err
	}
	if err := begin(j); err != nil {
		return err
	}
	crashpoint.Reach("spare.begun")
	done, watcher, err := j.fill(ctx)
	if err != nil {
		return err
	}
	p.KeepWatcher(e.dir, watcher)
	if done.Size > int64(j.config.Spares.Budget) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.tooLarge[j.pool()] = done.Size
		return overBudget(j.config, done.Size)
	}
	crashpoint.Reach("spare.recorded")
	done.Ready, done.Repo, done.Mode = true, j.Repo.CommonDir, creationMode(e.dir)
	return e.write(done)
}

// Recycle takes the tree out of a workspace's directory in one rename, if the
// pool has a use for it, and makes a spare of it in the background. The
// workspace's work is saved and its sandbox is gone. Only the context's
// environment is used.
//
// It keeps one more than the operator's number, so that a refill that came
// before the removal does not make every later removal a waste.
func (p *Pool) Recycle(ctx context.Context, r Recipe, old record.Dir) {
	cfg, err := p.Settings.Current()
	if err != nil || cfg.Spares.Count == 0 || !exists(manifestFile(old)) || !Recyclable(string(old)) {
		return
	}
	have := p.entries(r.pool())
	if len(have) > cfg.Spares.Count || p.checkRoom(cfg, r.pool(), have) != nil {
		return
	}
	e, err := p.newEntry(r.pool())
	if err != nil {
		p.warn("recycle a tree", err)
		return
	}
	// It outlives Close, since giving up would mean deleting the whole tree.
	ctx = caller.With(context.Background(), caller.Caller{Env: caller.Env(ctx)})
	p.KeepWatcher(e.dir, p.TakeWatcher(old))
	started := move(old, e.dir) == nil && p.start(&task{pool: r.pool(), recycles: true}, func() {
		p.follow(ctx, cfg, r)
		// The next claim has no need to wait for this while another is ready.
		gentle := slices.ContainsFunc(have, func(e *entry) bool { return e.Ready })
		err := p.prepare(ctx, e, &job{Recipe: r, config: cfg, gentle: gentle}, (*job).clean)
		if errors.Is(err, git.ErrUnfit) || errors.Is(err, errOccupied) || errors.Is(err, errNoManifest) ||
			fault.Is(err, fault.Limit) {
			return
		}
		p.warn("recycle a tree", err)
	})
	if !started {
		p.drop(e)
	}
}

// move takes the tree and what describes it. The home, the temporary files and
// the private git directories stay behind.
func move(from, to record.Dir) error {
	if err := os.MkdirAll(to.Host(), 0o700); err != nil {
		return err
	}
	if err := os.Rename(from.Work(), to.Work()); err != nil {
		return err
	}
	crashpoint.Reach("rm.recycled")
	for _, file := range []func(record.Dir) string{
		metaDir, checkpoint.BaselineFile, record.Dir.Carried, statedir.CreatedFile,
	} {
		if err := os.Rename(file(from), file(to)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

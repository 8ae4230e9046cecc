package guest

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/protocol/wire"
)

// A job is a command with all that it starts.
type job struct {
	id uint64
	// leader is the first process, and so the id of its session and group.
	leader int
	helper bool
	// exited delivers the leader's end, and gone is closed after the last
	// member's.
	exited chan wire.Exit
	gone   chan struct{}

	// The reaper's lock guards the rest.
	reaped   *wire.Exit
	reported bool
	killed   bool
}

// The reaper collects every child of the guest, orphans included, and knows
// which job each process belongs to.
//
// Its lock is held while a command starts and while the process table is read.
// So a command cannot be collected before it is known, and however fast a job
// forks and exits, the reading shows at least one member, if only as a zombie.
type reaper struct {
	mu     sync.Mutex
	jobs   map[uint64]*job
	last   uint64
	marks  marks
	closed bool
	wake   chan os.Signal
}

func newReaper() (*reaper, error) {
	marks, err := adoptOrphans()
	if err != nil {
		return nil, fault.New(fault.SandboxUnavailable, "the guest cannot supervise processes: %w", err)
	}
	r := &reaper{jobs: map[uint64]*job{}, marks: marks, wake: make(chan os.Signal, 1)}
	signal.Notify(r.wake, syscall.SIGCHLD)
	go func() {
		for range r.wake {
			r.mu.Lock()
			r.settle()
			r.mu.Unlock()
		}
	}()
	return r, nil
}

// start makes a job of the session leader that fork creates.
func (r *reaper) start(helper bool, fork func() (pid int, err error)) (*job, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, fault.New(fault.Canceled, "the workspace is stopping")
	}
	r.last++
	r.marks.set(r.last)
	pid, err := fork()
	if err != nil {
		return nil, err
	}
	j := &job{id: r.last, leader: pid, helper: helper, exited: make(chan wire.Exit, 1), gone: make(chan struct{})}
	r.jobs[j.id] = j
	return j, nil
}

// collect reaps what has ended, and reports whether the guest has children left.
func (r *reaper) collect() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		} else if pid <= 0 {
			return err == nil
		}
		for _, j := range r.jobs {
			if j.leader != pid || j.reaped != nil {
				continue
			}
			j.reaped = &wire.Exit{Code: status.ExitStatus()}
			if status.Signaled() {
				j.reaped = &wire.Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal())}
			}
			j.killed = j.killed || j.helper
		}
	}
}

// settle reaps, and tells the jobs whose leader or last member has ended.
func (r *reaper) settle() {
	populated := r.collect() || !adoptsOrphans
	var members map[*job][]proc.Entry
	for _, j := range r.jobs {
		if j.reaped == nil {
			continue
		}
		if members == nil && populated {
			members = r.byJob()
		}
		if j.killed {
			j.signal(members[j], syscall.SIGKILL)
		}
		if !j.reported {
			j.reported, j.reaped.Survivors = true, living(members[j])
			j.exited <- *j.reaped
		}
		if len(members[j]) == 0 {
			delete(r.jobs, j.id)
			close(j.gone)
		} else if !adoptsOrphans {
			r.pollSoon()
		}
	}
}

func (r *reaper) pollSoon() {
	time.AfterFunc(250*time.Millisecond, func() {
		select {
		case r.wake <- syscall.SIGCHLD:
		default:
		}
	})
}

// byJob sorts the guest's descendants by job. Those of no job come under nil.
func (r *reaper) byJob() map[*job][]proc.Entry {
	bySession := map[int]*job{}
	for _, j := range r.jobs {
		// Of two jobs with one leader's pid, the older has long lost it.
		if other := bySession[j.leader]; other == nil || other.id < j.id {
			bySession[j.leader] = j
		}
	}
	table, children := proc.Table(), map[int][]proc.Entry{}
	for _, p := range table {
		children[p.Parent] = append(children[p.Parent], p)
	}
	self, members, seen := os.Getpid(), map[*job][]proc.Entry{}, map[int]bool{}
	var claim func(*job, proc.Entry)
	claim = func(j *job, p proc.Entry) {
		if !seen[p.PID] {
			seen[p.PID], members[j] = true, append(members[j], p)
			for _, child := range children[p.PID] {
				claim(j, child)
			}
		}
	}
	for _, p := range table {
		j := bySession[p.Session]
		switch {
		case p.Parent == self && j == nil:
			claim(r.jobs[r.marks.of(p.PID)], p)
		case p.Parent == self, j != nil && !adoptsOrphans:
			claim(j, p)
		}
	}
	return members
}

// living names the first few processes that have not ended.
func living(processes []proc.Entry) (names []string) {
	const most = 100
	for _, p := range processes {
		if !p.Zombie && len(names) < most {
			names = append(names, p.Name)
		}
	}
	return names
}

// signal reaches each member once. The job's own process group gets it as a
// whole, which also covers a member that is forked meanwhile.
func (j *job) signal(members []proc.Entry, s syscall.Signal) {
	grouped := false
	for _, p := range members {
		switch {
		case p.Group != j.leader:
			p.Signal(s)
		case !grouped:
			grouped = true
			_ = syscall.Kill(-j.leader, s)
		}
	}
}

// signal sends signals to a job. A kill is repeated until nothing is left.
func (r *reaper) signal(id uint64, signals ...syscall.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.jobs[id]
	if j == nil {
		return
	}
	members := r.byJob()[j]
	for _, s := range signals {
		j.killed = j.killed || s == syscall.SIGKILL
		j.signal(members, s)
	}
}

func (r *reaper) members(id uint64) []string { return living(r.entries(id)) }

func (r *reaper) entries(id uint64) []proc.Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	if j := r.jobs[id]; j != nil {
		return r.byJob()[j]
	}
	return nil
}

// shutDown kills every descendant, and waits a while for them to go: one that
// is stuck in the kernel must not keep the guest.
func (r *reaper) shutDown() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if !r.collect() && adoptsOrphans {
			return
		}
		members := r.byJob()
		if len(members) == 0 {
			return
		}
		for _, processes := range members {
			for _, p := range processes {
				p.Signal(syscall.SIGKILL)
			}
		}
	}
}

package guest

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	// gitTime is how long a git may take to finish. Paused, it would keep its locks.
	gitTime = time.Second
	// stopTime bounds the wait for processes to stop. One that is held up in the
	// kernel stops before it runs any more code of its own.
	stopTime = 250 * time.Millisecond
	// pauseTime ends the chase after processes that keep continuing one another.
	pauseTime = 10 * time.Second
)

// A pause holds jobs still while their files are replaced. It lasts as long as its
// call's stream, so no process stays stopped because the host has gone.
//
// A shell that sees its child stop takes the terminal from it. So a parent stops
// before its children and goes on after them, and never gets to see one stopped.
type pause struct {
	root string
	// stopped are in the order in which they were.
	stopped []member
	open    []openFile
}

// member is one of a job's processes.
type member struct {
	proc.Entry
	job *job
}

// openFile is a file of the workspace that a process could write to as the pause began.
type openFile struct {
	by   member
	path string
	was  os.FileInfo
}

func registerPause(s *wire.Server, root string, jobs *reaper) {
	var turn sync.Mutex
	wire.ProcessPause.HandleStream(s, func(_ context.Context, ids []uint64) (wire.None, func(net.Conn), error) {
		turn.Lock()
		p := &pause{root: root + "/"}
		p.stop(func() []member { return jobs.membersOf(ids) })
		p.noteOpenFiles(jobs.membersOf(ids))
		return wire.None{}, func(stream net.Conn) {
			defer turn.Unlock()
			wire.ServePause(stream, p.holders)
			p.resume()
		}, nil
	})
}

// membersOf lists the processes of some jobs, each after its parent.
func (r *reaper) membersOf(ids []uint64) (members []member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	byJob := r.byJob()
	for _, id := range ids {
		j := r.jobs[id]
		if j == nil {
			continue
		}
		for _, p := range byJob[j] {
			if !p.Ended {
				members = append(members, member{p, j})
			}
		}
	}
	return members
}

// stop takes a generation at a time, until a look finds nothing that runs. A process
// that was stopped already, as by Ctrl-Z, is left as it is.
func (p *pause) stop(list func() []member) {
	signalled := map[int]uint64{}
	for began := time.Now(); time.Since(began) < pauseTime; {
		var next []member
		running := map[int]bool{}
		for _, m := range list() {
			if m.Stopped || signalled[m.PID] == m.Start {
				continue
			}
			running[m.PID] = true
			if finishing := isGit(m.Entry) && time.Since(began) < gitTime; !finishing && !running[m.Parent] {
				next = append(next, m)
			}
		}
		if len(running) == 0 {
			return
		}
		for _, m := range next {
			m.Signal(syscall.SIGSTOP)
			signalled[m.PID] = m.Start
		}
		p.stopped = append(p.stopped, next...)
		if len(next) == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		for since := time.Now(); len(next) > 0 && time.Since(since) < stopTime; {
			time.Sleep(200 * time.Microsecond)
			next = slices.DeleteFunc(next, member.AllStopped)
		}
	}
}

func (p *pause) noteOpenFiles(members []member) {
	for _, m := range members {
		for _, path := range m.Writing() {
			if !strings.HasPrefix(path, p.root) {
				continue
			}
			if was, err := os.Lstat(path); err == nil && was.Mode().IsRegular() {
				p.open = append(p.open, openFile{m, path, was})
			}
		}
	}
}

// replaced returns, for each process, one of its files whose name now means another or none.
func (p *pause) replaced() []openFile {
	files := slices.DeleteFunc(slices.Clone(p.open), func(f openFile) bool {
		now, err := os.Lstat(f.path)
		return err == nil && os.SameFile(now, f.was) || os.IsPermission(err)
	})
	return slices.CompactFunc(files, func(a, b openFile) bool { return a.by.PID == b.by.PID })
}

func (p *pause) holders() (holders []wire.Holder) {
	for _, f := range p.replaced() {
		holders = append(holders, wire.Holder{
			Command: f.by.job.id, First: f.by.PID == f.by.job.leader,
			Program: f.by.Name, File: strings.TrimPrefix(f.path, p.root),
		})
	}
	return holders
}

// resume gives a holder no chance to clean up, which would write its old state over the new.
func (p *pause) resume() {
	for _, f := range p.replaced() {
		f.by.Signal(syscall.SIGKILL)
	}
	for _, m := range slices.Backward(p.stopped) {
		m.Signal(syscall.SIGCONT)
	}
}

package guest

import (
	"context"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/protocol/wire"
)

func (c *commands) reading(_ context.Context, id uint64) (r wire.Reading, _ error) {
	c.mu.Lock()
	streams := c.streams[id]
	c.mu.Unlock()
	if streams == nil || !streams.terminal {
		return r, nil
	}
	raw, err := streams.out.SyscallConn()
	if err != nil {
		return r, err
	}
	// It fails only if the command has ended, and so reads nothing.
	_ = raw.Control(func(fd uintptr) {
		// A program that takes single keys usually polls for them, which cannot be seen.
		modes, err := unix.IoctlGetTermios(int(fd), getTermios)
		r.Reads = err == nil && modes.Lflag&unix.ICANON == 0 || awaitsLine(streams.terminalName)
	})
	r.Busy = r.Reads && c.jobs.busy(id)
	return r, nil
}

// busy reports whether a member of a job wants the processor or the disk, or is paused.
func (r *reaper) busy(id uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.jobs[id]
	return j != nil && slices.ContainsFunc(r.byJob()[j], func(p proc.Entry) bool { return p.Running || p.Stopped })
}

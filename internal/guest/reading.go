package guest

import (
	"context"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/protocol/wire"
)

func (c *commands) reading(_ context.Context, id uint64) (r wire.Reading, _ error) {
	cmd := c.find(id)
	if cmd == nil || !cmd.streams.terminal {
		return r, nil
	}
	streams := cmd.streams
	raw, err := streams.out.SyscallConn()
	if err != nil {
		return r, err
	}
	members := c.jobs.entries(id)
	// It fails only if the command has ended, and so reads nothing.
	_ = raw.Control(func(fd uintptr) {
		modes, err := unix.IoctlGetTermios(int(fd), getTermios)
		r.Reads = err == nil && modes.Lflag&unix.ICANON == 0
	})
	r.Reads = r.Reads || awaitsLine(streams.terminalName, members)
	r.Busy = r.Reads && slices.ContainsFunc(members, func(p proc.Entry) bool { return p.Running || p.Stopped })
	return r, nil
}

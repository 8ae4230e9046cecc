package guest

import (
	"context"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/wire"
)

const loadWindow = 250 * time.Millisecond

func registerLoad(s *wire.Server, root string, jobs *reaper) {
	wire.ProcessLoad.Handle(s, func(context.Context, wire.None) (api.Load, error) {
		var (
			machine unix.Sysinfo_t
			disk    unix.Statfs_t
		)
		if err := unix.Sysinfo(&machine); err != nil {
			return api.Load{}, err
		}
		if err := unix.Statfs(root, &disk); err != nil {
			return api.Load{}, err
		}
		began := time.Now()
		before, _ := jobs.used()
		time.Sleep(loadWindow)
		after, pages := jobs.used()
		return api.Load{
			CPUs:        max(after-before, 0).Seconds() / time.Since(began).Seconds(),
			MemoryBytes: pages * int64(os.Getpagesize()),
			MachineCPUs: runtime.NumCPU(), MachineMemoryBytes: int64(machine.Totalram) * int64(machine.Unit),
			DiskUsedBytes: int64(disk.Blocks-disk.Bfree) * disk.Frsize, DiskBytes: int64(disk.Blocks) * disk.Frsize,
		}, nil
	})
}

// used adds up the processor time of all commands, also those that have ended, and the
// resident pages of those that run.
func (r *reaper) used() (cpu time.Duration, pages int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped) // it fails only for bad arguments
	cpu = time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano())
	for _, members := range r.byJob() {
		for _, p := range members {
			cpu, pages = cpu+p.CPU, pages+p.Pages
		}
	}
	return cpu, pages
}

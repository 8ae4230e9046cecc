package git

import (
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/dev/need"
)

// After "sudo git status" the index is root's, and Linux lets nobody else link to it.
func TestMergeReplacesAnIndexThatIsAnotherUsers(t *testing.T) {
	t.Parallel()
	need.Root(t)
	dir, s := pendingMerge(t)
	m := must(prepare(t, s, MergeRequest{Into: "main"}))
	check(t, os.Chown(dir+"/.git/index", 1234, 1234))

	runtime.LockOSThread() // capabilities belong to a thread
	defer runtime.UnlockOSThread()
	header, caps := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	check(t, unix.Capget(&header, &caps[0]))
	full := caps
	defer func() { check(t, unix.Capset(&header, &full[0])) }()
	caps[0].Effective &^= 1<<unix.CAP_FOWNER | 1<<unix.CAP_DAC_OVERRIDE
	check(t, unix.Capset(&header, &caps[0]))
	if os.Link(dir+"/.git/index", dir+"/.git/linked") == nil {
		t.Skip("fs.protected_hardlinks is off")
	}

	check(t, m.Apply(testContext(t)))
	wantMerged(t, dir, s)
}

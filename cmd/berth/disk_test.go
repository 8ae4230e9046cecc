package main

import (
	"os"
	"os/exec"
	"runtime"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/dev/need"
)

// disk DIR SIZE mounts a small file system until the script ends.
func cmdDisk(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) == 2, "disk DIR SIZE")
	t, dir := testOf(ts), ts.MkAbs(args[0])
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("needs root, to mount a tmpfs")
	}
	ts.Check(os.MkdirAll(dir, 0o755))
	out, err := exec.Command("mount", "-t", "tmpfs", "-o", "mode=755,size="+args[1], "tmpfs", dir).CombinedOutput()
	if err != nil {
		need.Skip(t, "needs to mount a tmpfs: %v: %s", err, out)
	}
	ts.Defer(func() { _ = exec.Command("umount", "--lazy", dir).Run() })
}

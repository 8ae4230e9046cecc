package carry_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

func TestDependenciesShareBlocksUntilTheyAreWritten(t *testing.T) {
	need.Env(t, "BERTH_TEST_LONG")
	need.Root(t)
	const size = 32 << 20
	for kind, shares := range map[string]bool{"xfs": true, "btrfs": true, "ext4": false} {
		t.Run(kind, func(t *testing.T) {
			disk := mountLoop(t, kind)
			repo, content := filepath.Join(disk, "repo"), make([]byte, size)
			_, _ = rand.Read(content)
			gittest.Git(t, disk, "init", "-q", "repo")
			gittest.Commit(t, repo, "Start", map[string]string{".gitignore": "node_modules/\n"})
			gittest.Write(t, disk, map[string]string{
				"repo/node_modules/big": string(content), "home/config.toml": "[spares]\ncount = 0\n",
			})
			rig := berthtest.Open(t, berth.Options{Home: filepath.Join(disk, "home")})

			before := used(t, disk)
			ws := rig.New(repo, "task")
			if grew := used(t, disk) - before; (grew < size/2) != shares {
				t.Errorf("a copy of %d bytes took %d", size, grew)
			}
			if gittest.Read(t, rig.Info(ws).Path, "node_modules/big") != string(content) {
				t.Error("the copy differs")
			}
			rig.Sh(ws, "dd if=/dev/zero of=node_modules/big bs=4096 count=1 conv=notrunc")
			if gittest.Read(t, repo, "node_modules/big") != string(content) {
				t.Error("a write to the copy reached the checkout")
			}
		})
	}
}

func mountLoop(t *testing.T, kind string) string {
	dir := gittest.Dir(t)
	image, disk := filepath.Join(dir, "image"), filepath.Join(dir, "disk")
	run := func(argv ...string) {
		if out, err := exec.Command(need.Program(t, argv[0]), argv[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", argv, err, out)
		}
	}
	berthtest.Must(t, os.Mkdir(disk, 0o755))
	run("truncate", "--size=512M", image)
	run("mkfs."+kind, "-q", image)
	run("mount", "-o", "loop", image, disk)
	t.Cleanup(func() { run("umount", "--lazy", disk) })
	return disk
}

func used(t *testing.T, disk string) int64 {
	dir, err := os.Open(disk)
	berthtest.Must(t, err)
	defer dir.Close()
	var st unix.Statfs_t
	berthtest.Must(t, unix.Syncfs(int(dir.Fd())))
	berthtest.Must(t, unix.Statfs(disk, &st))
	return int64(st.Blocks-st.Bfree) * st.Bsize
}

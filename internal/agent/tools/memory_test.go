package tools_test

import (
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/need"
)

// It is not parallel, so that all that this process allocates is its own.
func TestReadingPartOfAHugeFileTakesLittleMemory(t *testing.T) {
	const size, most = 2 << 30, 100e6
	need.Env(t, "BERTH_TEST_LONG")
	b := open(t, files{".gitignore": "huge.log"}, "")
	info, err := b.ws.Info(b.ctx)
	b.check(err)
	if info.Sandbox != "namespaces" {
		need.Skip(t, "needs a sandbox in which the guest is process 1")
	}
	// Line 2001 is a hole, and so takes no room on the disk.
	file, err := os.Create(b.path("huge.log"))
	b.check(err)
	defer file.Close()
	_, err = file.WriteString(strings.Repeat("a line\n", 2000))
	b.check(err)
	_, err = file.WriteAt([]byte("\nthe last line\n"), size)
	b.check(err)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	b.ok("Read", args{"file_path": "huge.log", "limit": 5}, "5\ta line", "offset=6")
	b.ok("Read", args{"file_path": "huge.log", "offset": 2001}, "more bytes]", "2002\tthe last line")
	runtime.ReadMemStats(&after)

	peak, err := strconv.Atoi(
		regexp.MustCompile(`\d+`).FindString(b.ok("Bash", args{"command": "grep VmHWM /proc/1/status"})))
	b.check(err)
	guest, owner := float64(peak<<10), float64(after.TotalAlloc-before.TotalAlloc)
	t.Logf("the guest's peak is %.0f MB, and the owner allocated %.1f MB", guest/1e6, owner/1e6)
	if guest+owner > most {
		t.Fail()
	}
}

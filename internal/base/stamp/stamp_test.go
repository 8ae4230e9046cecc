package stamp

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAYoungFileHasNoStamp(t *testing.T) {
	second := time.Unix(1_000_000_000, 0)
	for _, c := range []struct {
		changed time.Time
		age     time.Duration
		young   bool
	}{
		{second.Add(1), Tick - 1, true},
		{second.Add(1), Tick, false},
		{second, 2 * time.Second, true},
		{second, 3 * time.Second, false},
	} {
		at := c.changed.Add(c.age)
		st := unix.Stat_t{Ctim: unix.NsecToTimespec(c.changed.UnixNano())}
		if got := Settled(&st, at); (got == 0) != c.young {
			t.Errorf("changed at %v, %v later: the stamp is %d", c.changed, c.age, got)
		}
		if got := Young(modifiedAt(t, c.changed), at); got != c.young {
			t.Errorf("modified at %v, %v later: young is %v", c.changed, c.age, got)
		}
	}
	if Young(modifiedAt(t, time.Now().Add(time.Hour)), time.Now()) {
		t.Error("a file that is dated in the future counts as young")
	}
}

func modifiedAt(t *testing.T, when time.Time) os.FileInfo {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f")
	err := os.WriteFile(path, nil, 0o600)
	if err == nil {
		err = os.Chtimes(path, when, when)
	}
	if err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return info
}

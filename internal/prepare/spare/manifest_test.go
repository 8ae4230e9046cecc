package spare

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/state/record"
)

func TestManifestOfAnotherBootOrAnEarlierReleaseIsNotTrusted(t *testing.T) {
	dir, root := record.Dir(t.TempDir()), &node{}
	for _, path := range []string{metaDir(dir), filepath.Join(dir.Work(), "repo")} {
		if err := os.MkdirAll(path, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := new(recorder).record(dir, root, nil); err != nil {
		t.Fatal(err)
	}
	for written, want := range map[string]bool{header(): true, proc.BootID(): false, "2 another boot": false} {
		if err := root.writeTo(manifestFile(dir), written); err != nil {
			t.Fatal(err)
		}
		if got := intact(dir); got != want {
			t.Errorf("recorded in %q: intact is %v, want %v", written, got, want)
		}
	}
}

package guest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/protocol/wire"
)

func TestARootThatWasSwappedForALinkIsNotFollowed(t *testing.T) {
	writable, outside := t.TempDir(), t.TempDir()
	root := filepath.Join(writable, "repo")
	if err := os.Symlink(outside, root); err != nil {
		t.Fatal(err)
	}
	o := Options{Base: sandbox.Policy{Write: []string{root, writable}}}
	if _, err := beneath(o, wire.Location{Root: root}, listDir); !fault.Is(err, fault.PathEscape) {
		t.Errorf("got %v", err)
	}
}

package container

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/provider"
)

func TestASpecGetsAnImageOrIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		spec               provider.Spec
		defaultImage, want string
		code               fault.Code
	}{
		"its own image":   {spec: provider.Spec{Image: "own", Level: "container"}, defaultImage: "usual", want: "own"},
		"the default":     {defaultImage: "usual", want: "usual"},
		"no image at all": {code: fault.Invalid},
		"a visitor":       {spec: provider.Spec{Image: "own", Visitor: true}, code: fault.Unsupported},
		"another level":   {spec: provider.Spec{Image: "own", Level: "none"}, code: fault.SandboxUnavailable},
	} {
		spec, err := Accept("test", c.spec, c.defaultImage)
		if c.code != "" && !fault.Is(err, c.code) || c.code == "" && (err != nil || spec.Image != c.want) {
			t.Errorf("%s: got the image %q, and %v", name, spec.Image, err)
		}
	}
}

// Containers and Pods that exist already carry these names.
func TestLabelsNameTheWorkspace(t *testing.T) {
	labels := Labels(provider.Place{Installation: "i", Tenant: "t", Workspace: "w", Fence: 3, Dir: "/d"})
	if got := labels["berth.installation"] + labels["berth.tenant"] + labels["berth.workspace"]; got != "itw" {
		t.Errorf("the labels are %v", labels)
	}
	if got := PlaceOf(labels); got != (provider.Place{Installation: "i", Tenant: "t", Workspace: "w"}) {
		t.Errorf("they lead back to %+v", got)
	}
}

func TestADamagedAddressHidesNoOther(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "engines")
	engines := Engines[string](dir)
	if found, err := engines.List(); found != nil || err != nil {
		t.Errorf("before the first use it has %q, %v", found, err)
	}
	err := errors.Join(
		engines.Add("key", "old"), engines.Add("key", "new"),
		os.WriteFile(filepath.Join(dir, "0-damaged.json"), []byte("{"), 0o600),
		os.WriteFile(filepath.Join(dir, "empty.json"), nil, 0o600),
		os.WriteFile(filepath.Join(dir, ".unfinished"), []byte(`"half"`), 0o600),
	)
	if err != nil {
		t.Fatal(err)
	}
	found, err := engines.List()
	if !slices.Equal(found, []string{"new"}) || err == nil || !strings.Contains(err.Error(), "0-damaged.json") {
		t.Errorf("got %q, %v", found, err)
	}
}

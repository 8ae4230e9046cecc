package container

import (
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

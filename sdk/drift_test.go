package sdk_test

import (
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/client"
	"github.com/berth/berth/sdk"
)

// The compiler checks the signatures of what the interfaces have.
var (
	_ sdk.RuntimeOf[*berth.Workspace]                     = (*berth.Runtime)(nil)
	_ sdk.RuntimeOf[*client.Workspace]                    = (*client.Client)(nil)
	_ sdk.WorkspaceOf[*berth.Workspace, *berth.Session]   = (*berth.Workspace)(nil)
	_ sdk.WorkspaceOf[*client.Workspace, *client.Session] = (*client.Workspace)(nil)
	_ sdk.Session                                         = (*berth.Session)(nil)
	_ sdk.Session                                         = (*client.Session)(nil)
)

func TestEveryOperationIsInTheLibraryTheClientAndAnInterface(t *testing.T) {
	for _, c := range []struct {
		concrete, shared reflect.Type
		// own are the methods that make no sense on the other side.
		own []string
	}{
		// A server has its tenants from tokens, and its own processes and directories.
		{reflect.TypeFor[*berth.Runtime](), reflect.TypeFor[sdk.Runtime](), []string{
			"Tenant", "SetQuota", "Busy", "WriteMetrics", "Placement", "ServeURLs", "PreviewHandler",
			"BeginHandOver", "TakeOver", "CollectRegularly", "Expiring", "Reap",
		}},
		// Executions are the server's half of assignments, and Proxy its half of previews.
		{reflect.TypeFor[*berth.Workspace](), reflect.TypeFor[sdk.Workspace](), []string{"PrepareExecution", "Proxy"}},
		{reflect.TypeFor[*berth.Session](), reflect.TypeFor[sdk.Session](), nil},
		// Named, Seen and Session save requests. Only a server has tokens.
		{reflect.TypeFor[*client.Client](), reflect.TypeFor[sdk.Runtime](),
			[]string{"Assignment", "Named", "Identity", "Tenant"}},
		{reflect.TypeFor[*client.Workspace](), reflect.TypeFor[sdk.Workspace](), []string{"Seen", "Session"}},
		{reflect.TypeFor[*client.Session](), reflect.TypeFor[sdk.Session](), nil},
	} {
		for method := range c.concrete.Methods() {
			_, shared := c.shared.MethodByName(method.Name)
			if !shared && !slices.Contains(c.own, method.Name) {
				t.Errorf("%s has %s, which %s lacks: add it to one of that interface's parts",
					c.concrete, method.Name, c.shared)
			}
		}
		for _, name := range c.own {
			if _, found := c.concrete.MethodByName(name); !found {
				t.Errorf("%s no longer has %s", c.concrete, name)
			}
		}
	}
}

func TestTheClientDoesNotLinkTheEngine(t *testing.T) {
	const module = "github.com/berth/berth"
	list := exec.CommandContext(t.Context(), "go", "list", "-deps",
		"-f", "{{if not .Standard}}{{.ImportPath}}/{{end}}", module+"/client")
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil || !strings.Contains(string(out), module+"/sdk/") {
		t.Fatalf("go list printed %q: %v", out, err)
	}
	allowed := []string{"github.com/coder/websocket", "github.com/bmatcuk/doublestar", "mvdan.cc/sh",
		"github.com/google/jsonschema-go"}
	for _, own := range strings.Fields(`api client fault gate sdk tool internal/base internal/protocol/duplex
		internal/protocol/httpwire internal/protocol/ops internal/protocol/relay internal/protocol/sessionwire`) {
		allowed = append(allowed, module+"/"+own)
	}
	for linked := range strings.FieldsSeq(string(out)) {
		if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(linked, prefix+"/") }) {
			t.Errorf("the client links %s", linked)
		}
	}
}

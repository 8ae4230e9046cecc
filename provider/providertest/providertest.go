// Package providertest checks that a [provider.Provider] keeps its contract, and
// that a whole job works on it, both through the library and through the client
// of a server. The host needs git.
//
//	func TestContract(t *testing.T) {
//		providertest.Run(t, providertest.Config{Provider: mine.New(), Image: "buildpack-deps:scm"})
//	}
//
// What is expected of a provider follows from its [provider.Capabilities] and
// from the guarantees that its instances claim, never from its name.
package providertest

import (
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/provider"
)

// Config is what to test.
type Config struct {
	Provider provider.Provider
	// A provider that runs images needs two. Image has git and the usual
	// programs of busybox or coreutils; BareImage is busybox alone, whose httpd
	// plays a service.
	Image, BareImage string
}

// Run runs the suite as subtests, some of them in parallel.
func Run(t *testing.T, c Config) {
	if c.Provider.Capabilities().Images && (c.Image == "" || c.BareImage == "") {
		t.Fatal("the provider runs images, so the Config must name Image and BareImage")
	}
	t.Run("Contract", func(t *testing.T) { contract(t, c) })
	t.Run("Library", func(t *testing.T) { jobs(t, c, embedded) })
	t.Run("Client", func(t *testing.T) { jobs(t, c, served) })
}

// patience bounds every wait, and is reached only by a test that fails.
const patience = 2 * time.Minute

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", fault.From(err).Code, err)
	}
}

// got unwraps a result: got(f())(t).
func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func fails(t *testing.T, what string, err error, code fault.Code) {
	t.Helper()
	if !fault.Is(err, code) {
		t.Fatalf("%s gave %v, want %s", what, err, code)
	}
}

func equal[T comparable](t *testing.T, what string, have, want T) {
	t.Helper()
	if have != want {
		t.Fatalf("%s is %#v, want %#v", what, have, want)
	}
}

// sandboxes lists what a provider holds for an installation, if it can tell.
func sandboxes(t *testing.T, p provider.Provider, installation string) (found []provider.Place, known bool) {
	t.Helper()
	lister, ok := p.(provider.Lister)
	if !ok {
		return nil, false
	}
	return got(lister.List(t.Context(), installation))(t), true
}

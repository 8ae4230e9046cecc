package local

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

func TestAnExpectedGuestIsUsedOnlyWhileItIsAsGoodAsANewOne(t *testing.T) {
	t.Parallel()
	l := &local{}
	spec := func() provider.Spec {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		s := provider.Spec{Place: provider.Place{Dir: dir}, Root: dir + "/root", Home: dir + "/home", Temp: dir + "/temp"}
		for _, path := range []string{s.Root, s.Home, s.Temp} {
			if err == nil {
				err = os.Mkdir(path, 0o700)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	provision := func(s provider.Spec) *stream {
		t.Helper()
		instance, err := l.Provision(t.Context(), s)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_, _ = instance.Stream.Close(), l.Teardown(context.WithoutCancel(t.Context()), s.Place, provider.Destroy)
		})
		if instance.Level != sandbox.Namespaces {
			return nil
		}
		return instance.Stream.(*stream)
	}
	if provision(spec()) == nil {
		need.Skip(t, "needs user namespaces")
	}
	expect := func() (provider.Spec, waiter, func()) {
		s := spec()
		cancel := l.Expect(s.Place, "")
		return s, l.waiting[identify(hostfs.StateDir(s.Place))](), cancel
	}

	s, early, cancel := expect()
	// Another test may have mounted something meanwhile.
	if got := provision(s); got != early.stream && bytes.Equal(early.mounts, hostMounts()) {
		t.Error("the guest that was waiting went unused")
	} else if cancel(); !got.guest.alive() {
		t.Error("cancelling ended a guest that is in use")
	}

	_, early, cancel = expect()
	if cancel(); early.guest.alive() {
		t.Error("a guest that was expected in vain is still there")
	}

	s, early, _ = expect()
	early.guest.signal()
	if provision(s) == nil {
		t.Error("the death of a waiting guest made for a weaker sandbox")
	}

	s, early, _ = expect()
	early.mounts = nil
	l.waiting[identify(hostfs.StateDir(s.Place))] = func() waiter { return early }
	if provision(s) == early.stream || early.guest.alive() {
		t.Error("a guest that has other mounts than the host was kept")
	}
}

package local

import (
	"testing"

	"github.com/berth/berth/internal/need"
	"github.com/berth/berth/provider"
)

func TestAGuestThatWasExpectedInVainEnds(t *testing.T) {
	t.Parallel()
	var l platform
	at := provider.Place{Dir: t.TempDir()}
	cancel := l.Expect(at, "")
	s := l.arrive(providerDir(at))
	if s == nil {
		need.Skip(t, "needs user namespaces")
	}
	if !s.guest.alive() {
		t.Fatal("the first stage did not wait")
	}
	again := make(chan *stream, 1)
	again <- s
	l.streams[providerDir(at)] = again
	if cancel(); s.guest.alive() {
		t.Error("the first stage is still there")
	}
}

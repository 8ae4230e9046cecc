package ui

import (
	"testing"

	"github.com/berth/berth/internal/dev/need"
)

func TestThePageFollowsTheHostsThatWereAskedFor(t *testing.T) {
	need.Program(t, "curl")
	b, s := newTab(t), newSite(t)
	ws := s.New(s.repo, "fix")
	b.open(s.url + "#/" + ws.ID() + "/network")
	b.sees("#content", "No connections yet")
	s.Sh(ws, "curl -s http://blocked.example.com/path || true")
	b.sees("#list", "blocked.example.com:80")
	b.sees("#content", "Refused, because it is not an allowed host")
}

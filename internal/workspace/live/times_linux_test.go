package live_test

import (
	"testing"

	"github.com/berth/berth/internal/dev/need"
)

func TestARefilledSandboxRebuildsWhatWasOutOfDateAndNothingElse(t *testing.T) {
	need.Program(t, "make")
	r := openRemote(t, true, "")
	ws := r.New(r.repo, "task")
	r.Sh(ws, `printf 'stale: a\n\tcp a stale\nfresh: new\n\tcp new fresh\n' >Makefile; echo new >new
		sleep 0.012; make stale fresh; sleep 0.012; echo edited >a`)
	r.lose(ws)
	r.expect(ws, "make -q fresh; make -s stale; cat stale", "edited")
}

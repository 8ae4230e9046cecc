package live_test

import (
	"fmt"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
)

func TestFileToolsEditInACacheIsCheckpointed(t *testing.T) {
	r := openSaving(t, "")
	s, err := r.ws.OpenSession(r.Ctx, berth.SessionOptions{})
	berthtest.Must(t, err)
	r.Sh(r.ws, `echo node_modules > .gitignore; mkdir -p web node_modules/p; touch package.json web/package.json
		for f in edited deleted put; do echo original > node_modules/p/$f; done`)
	start, err := r.ws.Checkpoint(r.Ctx, api.CheckpointRequest{})
	berthtest.Must(t, err)
	equal := func(what, got, want string) {
		t.Helper()
		if got != want {
			t.Fatalf("%s: got %q, want %q", what, got, want)
		}
	}
	equal("skipped", fmt.Sprint(start.Skipped), "[{node_modules rebuildable}]")
	state := func() string { return r.Sh(r.ws, "grep -rs . node_modules web | sort") }

	var states []string
	for _, change := range []func(){
		func() {
			r.call(s, "Read", map[string]string{"file_path": "node_modules/p/edited"})
			r.call(s, "Edit", map[string]string{
				"file_path": "node_modules/p/edited", "old_string": "original", "new_string": "patched",
			})
		},
		func() { r.call(s, "Write", map[string]string{"file_path": "node_modules/q/new", "content": "new"}) },
		func() { r.call(s, "Write", map[string]string{"file_path": "web/node_modules/first", "content": "new"}) },
		func() {
			r.call(s, "Read", map[string]string{"file_path": "node_modules/p/deleted"})
			r.call(s, "ApplyPatch", map[string]string{
				"patch": "*** Begin Patch\n*** Delete File: node_modules/p/deleted\n*** End Patch",
			})
		},
		func() { berthtest.Must(t, r.put("node_modules/p/put", "put")) },
	} {
		states = append(states, state())
		change()
	}
	last := state()
	berthtest.Must(t, r.ws.Stop(r.Ctx))

	back, err := r.ws.Restore(r.Ctx, api.RestoreRequest{ID: start.ID})
	berthtest.Must(t, err)
	equal("before the edits", state(), states[0])
	_, err = r.ws.Undo(r.Ctx)
	berthtest.Must(t, err)
	equal("after undoing the restore from "+back.Saved, state(), last)
	for i := range states {
		_, err = r.ws.Undo(r.Ctx)
		berthtest.Must(t, err)
		equal(fmt.Sprint("undo ", i+1), state(), states[len(states)-1-i])
	}
}

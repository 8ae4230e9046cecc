package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/prepare/spare"
)

const installing = `[[setup]]
run = "mkdir -p node_modules/p; echo original > node_modules/p/index.js; echo other > node_modules/p/other.js"
inputs = ["package.json"]
outputs = ["node_modules"]
`

// eachOrigin runs a test for each way in which a workspace gets its node_modules.
func eachOrigin(t *testing.T, test func(t *testing.T, r *berthtest.Rig, ws *berth.Workspace)) {
	t.Helper()
	t.Parallel()
	for _, origin := range []string{
		"installed inside", "carried", "carried into a spare", "set up", "set up in a spare",
	} {
		t.Run(origin, func(t *testing.T) {
			r, repo := startWithCaches(t, "")
			switch {
			case strings.HasPrefix(origin, "carried"):
				gittest.Write(t, repo, map[string]string{
					"node_modules/p/index.js": "original\n", "node_modules/p/other.js": "other\n",
				})
			case strings.HasPrefix(origin, "set up"):
				gittest.Commit(t, repo, "Contract", map[string]string{"berth.toml": installing})
			}
			if strings.HasSuffix(origin, "spare") {
				_, err := r.Warm(r.Ctx, api.WarmRequest{Dir: repo})
				berthtest.Must(t, err)
			}
			ws := r.New(repo, "fix")
			if origin == "installed inside" {
				r.Sh(ws, strings.Split(installing, `"`)[1])
			}
			test(t, r, ws)
		})
	}
}

func startWithCaches(t *testing.T, config string) (*berthtest.Rig, string) {
	t.Helper()
	r, repo := start(t, config)
	gittest.Commit(t, repo, "Manifests", map[string]string{
		"package.json": "{}", "rust/Cargo.toml": "", ".gitignore": "node_modules/\ntarget/\n",
		"wipe.sh": "rm -rf node_modules\n",
	})
	return r, repo
}

func trashOf(removal api.Removal) string {
	var list []string
	for _, item := range removal.Trash {
		if item.Until.IsZero() {
			list = append(list, item.Path)
		} else {
			list = append(list, fmt.Sprintf("%s:%.0fd", item.Path, time.Until(item.Until).Hours()/24))
		}
	}
	return strings.Join(list, " ")
}

func TestPatchInDependenciesOutlastsRemoval(t *testing.T) {
	eachOrigin(t, func(t *testing.T, r *berthtest.Rig, ws *berth.Workspace) {
		r.Sh(ws, "cd node_modules; echo patched > p/index.js; unlink p/other.js; mkdir q; echo new > q/new.js")
		for range 2 {
			equal(t, "the trash", trashOf(remove(r, ws)), "node_modules:7d")
			_, err := r.GC(r.Ctx)
			berthtest.Must(t, err)
			revive(r, ws)
			equal(t, "revived", r.Sh(ws, "cat node_modules/*/*"), "patched\nnew")
		}
	})
}

func TestUndoGivesDeletedDependenciesBack(t *testing.T) {
	eachOrigin(t, func(t *testing.T, r *berthtest.Rig, ws *berth.Workspace) {
		r.Sh(ws, "echo edited > a.txt")
		const state = "cat a.txt node_modules/p/*"
		undo := func(want string) {
			t.Helper()
			done, err := ws.Undo(r.Ctx)
			berthtest.Must(t, err)
			equal(t, "left", fmt.Sprint(done.Left), "[]")
			equal(t, "after undo", r.Sh(ws, state), want)
			equal(t, "ready", r.Info(ws).Ready, true)
		}
		r.Sh(ws, "sh wipe.sh")
		undo("edited\noriginal\nother")
		r.Sh(ws, "echo patched > node_modules/p/index.js")
		r.Sh(ws, "rm -rf node_modules")
		undo("edited\npatched\nother")
		undo("edited\noriginal\nother")
		undo("a\noriginal\nother")
	})
}

func TestUndoStopsAtADeletionThatItCannotTakeBack(t *testing.T) {
	r, repo := startWithCaches(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, "echo edited > a.txt; mkdir rust/target; echo built > rust/target/out; echo 'rm -r rust/target' > wipe.sh")
	r.Sh(ws, "cd rust && rm -rf target")
	_, err := ws.Undo(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "after a command that named it", r.Sh(ws, "cat rust/target/out"), "built")

	r.Sh(ws, ": clean; echo rebuilt > new; cp new rust/target/newer")
	r.Sh(ws, "sh wipe.sh")
	done, err := ws.Undo(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "left", fmt.Sprint(done.Left), "[rust/target]")
	equal(t, "the steps before", r.Sh(ws, "cat a.txt new; ls rust"), "edited\nrebuilt\nCargo.toml")

	r.Sh(ws, "mkdir rust/target; echo old > rust/target/out")
	r.Sh(ws, "sleep 0.05; echo half built > rust/target/out; rm -r rust/target")
	done, err = ws.Undo(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "left after a build in between", fmt.Sprint(done.Left), "[rust/target]")
}

func TestWhatBerthPutThereIsNotKept(t *testing.T) {
	eachOrigin(t, func(t *testing.T, r *berthtest.Rig, ws *berth.Workspace) {
		if !spare.Recyclable(r.Home) {
			need.Skip(t, "needs a file system on which trees get a manifest")
		}
		r.Sh(ws, "cat node_modules/p/index.js; touch x.o; rm *.o")
		equal(t, "anything is kept", trashOf(remove(r, ws)) != "", strings.HasSuffix(t.Name(), "inside"))
	})
}

func TestOnlyProvenCachesExpire(t *testing.T) {
	r, repo := startWithCaches(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, `mkdir -p target rust/target ~/.cache/tool ~/.claude ~/.cargo/registry
		for f in target/run.csv rust/target/out ~/.cache/tool/x ~/.cargo/registry/x ~/.cargo/config ~/notes "$TMPDIR/t"
		do echo kept > "$f"; done
		echo token > ~/.claude/.credentials.json; echo "$PWD" > rust/target/where`)
	const files = `for f in target/run.csv rust/target/out ~/.cache/tool/x ~/.cargo/registry/x ~/.cargo/config ~/notes "$TMPDIR/t" ~/.claude/.credentials.json
		do cat "$f" 2>/dev/null || echo gone; done | xargs`
	equal(t, "the trash", trashOf(remove(r, ws)),
		"rust/target:7d ~/.cache:7d ~/.cargo/registry:7d $TMPDIR:7d ~/.cargo ~/notes")
	path := revive(r, ws)
	equal(t, "revived", r.Sh(ws, files), "kept kept kept kept kept kept kept gone")
	equal(t, "the path in the build results", r.Sh(ws, "cat rust/target/where"), path)

	remove(r, ws)
	gittest.Write(t, r.Home, map[string]string{"config.toml": "[trash]\nkeep = \"1ms\"\n"})
	_, err := r.GC(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "the trash after the expiry", trashOf(remove(r, ws)), "~/.cargo ~/notes")
	revive(r, ws)
	equal(t, "revived later", r.Sh(ws, files), "kept gone gone gone kept kept gone gone")

	remove(r, ws)
	berthtest.Must(t, ws.Forget(r.Ctx, api.ForgetRequest{}))
	bins, _ := os.ReadDir(filepath.Join(r.Home, "removed"))
	equal(t, "bins after forget", len(bins), 0)
}

func TestTrashOverItsBudgetLosesTheOldestCaches(t *testing.T) {
	r, repo := startWithCaches(t, "[trash]\nbudget = \"1 KiB\"\n")
	older, newer := r.New(repo, "older"), r.New(repo, "newer")
	for _, ws := range []*berth.Workspace{older, newer} {
		r.Sh(ws, "mkdir rust/target; head -c 9000 /dev/urandom > rust/target/out; echo notes > ~/notes")
		remove(r, ws)
	}
	_, err := r.GC(r.Ctx)
	berthtest.Must(t, err)
	equal(t, "the older", trashOf(remove(r, older)), "~/notes")
	equal(t, "the latest", trashOf(remove(r, newer)), "rust/target:7d ~/notes")
}

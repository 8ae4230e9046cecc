package compat

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

// version names the state that -update stores. Raise it after each release, so
// that the released one stays as it is.
const version = "0.2"

const (
	contract = "carry = [\".env\"]\n[[check]]\nrun = \"test -f README\"\n[sandbox]\nhosts = [\"api.example.com:443\"]\n"
	settings = "[rules]\nask = [\"Bash(touch *)\"]\n"
)

// world is a state directory beside its repository.
type world struct {
	*berthtest.Rig
	root, repo string
	store      store.Store
}

func openWorld(t *testing.T, root string) world {
	db, err := sqlite.Open(t.Context(), filepath.Join(root, database))
	berthtest.Must(t, err)
	t.Cleanup(func() { db.Close() })
	return world{
		berthtest.Open(t, berth.Options{Home: filepath.Join(root, "state"), Store: db}), root,
		filepath.Join(root, "shop"), db,
	}
}

// notes are what the version that stored a state saw in it.
type notes struct {
	// Seen is its answer to everything that only reads.
	Seen json.RawMessage
	// Files has the tree of the workspace fix at each checkpoint, and Removed
	// that of the workspace which was removed.
	Files   map[string]map[string]string
	Removed map[string]string
	Token   string
}

// makeState leaves one of each thing that berth keeps. Most of it has no
// sandbox, so that it can be used on any machine.
func makeState(t *testing.T, root string) {
	gittest.Write(t, root, map[string]string{"state/config.toml": settings, "shop/.env": "KEY=example\n"})
	w := openWorld(t, root)
	w.Ctx = berth.WithEnv(t.Context(), append(gittest.Env()[1:], "PATH=/usr/local/bin:/usr/bin:/bin"))
	gittest.Git(t, w.repo, "init", "-q", "-b", "main", "--template=")
	gittest.Commit(t, w.repo, "Start",
		map[string]string{"README": "hello\n", "old": "old\n", ".gitignore": ".env\n", "berth.toml": contract})
	_, err := w.Trust(w.Ctx,
		api.TrustRequest{Dir: w.repo, Grant: must(w.Trust(w.Ctx, api.TrustRequest{Dir: w.repo}))(t).Withheld})
	berthtest.Must(t, err)
	create := func(name string) *berth.Workspace {
		return must(w.Create(w.Ctx, api.CreateRequest{Dir: w.repo, Name: name, Sandbox: "none"}))(t)
	}

	n := notes{Files: map[string]map[string]string{}}
	fix := create("fix")
	for _, step := range []string{
		"echo committed >README && git commit -qam Commit",
		"echo stashed >README && git stash -q && rm old",
		`printf '\0\377\r\n' >binary && chmod 700 binary && ln -s README link && yes | head -c 2000000 >long`,
		"rm long && echo staged >staged && git add staged && echo KEY=changed >.env",
	} {
		w.Sh(fix, step)
		n.Files[must(fix.Checkpoint(w.Ctx, api.CheckpointRequest{Label: fmt.Sprint("step ", len(n.Files))}))(t).
			ID] = filesIn(t, fix.Path())
	}
	berthtest.Must(t, fix.Attach(w.Ctx, api.Artifact{Name: "review", URI: "https://example.com/1"}))
	must(w.Answer(w.Ctx, api.AnswerRequest{ID: touch(t, w, fix).Approval.ID, Answer: "always"}))(t)
	berthtest.Must(t, must(fix.Fork(w.Ctx, api.ForkRequest{Name: "stopped"}))(t).Stop(w.Ctx))

	removed := create("removed")
	w.Sh(removed, "echo kept >kept && git add kept && git commit -qm Keep && echo draft >draft && echo KEY=mine >.env")
	n.Removed = filesIn(t, removed.Path())
	must(removed.Remove(w.Ctx, api.RemoveRequest{Allow: []string{"dirty"}}))(t)
	w.Sh(w.New(w.repo, "sandboxed"),
		"echo inside >inside && git add inside && git commit -qm Inside && git branch private")

	n.Token = must(access.Tokens{Store: w.store}.Create(w.Ctx,
		access.Token{Identity: access.Identity{Name: "ci", Tenant: "default", Role: ops.Agent}}))(t)
	berthtest.Must(t,
		access.Repositories{Store: w.store}.Add(w.Ctx, "default", access.Repository{Name: "shop", Path: w.repo}))
	berthtest.Must(t, w.Close())
	n.Seen = look(t, openWorld(t, root))
	gittest.Write(t, root, map[string]string{"notes.json": string(indented(t, n))})
}

// touch makes a call that the settings ask about.
func touch(t *testing.T, w world, ws *berth.Workspace) api.ToolResult {
	session := must(ws.OpenSession(w.Ctx, berth.SessionOptions{}))(t)
	defer session.Close(w.Ctx)
	return must(session.Call(w.Ctx,
		api.ToolCall{Tool: "Bash", Arguments: json.RawMessage(`{"command": "touch README"}`)}))(t)
}

func look(t *testing.T, w world) json.RawMessage {
	seen := struct {
		Workspaces   api.WorkspaceList
		Timelines    map[string]api.CheckpointList
		Patches      map[string]string
		Events       []api.Event
		Approvals    api.ApprovalList
		Trust        api.Trust
		Repositories []access.Repository
	}{
		Workspaces: must(w.List(w.Ctx, api.ListRequest{Dir: w.repo, Closed: true}))(t),
		Timelines:  map[string]api.CheckpointList{}, Patches: map[string]string{},
		Approvals:    must(w.Approvals(w.Ctx))(t),
		Trust:        must(w.Trust(w.Ctx, api.TrustRequest{Dir: w.repo}))(t),
		Repositories: must(access.Repositories{Store: w.store}.List(w.Ctx, "default"))(t),
	}
	for _, info := range seen.Workspaces.Workspaces {
		ws := must(w.Find(w.Ctx, w.repo, info.Name))(t)
		log := must(ws.Log(w.Ctx, api.LogRequest{}))(t)
		var patch strings.Builder
		must(ws.Diff(w.Ctx, api.DiffRequest{To: log.Checkpoints[len(log.Checkpoints)-1].ID, Ignored: true}, &patch))(t)
		seen.Timelines[info.Name], seen.Patches[info.Name] = log, patch.String()
	}
	for event, err := range w.Events(w.Ctx, api.EventsRequest{}) {
		seen.Events = append(seen.Events, must(event, err)(t))
	}
	return indented(t, seen)
}

func TestTheStateOfEveryEarlierVersionOpensWhole(t *testing.T) {
	t.Parallel()
	if *update {
		root := gittest.Dir(t)
		if t.Run("make", func(t *testing.T) { makeState(t, root) }) {
			pack(t, root, filepath.Join("testdata", "state-"+version+".tar.gz"))
		}
		berthtest.Must(t, os.RemoveAll(root)) // nothing may lean on it
	}
	files := must(filepath.Glob("testdata/state-*.tar.gz"))(t)
	if len(files) == 0 {
		t.Fatal("there is no stored state")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			root := gittest.Dir(t)
			unpack(t, file, root)
			var n notes
			berthtest.Must(t, json.Unmarshal([]byte(gittest.Read(t, root, "notes.json")), &n))
			w := openWorld(t, root)
			same(t, "what is read", n.Seen, look(t, w))
			useState(t, w, n)
		})
	}
}

func useState(t *testing.T, w world, n notes) {
	find := func(name string) *berth.Workspace { return must(w.Find(w.Ctx, w.repo, name))(t) }
	prints := func(ws *berth.Workspace, script, want string) {
		t.Helper()
		if got := w.Sh(ws, script); got != want {
			t.Errorf("%s in %s printed %q, want %q", script, ws.Name(), got, want)
		}
	}
	must(access.Tokens{Store: w.store}.Authenticate(w.Ctx, n.Token))(t)

	fix := find("fix")
	berthtest.Must(t, fix.Verify(w.Ctx, api.VerifyRequest{}))
	const status = " D old\nA  staged\n?? binary\n?? link"
	prints(fix, "git status --porcelain; git log -1 --format=%s; git show stash@{0}:README", status+"\nCommit\nstashed")
	prints(find("stopped"), "git status --porcelain", status)
	if result := touch(t, w, fix); result.IsError {
		t.Errorf("the saved rule is forgotten: %s", result.Text)
	}
	for id, files := range n.Files {
		must(fix.Restore(w.Ctx, api.RestoreRequest{ID: id}))(t)
		if got := filesIn(t, fix.Path()); fmt.Sprint(got) != fmt.Sprint(files) {
			t.Errorf("checkpoint %s has\n%v\nwant\n%v", id, got, files)
		}
	}

	removed := find("removed")
	berthtest.Must(t, removed.Revive(w.Ctx))
	if got := filesIn(t, w.Info(removed).Path); fmt.Sprint(got) != fmt.Sprint(n.Removed) {
		t.Errorf("the revived workspace has\n%v\nwant\n%v", got, n.Removed)
	}
	must(removed.Merge(w.Ctx, api.MergeRequest{}))(t)
	if got := gittest.Read(t, w.repo, "kept") + gittest.Read(t, w.repo, "draft"); got != "kept\ndraft\n" {
		t.Errorf("the merge brought %q", got)
	}

	// A workspace demands the level that it was made at.
	if sandboxed := find("sandboxed"); w.Info(sandboxed).
		Sandbox == must(w.Doctor(w.Ctx, api.DoctorRequest{}))(t).Sandbox {
		prints(sandboxed, "git status --porcelain; git show private:inside", "inside")
	} else {
		t.Logf("not resumed: this machine has no sandbox of the level %s", w.Info(sandboxed).Sandbox)
	}
}

// filesIn gives each file of a tree with its executable bit and a digest.
func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	for _, entry := range must(os.ReadDir(dir))(t) {
		switch name := entry.Name(); {
		case entry.Type() == fs.ModeSymlink:
			files[name] = "-> " + must(os.Readlink(filepath.Join(dir, name)))(t)
		case name != ".git":
			files[name] = fmt.Sprintf("%o %.8x",
				must(entry.Info())(t).Mode()&0o100, sha256.Sum256([]byte(gittest.Read(t, dir, name))))
		}
	}
	return files
}

// same checks that now has all that was has. Objects may have gained fields.
func same(t *testing.T, at string, was, now json.RawMessage) {
	t.Helper()
	var objects [2]map[string]json.RawMessage
	var lists [2][]json.RawMessage
	var times [2]time.Time
	switch {
	case cmp.Or(json.Unmarshal(was, &objects[0]), json.Unmarshal(now, &objects[1])) == nil:
		for name, value := range objects[0] {
			same(t, at+"."+name, value, objects[1][name])
		}
	case cmp.Or(json.Unmarshal(was, &lists[0]), json.Unmarshal(now, &lists[1])) == nil &&
		len(lists[0]) == len(lists[1]):
		for i, value := range lists[0] {
			same(t, fmt.Sprintf("%s[%d]", at, i), value, lists[1][i])
		}
	case cmp.Or(json.Unmarshal(was, &times[0]), json.Unmarshal(now, &times[1])) == nil && times[0].Equal(times[1]):
	case string(was) != string(now):
		t.Errorf("%s was %s, and is %s", at, was, now)
	}
}

// must unwraps a result: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		berthtest.Must(t, err)
		return value
	}
}

package status_test

import (
	"context"
	"encoding/json"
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
)

const lines = "1\n2\n3\n4\n5\n6\n7\n8\n9\n"

type files = map[string]string

type project struct {
	*berthtest.Rig
	t    *testing.T
	repo string
}

func start(t *testing.T, config string) project {
	t.Helper()
	t.Parallel()
	return project{
		berthtest.New(t, config), t, gittest.New(t, files{"f": lines, "dir/g": "g\n", ".gitignore": "out\n"}),
	}
}

// work makes a workspace and runs a script in it.
func (p project) work(name, script string) *berth.Workspace {
	ws := p.New(p.repo, name)
	p.Sh(ws, script)
	return ws
}

func (p project) git(args ...string) string { return gittest.Git(p.t, p.repo, args...) }

func (p project) land(changed files) { gittest.Commit(p.t, p.repo, "Meanwhile", changed) }

func (p project) status(ws *berth.Workspace) api.Workspace {
	p.t.Helper()
	w, err := ws.Status(p.Ctx)
	berthtest.Must(p.t, err)
	if w.Status == nil {
		p.t.Fatal(w.StatusError)
	}
	return w
}

func (p project) expect(ws *berth.Workspace, want string) {
	p.t.Helper()
	w := p.status(ws)
	got := fmt.Sprintf("%d +%d -%d, %d ahead, %d behind", w.Changes.Files, w.Changes.Added, w.Changes.Deleted,
		w.Ahead, w.Behind)
	for _, c := range w.Conflicts {
		got += fmt.Sprintf(", %s: %s", c.With, strings.Join(c.Files, " "))
	}
	if w.Landed {
		got += ", landed"
	}
	if got != want {
		p.t.Errorf("%s: got %q, want %q", w.Name, got, want)
	}
}

func (p project) sync(ws *berth.Workspace) {
	p.t.Helper()
	_, err := ws.Sync(p.Ctx, api.SyncRequest{})
	berthtest.Must(p.t, err)
}

// set is a command that replaces a line of f.
func set(line, text string) string { return "sed 's/^" + line + "$/" + text + "/' f >t; mv t f; " }

func TestConflictsAreThoseOfGitsMerge(t *testing.T) {
	p := start(t, "")
	a, b := p.work("a", set("1", "a")+"git commit -qam A; echo a >new; echo x >out"), p.work("b", set("1", "b"))
	far := p.work("far", set("9", "far"))
	p.expect(a, "2 +2 -1, 1 ahead, 0 behind, b: f")
	p.expect(far, "1 +1 -1, 0 ahead, 0 behind")
	p.Sh(b, "echo b >new")
	p.land(files{"f": strings.Replace(lines, "9", "main", 1)})
	p.expect(b, "2 +2 -1, 0 ahead, 1 behind, a: f new")
	p.expect(far, "1 +1 -1, 0 ahead, 1 behind, main: f")

	// What a has taken in from the target is not its own conflict with far.
	p.Sh(a, "git reset -q --hard HEAD~")
	p.sync(a)
	p.Sh(far, "echo a >new")
	p.expect(far, "2 +2 -1, 0 ahead, 1 behind, main: f, b: new")
}

func TestConflictsOverNames(t *testing.T) {
	p := start(t, "")
	moved := p.work("moved", "git mv dir elsewhere; git mv f renamed; sed s/1/x/ renamed >t; mv t renamed")
	p.work("added", "echo h >dir/h")
	p.work("edited", set("1", "y"))
	p.expect(moved, "2 +1 -1, 0 ahead, 0 behind, added: elsewhere/h, edited: renamed")
}

func TestLandedHoweverItWasMerged(t *testing.T) {
	for name, merge := range map[string][][]string{
		"merge":  {{"merge", "-q", "--no-edit", "berth/fix"}},
		"squash": {{"merge", "-q", "--squash", "berth/fix"}, {"commit", "-qm", "Squashed"}},
		"rebase": {{"cherry-pick", "main..berth/fix"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, "")
			ws := p.work("fix", set("1", "a")+"git commit -qam A;"+set("a", "b")+"git commit -qam B")
			landed := func(want bool) {
				t.Helper()
				if w := p.status(ws); w.Landed != want || want && len(w.Conflicts) > 0 {
					t.Errorf("want landed to be %t: %+v", want, w.Status)
				}
			}
			p.land(files{"other": "o\n"})
			landed(false)
			for _, command := range merge {
				p.git(command...)
			}
			landed(true)
			p.land(files{"f": "rewritten\n"})
			landed(true)
			p.Sh(ws, "echo more >more")
			landed(false)
			p.Sh(ws, "rm more")
			p.sync(ws)
			p.expect(ws, "0 +0 -0, 0 ahead, 0 behind, landed")
		})
	}
}

func TestASquashStaysLandedWhenItIsMergedBackIn(t *testing.T) {
	p := start(t, "")
	ws := p.work("fix", set("1", "a")+"git commit -qam A;"+set("a", "b")+"git commit -qam B")
	undone := p.work("undone", "touch new; git add new; git commit -qm New; git revert --no-edit HEAD")
	p.git("merge", "-q", "--squash", "berth/fix")
	p.git("commit", "-qm", "Squashed")
	for round := range 2 {
		for _, each := range []*berth.Workspace{ws, undone} {
			_, err := each.Sync(p.Ctx, api.SyncRequest{Merge: true})
			berthtest.Must(t, err)
		}
		p.expect(ws, fmt.Sprintf("0 +0 -0, %d ahead, 0 behind, landed", 3+round))
		p.expect(undone, fmt.Sprintf("0 +0 -0, %d ahead, 0 behind", 3+round))
		p.land(files{"f": fmt.Sprintln("rewritten", round)})
	}
	removal, err := ws.Remove(p.Ctx, api.RemoveRequest{})
	if err != nil || len(removal.KeptBranches) > 0 {
		t.Errorf("rm kept %v: %v", removal.KeptBranches, err)
	}
}

func TestWithoutWorkNothingHasLanded(t *testing.T) {
	p := start(t, "")
	ws := p.New(p.repo, "fix")
	p.land(files{"other": "o\n"})
	p.expect(ws, "0 +0 -0, 0 ahead, 1 behind")
	p.sync(ws)
	p.expect(ws, "0 +0 -0, 0 ahead, 0 behind")
	p.land(files{"other": "again\n"})
	p.Sh(ws, "git merge -q main")
	p.expect(ws, "0 +0 -0, 0 ahead, 0 behind")

	// berth has not seen this commit before it is merged.
	outside := p.New(p.repo, "outside")
	gittest.Commit(t, outside.Path(), "Work", files{"work": "w\n"})
	p.git("merge", "-q", "berth/outside")
	p.expect(outside, "0 +0 -0, 0 ahead, 0 behind, landed")
	p.sync(ws)

	p.Sh(ws, "echo same >same")
	p.land(files{"same": "same\n"})
	p.expect(ws, "1 +1 -0, 0 ahead, 1 behind, landed")
	p.sync(ws)
	p.expect(ws, "0 +0 -0, 0 ahead, 0 behind, landed")
}

func TestLookingSeesEditsToAStoppedWorkspaceAndChangesNothing(t *testing.T) {
	p := start(t, "")
	ws := p.work("fix", set("1", "ours"))
	berthtest.Must(t, ws.Stop(p.Ctx))
	p.land(files{"f": strings.Replace(lines, "1", "theirs", 1)})
	traces := func() string {
		log, err := ws.Log(p.Ctx, api.LogRequest{})
		berthtest.Must(t, err)
		w := p.Info(ws)
		return fmt.Sprint(len(log.Checkpoints), w.Live, w.State, p.git("count-objects", "-v"), p.git("for-each-ref"))
	}
	before := traces()
	for i, name := range []string{"", "dir/new", "made/deep/new", "made/deep/more", "top"} {
		if name != "" {
			gittest.Write(t, ws.Path(), files{name: "new\n"})
		}
		for range 3 {
			time.Sleep(15 * time.Millisecond) // so that stamps come to be trusted
			p.expect(ws, fmt.Sprintf("%d +%[1]d -1, 0 ahead, 1 behind, main: f", 1+i))
		}
	}
	if after := traces(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	gittest.Git(t, ws.Path(), "commit", "-qam", "From outside")
	gittest.Write(t, p.repo, files{".git/info/exclude": "made\n"})
	p.expect(ws, "3 +3 -1, 1 ahead, 1 behind, main: f")

	berthtest.Must(t, os.RemoveAll(ws.Path()))
	list, err := p.List(p.Ctx, api.ListRequest{Status: true})
	berthtest.Must(t, err)
	if w := list.Workspaces[0]; w.Status != nil || !strings.Contains(w.StatusError, "missing") {
		t.Errorf("got %+v, %q", w.Status, w.StatusError)
	}
}

func TestLookingSeesWhatGitDidOnEitherSideOfALiveWorkspace(t *testing.T) {
	p := start(t, "")
	ws := p.work("fix", set("1", "ours"))
	settled := func(want string) {
		t.Helper()
		for range 3 {
			p.expect(ws, want)
			time.Sleep(20 * time.Millisecond) // so that stamps come to be trusted
		}
	}
	settled("1 +1 -1, 0 ahead, 0 behind")
	gittest.Git(t, ws.Path(), "commit", "-qam", "From outside")
	settled("1 +1 -1, 1 ahead, 0 behind")
	gittest.Write(t, ws.Path(), files{"new": "new\n"})
	settled("2 +2 -1, 1 ahead, 0 behind")
	p.Sh(ws, "git add new; git commit -qm Inside")
	settled("2 +2 -1, 2 ahead, 0 behind")
}

func TestSubmodulesAndOtherRepositoriesCount(t *testing.T) {
	p := start(t, "")
	p.git("submodule", "add", "-q", gittest.New(t, files{"f": lines}), "lib")
	p.land(nil)
	one := p.work("one", "cd lib;"+set("1", "one"))
	other := gittest.New(t, files{"f": lines})
	both, err := p.Create(p.Ctx, api.CreateRequest{Dir: other, Name: "both", Repos: []string{p.repo}})
	berthtest.Must(t, err)
	repos := p.Info(both).Repos
	p.Sh(both, "(cd "+repos[0].ID+";"+set("1", "x")+"); cd "+repos[1].ID+"/lib;"+set("1", "both"))
	p.expect(one, "1 +1 -1, 0 ahead, 0 behind, both: lib lib/f")
	gittest.Commit(t, filepath.Join(p.repo, "lib"), "Theirs", files{"new": "n\n"})
	p.land(nil)
	p.expect(both, fmt.Sprintf("2 +2 -2, 0 ahead, 1 behind, main: %[1]s/lib, one: %[1]s/lib %[1]s/lib/f", repos[1].ID))
}

func TestValidationIsOfThePresentFiles(t *testing.T) {
	p := start(t, "")
	p.land(files{"berth.toml": `validate = ["test ! -e bad"]`})
	ws := p.work("fix", "echo good >good")
	for _, step := range []struct {
		script   string
		validate bool
		want     api.Validation
	}{
		{":", false, api.ValidationNotRun}, {":", true, api.ValidationPassed},
		{"echo >bad", false, api.ValidationNotRun}, {":", true, api.ValidationFailed},
		{"rm bad", false, api.ValidationPassed},
	} {
		p.Sh(ws, step.script)
		if step.validate {
			_, err := ws.Validate(p.Ctx)
			berthtest.Must(t, err)
		}
		if got := p.status(ws).Validation; got != step.want {
			t.Errorf("after %+v: %s", step, got)
		}
	}
}

func TestAModelIsToldOnceAndCanSync(t *testing.T) {
	p := start(t, "[rules]\ndeny = ['Read(secret)']\n")
	ws := p.work("fix", set("1", "ours")+"echo ours >secret")
	session, err := ws.OpenSession(p.Ctx, berth.SessionOptions{})
	berthtest.Must(t, err)
	defer func() { berthtest.Must(t, session.Close(p.Ctx)) }()
	call := func(tool, arguments, want string) {
		t.Helper()
		result, err := session.Call(p.Ctx, api.ToolCall{Tool: tool, Arguments: json.RawMessage(arguments)})
		berthtest.Must(t, err)
		told := strings.Contains(result.Text, "now conflicts")
		if !strings.Contains(result.Text, want) || told != strings.Contains(want, "now conflicts") ||
			strings.Contains(result.Text, "secret") {
			t.Errorf("%s: want %q in:\n%s", tool, want, result.Text)
		}
	}
	const read = `{"file_path":"f"}`
	call("Read", read, "ours")
	p.work("other", set("1", "other")+"echo other >secret")
	call("Read", read, "now conflicts with the workspace other in: f.")
	call("Read", read, "ours")
	p.land(files{"f": strings.Replace(lines, "1", "theirs", 1), "secret": "theirs\n"})
	call("Bash", `{"command":"true"}`, "now conflicts with its target branch main in: f.")
	call("Sync", `{}`, "Conflicts: f")
	call("Sync", `{"markers":true}`, "your side comes first: f")
}

func TestAConflictIsPublishedWhileNobodyLooks(t *testing.T) {
	p := start(t, "")
	ws := p.work("fix", set("1", "ours"))
	p.land(files{"f": strings.Replace(lines, "1", "theirs", 1)})
	ctx, cancel := context.WithTimeout(p.Ctx, time.Minute)
	defer cancel()
	for _, follow := range []bool{true, false} {
		var found []string
		for e, err := range p.Events(ctx, api.EventsRequest{Workspace: ws.ID(), Follow: follow}) {
			berthtest.Must(t, err)
			if e.Type == "workspace.conflict" {
				found = append(found, e.Attrs["with"]+" "+e.Attrs["files"])
			}
			if follow && len(found) > 0 {
				break
			}
		}
		if fmt.Sprint(found) != "[main f]" {
			t.Errorf("got %q", found)
		}
		p.Sh(ws, "echo more >>dir/g")
		p.status(ws)
	}
}

package providertest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

func jobs(t *testing.T, c Config, through frontEnd) {
	t.Run("AJobWithGitInside", func(t *testing.T) {
		t.Parallel()
		j := newJob(t, c, c.Image, through)
		j.commands()
		j.tools()
		j.commit()
		j.resume()
		j.sh("git status --porcelain | grep -qx '?? notes'; git log -1 --format=%s | grep -qx 'Greet the world'")
		j.finish()
	})
	t.Run("AJobThatNeedsOnlySh", func(t *testing.T) {
		t.Parallel()
		j := newJob(t, c, c.BareImage, through)
		j.tools()
		j.history()
		j.reservations()
		j.resume()
		j.revive()
		j.finish()
	})
}

// job is one workspace of a repository, in a runtime of its own.
type job struct {
	t   *testing.T
	ctx context.Context
	workspace
	session
	provider     provider.Provider
	installation string
	repo         string
}

func newJob(t *testing.T, c Config, image string, through frontEnd) *job {
	home := gittest.Dir(t)
	files := map[string]string{"greeting": "hello\n", "src/main.c": "int main;\n", ".gitignore": "*.o\n"}
	if c.Provider.Capabilities().Images {
		files["berth.toml"] = fmt.Sprintf("[container]\nimage = %q\n", image)
	}
	j := &job{t: t, ctx: berth.WithEnv(t.Context(), gittest.Env()), provider: c.Provider, repo: gittest.New(t, files)}
	gittest.Git(t, j.repo, "config", "user.name", "Test")
	gittest.Git(t, j.repo, "config", "user.email", "test@example.com")
	s := got(sqlite.Open(j.ctx, filepath.Join(home, "berth.db")))(t)
	rt := got(berth.Open(j.ctx, berth.Options{Home: home, Store: s, Providers: []provider.Provider{c.Provider}}))(t)
	j.installation = string(got(s.Item(j.ctx, store.Key{Tenant: "_system"}, "installation", "id"))(t).Value)
	t.Cleanup(func() {
		must(t, rt.Close())
		must(t, s.Close())
		if lister, ok := c.Provider.(provider.Lister); ok { // what a failed test has left
			ctx := context.WithoutCancel(j.ctx)
			for _, at := range got(lister.List(ctx, j.installation))(t) {
				must(t, c.Provider.Teardown(ctx, at, provider.Destroy))
			}
		}
	})
	through(j, rt, s, api.CreateRequest{Name: "fix", Dir: j.repo, Provider: c.Provider.Kind()})
	info := got(j.Info(j.ctx))(t)
	if info.Provider != c.Provider.Kind() || info.Sandbox == "" || !info.Ready {
		t.Fatalf("the new workspace is %+v", info)
	}
	return j
}

// sh runs a script that must succeed.
func (j *job) sh(script string) string {
	j.t.Helper()
	var output strings.Builder
	req := api.ExecRequest{Argv: []string{"sh", "-ec", script}, Combined: true}
	p := got(j.Exec(j.ctx, req, api.Streams{Stdout: &output}))(j.t)
	if p.ExitCode == nil || *p.ExitCode != 0 {
		j.t.Fatalf("%s\nfailed: %s", script, output.String())
	}
	return strings.TrimSpace(output.String())
}

// call calls a tool, which must succeed and say something.
func (j *job) call(tool, arguments, says string) {
	j.t.Helper()
	result := got(j.Call(j.ctx, api.ToolCall{Tool: tool, Arguments: json.RawMessage(arguments)}))(j.t)
	if result.IsError || !strings.Contains(result.Text, says) {
		j.t.Fatalf("%s %s gave %q, want %q in it", tool, arguments, result.Text, says)
	}
}

func (j *job) commands() {
	var stdout, stderr strings.Builder
	req := api.ExecRequest{Argv: []string{"sh", "-c", `cat; echo "$WORD" >&2; exit 3`}, Env: []string{"WORD=err"}}
	streams := api.Streams{Stdin: strings.NewReader("in\x00\xff"), Stdout: &stdout, Stderr: &stderr}
	p := got(j.Exec(j.ctx, req, streams))(j.t)
	equal(j.t, "a command's outcome", fmt.Sprintf("%s|%s|%d", &stdout, &stderr, *p.ExitCode), "in\x00\xff|err\n|3")

	stdout.Reset()
	req = api.ExecRequest{Argv: []string{"stty", "size"}, Terminal: &api.TerminalSize{Rows: 31, Cols: 97}}
	got(j.Exec(j.ctx, req, api.Streams{Stdout: &stdout}))(j.t)
	equal(j.t, "the terminal's size", strings.TrimSpace(stdout.String()), "31 97")

	p = got(j.Exec(j.ctx, api.ExecRequest{Argv: []string{"sleep", "600"}, TimeoutMS: 50}, api.Streams{}))(j.t)
	equal(j.t, "why a slow command ended", p.Reason, api.EndTimedOut)
}

// tools leaves greeting changed and notes new.
func (j *job) tools() {
	j.call("Read", `{"file_path": "greeting"}`, "hello")
	j.call("Edit", `{"file_path": "greeting", "old_string": "hello", "new_string": "hello, world"}`, "")
	j.call("Write", `{"file_path": "notes", "content": "remember\n"}`, "")
	j.call("Glob", `{"pattern": "**/*.c"}`, "src/main.c")
	j.call("Grep", `{"pattern": "wor.d"}`, "greeting")
	j.call("Bash", `{"command": "cat greeting notes"}`, "hello, world\nremember")
}

// commit shows that a commit inside reaches the host, and that nothing else does.
func (j *job) commit() {
	main := gittest.Git(j.t, j.repo, "rev-parse", "main")
	head := j.sh(
		"git commit -qam 'Greet the world'; git branch -qD main; git config core.fsmonitor false; git rev-parse HEAD")
	equal(j.t, "the host's branches", gittest.Git(j.t, j.repo, "rev-parse", "berth/fix", "main"), head+"\n"+main)
	equal(j.t, "whether the host's configuration changed",
		strings.Contains(gittest.Read(j.t, j.repo, ".git/config"), "fsmonitor"), false)
}

// history leaves the files as it found them.
func (j *job) history() {
	mark := got(j.Checkpoint(j.ctx, api.CheckpointRequest{Label: "good"}))(j.t)
	j.sh("chmod 700 notes; ln -s notes link")
	j.sh("rm -r src link; echo ruined >notes")
	got(j.Undo(j.ctx))(j.t)
	equal(j.t, "what undo brought back", j.sh("test -x notes; cat link src/main.c"), "remember\nint main;")
	got(j.Restore(j.ctx, api.RestoreRequest{ID: mark.ID}))(j.t)
	j.sh("test ! -x notes; test ! -L link")
}

// reservations leaves the files as it found them. A sandbox that cannot enforce
// one must refuse to start the command.
func (j *job) reservations() {
	try := func(reserve api.Reservation, script string) (ok bool, _ error) {
		p, err := j.Exec(j.ctx, api.ExecRequest{Argv: []string{"sh", "-ec", script}, Reserve: reserve}, api.Streams{})
		return err == nil && *p.ExitCode == 0, err
	}
	readOnly, scoped := api.Reservation{ReadOnly: true}, api.Reservation{Write: []string{"out/"}}
	if _, err := try(readOnly, "true"); fault.Is(err, fault.SandboxUnavailable) {
		j.t.Logf("it cannot enforce reservations: %v", err)
		return
	}
	for _, script := range []string{"echo x >notes", ": >new", "rm notes", "chmod +x notes"} {
		for _, reserve := range []api.Reservation{readOnly, scoped} {
			equal(j.t, fmt.Sprintf("whether %q worked under %+v", script, reserve),
				got(try(reserve, script))(j.t), false)
		}
	}
	equal(j.t, "whether a command could change what it reserved",
		got(try(scoped, `cat notes >out/copy; chmod +x out/copy; : >"$TMPDIR/scratch"`))(j.t), true)
	j.sh("rm -r out")
}

func (j *job) resume() {
	got(j.Start(j.ctx, api.ExecRequest{Argv: []string{"sleep", "600"}}))(j.t)
	must(j.t, j.Stop(j.ctx))
	equal(j.t, "the state", got(j.Info(j.ctx))(j.t).State, api.Stopped)
	equal(j.t, "the files after resuming", j.sh("cat greeting notes"), "hello, world\nremember")
	for _, p := range got(j.Processes(j.ctx))(j.t).Processes {
		equal(j.t, fmt.Sprint("the state of ", p.Command), p.State, api.ProcessEnded)
	}
}

func (j *job) revive() {
	_, err := j.Remove(j.ctx, api.RemoveRequest{})
	fails(j.t, "removing uncommitted work", err, fault.Dirty)
	j.remove(api.RemoveRequest{Allow: []string{"dirty"}})
	must(j.t, j.Revive(j.ctx))
	equal(j.t, "the files after reviving", j.sh("cat greeting notes"), "hello, world\nremember")
}

func (j *job) finish() {
	var patch strings.Builder
	diff := got(j.Diff(j.ctx, api.DiffRequest{}, &patch))(j.t)
	if len(diff.Files) != 2 || !strings.Contains(patch.String(), "+hello, world") ||
		!strings.Contains(patch.String(), "+remember") {
		j.t.Fatalf("the diff is %+v\n%s", diff, &patch)
	}
	// Only the merged tree has both files, and it gets a sandbox of its own.
	contract, _ := os.ReadFile(filepath.Join(j.repo, "berth.toml")) // without images there is none
	gittest.Commit(j.t, j.repo, "Meanwhile", map[string]string{
		"meanwhile": "", "berth.toml": "validate = ['test -e notes -a -e meanwhile']\n" + string(contract),
	})
	merge := got(j.Merge(j.ctx, api.MergeRequest{Message: "Keep notes"}))(j.t)
	equal(j.t, "the merge's validation", merge.Validation, api.ValidationPassed)
	equal(j.t, "the user's checkout", gittest.Read(j.t, j.repo, "greeting")+gittest.Read(j.t, j.repo, "notes"),
		"hello, world\nremember\n")
	equal(j.t, "its status", gittest.Git(j.t, j.repo, "status", "--porcelain"), "")
	j.remove(api.RemoveRequest{})
	gittest.Git(j.t, j.repo, "fsck", "--strict")
}

// remove checks that nothing is left.
func (j *job) remove(req api.RemoveRequest) {
	path := got(j.Info(j.ctx))(j.t).Path
	equal(j.t, "the state", got(j.Remove(j.ctx, req))(j.t).State, api.Closed)
	if _, err := os.Lstat(path); !os.IsNotExist(err) {
		j.t.Errorf("%s is still there: %v", path, err)
	}
	equal(j.t, "the number of worktrees",
		strings.Count(gittest.Git(j.t, j.repo, "worktree", "list", "--porcelain"), "worktree "), 1)
	left, _ := sandboxes(j.t, j.provider, j.installation)
	equal(j.t, "the number of sandboxes left", len(left), 0)
}

package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestCreateMakesALockedWorktreeOnItsBranch(t *testing.T) {
	r, repo := start(t, "")
	config := gittest.Read(t, repo, ".git/config")
	gittest.Write(t, repo, map[string]string{"a.txt": "unsaved\n"})
	info := r.Info(r.New(repo, "fix"))

	equal(t, "state", info.State, api.Active)
	equal(t, "ready", info.Ready, true)
	equal(t, "base", info.Repos[0].Base, gittest.Git(t, repo, "rev-parse", "HEAD"))
	equal(t, "target", info.Repos[0].Target, "main")
	equal(t, "branch", gittest.Git(t, info.Path, "branch", "--show-current"), "berth/fix")
	equal(t, "content", gittest.Read(t, info.Path, "a.txt"), "a\n")
	equal(t, "config", gittest.Read(t, repo, ".git/config"), config)
	if list := gittest.Git(t, repo, "worktree", "list", "--porcelain"); !strings.Contains(list,
		"locked berth workspace fix") {
		t.Errorf("the worktree is not locked in its workspace's name:\n%s", list)
	}
	if notes := strings.Join(info.Notes, "\n"); !strings.Contains(notes, "left out (a.txt)") {
		t.Errorf("the notes do not say what was left out: %s", notes)
	}
	links, _ := filepath.Glob(filepath.Join(r.Home, "names", "*", "fix"))
	if len(links) != 1 {
		t.Fatalf("links: %v", links)
	}
	equal(t, "through the link", gittest.Read(t, links[0], "a.txt"), "a\n")
}

func TestRepeatedCreateRunsNoGitAndAConflictingOneIsRefused(t *testing.T) {
	r, repo := start(t, "")
	first := r.New(repo, "fix")
	noGit := berth.WithEnv(t.Context(), []string{"PATH=/nonexistent"})
	again, err := r.Create(noGit, api.CreateRequest{Dir: repo, Name: "fix"})
	berthtest.Must(t, err)
	equal(t, "id", again.ID(), first.ID())

	for _, req := range []api.CreateRequest{
		{Branch: "other"}, {From: "HEAD~0"}, {Dirty: true}, {Repos: []string{project(t)}},
	} {
		req.Dir, req.Name = repo, "fix"
		_, err := r.Create(r.Ctx, req)
		berthtest.Fails(t, err, fault.Exists)
	}
}

func TestParallelCreatesAllSucceed(t *testing.T) {
	r, repo := start(t, "")
	const calls, names = 32, 24 // some race for one name
	ids := make([]string, calls)
	var group errgroup.Group
	for i := range calls {
		group.Go(func() error {
			ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: fmt.Sprint("w", i%names)})
			if err == nil {
				ids[i] = ws.ID()
			}
			return err
		})
	}
	berthtest.Must(t, group.Wait())
	for i := names; i < calls; i++ {
		equal(t, "the id of a shared name", ids[i], ids[i-names])
	}
	equal(t, "worktrees", strings.Count(gittest.Git(t, repo, "worktree", "list"), "[berth/w"), names)

	seen, pages := map[string]bool{}, 0
	for req := (api.ListRequest{Dir: repo, Limit: 10}); pages == 0 || req.Cursor != ""; pages++ {
		page, err := r.List(r.Ctx, req)
		berthtest.Must(t, err)
		for _, w := range page.Workspaces {
			seen[w.ID] = true
		}
		req.Cursor = page.NextCursor
	}
	equal(t, "listed", len(seen), names)
	equal(t, "pages", pages, 3)
}

func TestBadRequestsLeaveNothingBehind(t *testing.T) {
	r, repo := start(t, "")
	before := footprint(t, repo)
	for name, req := range map[string]api.CreateRequest{
		"a path":           {Dir: repo, Name: "../x"},
		"a flag":           {Dir: repo, Name: "-x"},
		"no repository":    {Dir: gittest.Dir(t), Name: "x"},
		"no directory":     {Dir: filepath.Join(repo, "absent"), Name: "x"},
		"unknown ref":      {Dir: repo, Name: "x", From: "absent"},
		"bad branch":       {Dir: repo, Name: "x", Branch: "a..b"},
		"unknown provider": {Dir: repo, Name: "x", Provider: "cloud"},
		"unknown level":    {Dir: repo, Name: "x", Sandbox: "strong"}, // found only when the sandbox starts
	} {
		t.Log(name)
		_, err := r.Create(r.Ctx, req)
		berthtest.Fails(t, err, fault.Invalid)
	}
	equal(t, "repository", footprint(t, repo), before)
	equal(t, "trees", trees(r), 0)
	list, err := r.List(r.Ctx, api.ListRequest{Closed: true})
	berthtest.Must(t, err)
	equal(t, "records", len(list.Workspaces), 0)
}

func TestFailedCreateKeepsABranchThatItDidNotMake(t *testing.T) {
	r, repo := start(t, "")
	gittest.Git(t, repo, "branch", "mine")
	before := footprint(t, repo)
	_, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: "x", Branch: "mine", Sandbox: "strong"})
	berthtest.Fails(t, err, fault.Invalid)
	equal(t, "repository", footprint(t, repo), before)
}

func TestSeveralRepositoriesAreMadeTogetherOrNotAtAll(t *testing.T) {
	r, repo := start(t, "")
	second := project(t)
	broken := gittest.New(t, map[string]string{"secret": "x\n"})
	gittest.Commit(t, broken, "Filter", map[string]string{".gitattributes": "secret filter=crypt\n"})
	gittest.Git(t, broken, "config", "filter.crypt.smudge", "false")
	gittest.Git(t, broken, "config", "filter.crypt.required", "true")
	before := footprint(t, repo) + footprint(t, second)

	if _, err := r.Create(r.Ctx,
		api.CreateRequest{Dir: repo, Name: "all", Repos: []string{second, broken}}); err == nil {
		t.Fatal("a repository whose filter fails was checked out")
	}
	equal(t, "repositories", footprint(t, repo)+footprint(t, second), before)
	equal(t, "trees", trees(r), 0)

	ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: "both", Repos: []string{repo, second}})
	berthtest.Must(t, err)
	equal(t, "side by side", r.Sh(ws, "echo *"), "repo repo-2")
	r.Sh(ws, "echo one > repo/a.txt; cd repo-2; echo two > a.txt; git commit -qam Two")
	_, err = ws.Remove(r.Ctx, allow())
	berthtest.Fails(t, err, fault.Dirty)
	remove(r, ws, "dirty")
	revive(r, ws)
	equal(t, "revived", r.Sh(ws, "cat repo/a.txt; git -C repo-2 log -1 --format=%s"), "one\nTwo")
}

func TestLimitsAreEnforced(t *testing.T) {
	r, repo := start(t, "[limits]\nrepositories = 1\nworkspaces = 1\n")
	_, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: "x", Repos: []string{project(t)}})
	berthtest.Fails(t, err, fault.Limit)

	first := r.New(repo, "first")
	_, err = r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: "second"})
	berthtest.Fails(t, err, fault.Limit)
	berthtest.Fails(t, first.Attach(r.Ctx, api.Artifact{Name: "log", URI: "file:///" + strings.Repeat("x", 8<<20)}),
		fault.Limit)

	remove(r, first)
	r.New(repo, "second")
	berthtest.Fails(t, first.Revive(r.Ctx), fault.Limit)
}

func TestArtifactsAreReferencesReplacedByName(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	berthtest.Fails(t, ws.Attach(r.Ctx, api.Artifact{Name: "log", URI: "data:,content"}), fault.Invalid)
	berthtest.Must(t,
		ws.Attach(r.Ctx, api.Artifact{Name: "log", URI: "s3://logs/1"}, api.Artifact{Name: "log", URI: "s3://logs/2"}))
	equal(t, "artifacts", fmt.Sprint(r.Info(ws).Artifacts), "[{log s3://logs/2 }]")
}

func TestApprovedRootsAreCheckedAfterResolvingLinks(t *testing.T) {
	approved := project(t)
	r, outside := start(t, fmt.Sprintf("[roots]\nrepositories = [%q]\n", filepath.Dir(approved)))
	link := filepath.Join(filepath.Dir(approved), "link")
	berthtest.Must(t, os.Symlink(outside, link))
	_, err := r.Create(r.Ctx, api.CreateRequest{Dir: link, Name: "x"})
	berthtest.Fails(t, err, fault.PathEscape)
	r.New(approved, "x")
}

func TestStateInsideTheRepositoryIsRefused(t *testing.T) {
	t.Parallel()
	repo := project(t)
	r := berthtest.Open(t, berth.Options{Home: filepath.Join(repo, ".berth")})
	_, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: "x"})
	berthtest.Fails(t, err, fault.Invalid)
}

func TestNamesBelongToARepositoryAndATenant(t *testing.T) {
	r, repo := start(t, "")
	other := project(t)
	mine, theirs := r.New(repo, "fix"), r.New(other, "fix")
	for _, c := range []struct{ dir, name, want string }{
		{repo, "fix", mine.ID()}, {other, "fix", theirs.ID()},
		{mine.Path(), "", mine.ID()}, {theirs.Path(), "fix", theirs.ID()}, {"/", mine.ID(), mine.ID()},
	} {
		found, err := r.Find(r.Ctx, c.dir, c.name)
		berthtest.Must(t, err)
		equal(t, c.dir+" "+c.name, found.ID(), c.want)
	}

	stranger := r.Tenant("stranger")
	_, err := stranger.Find(r.Ctx, repo, "fix")
	berthtest.Fails(t, err, fault.NotFound)
	_, err = stranger.Get(r.Ctx, mine.ID())
	equal(t, "by id", fault.From(err).Code, fault.NotFound)
	list, err := stranger.List(r.Ctx, api.ListRequest{})
	berthtest.Must(t, err)
	equal(t, "listed", len(list.Workspaces), 0)
	for event, err := range stranger.Events(r.Ctx, api.EventsRequest{}) {
		berthtest.Must(t, err)
		t.Errorf("another tenant sees %+v", event)
	}
}

func TestCreateFromInsideAWorkspaceStartsAtItsHead(t *testing.T) {
	r, repo := start(t, "")
	first := r.New(repo, "first")
	head := r.Sh(first, "echo x > a.txt; git commit -qam X; git rev-parse HEAD")
	second := r.New(first.Path(), "second")
	equal(t, "base", r.Info(second).Repos[0].Base, head)
	remove(r, first)
	equal(t, "content", r.Sh(second, "cat a.txt"), "x")
	remove(r, second)
	equal(t, "revived", gittest.Read(t, revive(r, second), "a.txt"), "x\n")
}

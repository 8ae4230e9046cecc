package ui

import (
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/provider/docker"
)

// act presses a button of the open workspace, says yes, and waits for the outcome.
func (b *tab) act(button, outcome string) {
	b.t.Helper()
	b.click("#about button", button)
	if strings.HasSuffix(button, "…") {
		b.confirm()
	}
	b.sees(".job", outcome)
}

func TestWorkIsTakenFromSyncToRemovalAndBack(t *testing.T) {
	b, s := newTab(t), newSite(t)
	remote := gittest.Dir(t)
	gittest.Git(t, remote, "init", "--bare")
	gittest.Git(t, s.repo, "remote", "add", "origin", remote)
	gittest.Commit(t, s.repo, "Add a contract", map[string]string{"berth.toml": "validate = ['grep good a']\n"})
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "echo bad > a")
	gittest.Commit(t, s.repo, "Move on", map[string]string{"b": "b\n"})
	b.open(s.url + "#/" + ws.ID())

	b.sees(".card", "1 behind main")
	b.act("Sync…", "Synced fix")
	b.until(`!$(".card").textContent.includes("behind") && document.activeElement.dataset.action === "sync"`)
	gittest.Read(t, ws.Path(), "b")
	b.act("Validate", "failed validation")
	b.sees(".card", "validation failed")
	b.act("Merge…", "Merging fix in repo failed")
	s.Sh(ws, "echo good > a")
	b.act("Validate", "passed validation")
	b.sees(".card .good", "validated")
	b.screenshot("validated")
	b.act("Merge…", "Merged fix")
	b.sees("#content h2", "Merged")
	gittest.Read(t, s.repo, "a")
	b.act("Unmerge…", "Took back")
	if got := gittest.Git(t, s.repo, "log", "-1", "--format=%s"); got != "Move on" {
		t.Errorf("after the unmerge main is at %q", got)
	}
	b.act("Push…", "Pushed fix")
	gittest.Git(t, remote, "cat-file", "-e", "berth/fix:a")
	b.until(`!$(".card").textContent.includes("running")`)
	b.act("Stop", "Stopped fix")
	b.sees(".card", "stopped")
	b.act("Remove…", "Removed fix")
	b.click("#places a", "Removed")
	b.click("#sheet button", "Revive")
	b.sees(".job", "Revived fix")
	if got := gittest.Read(t, s.Info(ws).Path, "a"); got != "good\n" {
		t.Errorf("the revived file has %q", got)
	}
}

func TestAQueueOutlastsAReloadAndSkipsWhatCollides(t *testing.T) {
	b, s := newTab(t), openSite(t, siteOptions{role: ops.Operator})
	gittest.Commit(t, s.repo, "Add a contract", map[string]string{"berth.toml": "validate = ['sleep 2']\n"})
	for name, script := range map[string]string{
		"one": "echo 1 > README", "two": "echo 2 > README", "other": "echo > c",
	} {
		s.Sh(s.New(s.repo, name), script)
	}
	b.open(s.url)
	b.sees(".card", "conflicts with two")
	b.press("x")
	b.until(`$$(".collision").length === 1 && $(".collision .files").textContent === "README"`)
	b.screenshot("conflicts")
	b.press("q")
	for _, name := range []string{"two", "one", "other"} {
		b.until(`$$("label.item").some((e) => e.querySelector(".name").textContent === "` + name + `" && !e.click())`)
	}
	b.click("#sheet button", "Merge 3")
	b.confirm()
	b.sees(".job", "Merg")
	b.screenshot("queue")
	b.do("Page.reload", nil)
	b.sees(".job", "Merged 2 of 3")
	b.sees(".job", "Skipped one")
	if got := gittest.Read(t, s.repo, "README"); got != "2\n" {
		t.Errorf("main has %q", got)
	}
	b.press("x")
	b.sees(".collision", "one and the branch main")
	b.screenshot("queued")
}

func TestThePageOffersOnlyWhatItsTokenMayDo(t *testing.T) {
	for role, want := range map[ops.Role]string{ops.Reader: "", ops.Agent: "Validate,Stop,Restore…"} {
		t.Run(string(role), func(t *testing.T) {
			b, s := newTab(t), openSite(t, siteOptions{role: role})
			gittest.Commit(t, s.repo, "Add a contract", map[string]string{"berth.toml": "validate = ['true']\n"})
			ws := s.New(s.repo, "fix")
			s.Sh(ws, "echo work > a")
			session, err := ws.OpenSession(s.Ctx, berth.SessionOptions{})
			berthtest.Must(t, err)
			_, err = session.Call(s.Ctx, api.ToolCall{Tool: "Bash", Arguments: []byte(`{"command": "touch x"}`)})
			berthtest.Must(t, err)
			b.open(s.url + "#/" + ws.ID())
			b.sees("#link", string(role))
			b.sees(".approval", "Only an operator")
			b.sees(".card", "not validated")
			b.click(".step", "echo work")
			b.sees("#heading", "echo work")
			b.sees("#content", "work")
			b.until(`$$("#about button, .approval button, #restore").map((e) => e.textContent).join() === "` + want +
				`"`)
			b.until(`!$("#places").textContent.includes("queue")`)
			if role == ops.Agent {
				b.act("Validate", "passed validation")
			}
			// The server is the judge, whatever the page offers.
			b.eval(`import("/page/actions.js").then((m) => m.begin(["workspaces", "` + ws.ID() + `", "merge"], {}))`)
			b.sees(".job .problem", "operator")
		})
	}
}

func TestAServersServiceOffersAPreview(t *testing.T) {
	b, s := newTab(t), openSite(t, siteOptions{role: ops.Agent})
	gittest.Commit(t, s.repo, "Add a contract", map[string]string{
		"berth.toml": "[[service]]\nname = 'web'\nrun = 'sleep 999'\nport = 8000\nhealth = 'true'\n",
	})
	s.New(s.repo, "fix")
	b.open(s.url)
	b.click("button.chip", "web")
	b.confirm()
	b.sees(`.toast a[href*=".previews.example.org"][rel~=noreferrer]`, "Open web")
}

func TestAnApprovalThatIsAskedOverMCP(t *testing.T) {
	b, s := newTab(t), openSite(t, siteOptions{role: ops.Operator})
	ws := s.New(s.repo, "fix")
	transport := &mcp.StreamableClientTransport{
		Endpoint:   s.server + "/v1/mcp?repo=shop&workspace=fix",
		HTTPClient: &http.Client{Transport: bearer(s.serverToken)},
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(s.Ctx, transport, nil)
	berthtest.Must(t, err)
	defer session.Close()
	refused := func() bool {
		call := &mcp.CallToolParams{Name: "Bash", Arguments: map[string]string{"command": "touch x"}}
		result, err := session.CallTool(s.Ctx, call)
		berthtest.Must(t, err)
		return result.IsError
	}
	b.open(s.url)
	if !refused() {
		t.Fatal("it ran without asking")
	}
	b.sees(".card", "asks for approval")
	b.click(".approval button", "Allow once")
	b.sees(".toast", "Allowed Bash")
	if refused() {
		t.Fatal("it was refused after the approval")
	}
	gittest.Read(t, ws.Path(), "x")
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func TestDockerWorkIsReviewedAndMergedOnThePage(t *testing.T) {
	host := need.Env(t, "BERTH_TEST_DOCKER")
	t.Setenv("BERTH_TEST_LONG", "1")
	engine := docker.New(docker.Options{Host: host, Image: "localhost/berth-test:git", Dir: gittest.Dir(t)})
	b, s := newTab(t), openSite(t, siteOptions{provider: engine, env: []string{"DOCKER_HOST=" + host}})
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "echo contained | tee a")
	b.open(s.url + "#/" + ws.ID())
	b.sees("#about", "docker")
	b.sees("#content", "contained")
	b.click("#tabs a", "processes")
	b.sees(".output", "contained")
	b.act("Stop", "Stopped fix")
	b.act("Merge…", "Merged fix")
	gittest.Read(t, s.repo, "a")
	b.act("Remove…", "Removed fix")
	if state := s.Info(ws).State; state != api.Closed {
		t.Errorf("it is %s", state)
	}
}

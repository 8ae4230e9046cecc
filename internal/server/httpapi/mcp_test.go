package httpapi

import (
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// headers adds its own to each request.
type headers map[string]string

func (h headers) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range h {
		r.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(r)
}

type arguments = map[string]string

// mcp connects with a token and secrets. What it returns calls a tool, checks
// whether that failed, and returns its text.
func (r *replica) mcp(token, query string, secrets ...string) func(fails bool, tool string, a arguments) string {
	t := r.t
	transport := &sdk.StreamableClientTransport{Endpoint: r.web.URL + "/v1/mcp?" + query, HTTPClient: &http.Client{
		Transport: headers{"Authorization": "Bearer " + token, httpwire.EnvHeader: httpwire.EncodeEnv(secrets)},
	}}
	session := got(sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil))(t)
	t.Cleanup(func() { session.Close() })
	return func(fails bool, tool string, a arguments) string {
		t.Helper()
		result := got(session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: a}))(t)
		text := result.Content[0].(*sdk.TextContent).Text
		if result.IsError != fails {
			t.Fatalf("%s gave %s", tool, text)
		}
		return text
	}
}

func TestMCPWorksOverHTTPAtAnyReplica(t *testing.T) {
	s := newSite(t)
	gittest.Write(t, s.repo, map[string]string{"berth.toml": "secrets = ['TOKEN']\n"})
	owner, other := s.start(), s.start()
	trust := api.TrustRequest{Dir: "shop", Grant: api.Access{Secrets: []string{"TOKEN"}}}
	got(owner.as(operator).Trust(t.Context(), trust))(t)
	ws := owner.create("fix")
	call := other.mcp(s.tokens[agent], "repo=shop&workspace=fix", "TOKEN=hunter2")
	// The edit needs the read, so the two requests must share a session.
	call(false, "Read", arguments{"file_path": "README"})
	call(false, "Edit", arguments{"file_path": "README", "old_string": "hello", "new_string": "edited"})
	if text := gittest.Read(t, ws.Path(), "README"); text != "edited\n" {
		t.Errorf("README is %q", text)
	}
	withSecret := arguments{"command": `test "$TOKEN" = hunter2 && echo same`}
	call(false, "Bash", withSecret)

	unbound := other.mcp(s.tokens[agent], "repo=shop")
	unbound(false, "Read", arguments{"workspace": "fix", "file_path": "README"})
	metrics := other.scrape()
	if !strings.Contains(metrics, `{operation="callTool",code="forwarded"} 4`) {
		t.Errorf("not every call went to the owner:\n%s", metrics)
	}
	owner.stop()
	call(false, "Bash", withSecret)
}

func TestMCPIsHeldToItsTokensRoleTenantAndRepositories(t *testing.T) {
	r := newSite(t).start()
	r.create("fix")
	if status, _, _ := r.plain(reader, "POST", "/v1/mcp?repo=shop", "{}"); status != http.StatusForbidden {
		t.Errorf("a reader got %d", status)
	}
	unregistered := gittest.New(t, map[string]string{"README": ""})
	for token, repo := range map[string]string{r.tokens[operator]: unregistered, r.token("b", operator): r.repo} {
		call := r.mcp(token, "repo="+repo)
		call(true, "ListWorkspaces", arguments{})
		call(true, "CreateWorkspace", arguments{"name": "new"})
		call(true, "Read", arguments{"workspace": "fix", "file_path": "README"})
	}
}

package mcp_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/dev/netnstest"
	"github.com/berth/berth/tool"
)

// clientsVariable names the directory that .ci/mcp-clients.sh has filled.
const clientsVariable = "BERTH_TEST_MCP_CLIENTS"

func runClient(t *testing.T, program string, arguments ...string) (string, error) {
	t.Helper()
	dir := need.Env(t, clientsVariable)
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "node_modules", ".bin", program), arguments...)
	cmd.Dir = gittest.Dir(t)
	cmd.Env = []string{
		"HOME=" + cmd.Dir, "MCP_INSPECTOR_SECRET_STORE=memory",
		"PATH=" + filepath.Join(dir, "node", "bin") + ":" + os.Getenv("PATH"),
	}
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	return string(out), err
}

func TestRealConformanceSuite(t *testing.T) {
	need.Env(t, clientsVariable)
	if !netnstest.Enter(t) {
		return
	}
	// The suite sends no token, drops the query, and calls as a page of the server's own.
	front := httptest.NewUnstartedServer(nil)
	defer front.Close()
	s := newSite(t, "", files{"a": ""}).serve("--origin", "http://"+front.Listener.Addr().String())
	endpoint, err := url.Parse(s.url + "/v1/mcp?repo=shop&workspace=fix")
	berthtest.Must(t, err)
	front.Config.Handler = &httputil.ReverseProxy{
		Transport: bearer(s.token), Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = endpoint },
	}
	front.Start()
	conforms(t, front.URL, "2025-11-25", "server-initialize ping tools-list dns-rebinding-protection")
	conforms(t, front.URL, newest,
		"tools-list dns-rebinding-protection caching http-header-validation server-sse-multiple-streams")

	const calls = "tools-call-simple-text tools-call-image tools-call-error tools-call-with-progress"
	fixtures := fixtureServer(t)
	conforms(t, fixtures, "2025-11-25", calls)
	conforms(t, fixtures, newest,
		calls+` server-stateless input-required-result-request-state input-required-result-tampered-state
		input-required-result-missing-input-response input-required-result-result-type
		input-required-result-unsupported-methods
		input-required-result-ignore-extra-params input-required-result-validate-input`)
}

// conforms judges the named scenarios of one run. The others need prompts,
// resources, sampling, or kinds of content and forms that berth never sends.
func conforms(t *testing.T, url, version, scenarios string) {
	t.Helper()
	inapplicable := []string{
		// No tool fails for want of a client's capability: berth falls back to berth approve.
		"sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400",
		"sep-2549-prompts-list-caching-hints",
	}
	dir := gittest.Dir(t)
	out, err := runClient(t, "conformance", "server", "--url", url, "--suite", "all", "--spec-version", version,
		"--output-dir", dir)
	for scenario := range strings.FieldsSeq(scenarios) {
		reports, _ := filepath.Glob(filepath.Join(dir, "server-"+scenario+"-2*"))
		if len(reports) != 1 {
			t.Fatalf("%s did not run: %v\n%s", scenario, err, out)
		}
		var checks []struct{ ID, Status, ErrorMessage string }
		berthtest.Must(t, json.Unmarshal([]byte(gittest.Read(t, reports[0], "checks.json")), &checks))
		passed := 0
		for _, c := range checks {
			if c.Status == "SUCCESS" {
				passed++
			} else if c.Status == "FAILURE" && !slices.Contains(inapplicable, c.ID) {
				t.Errorf("%s, %s: %s: %s", version, scenario, c.ID, c.ErrorMessage)
			}
		}
		t.Logf("%s, %s: %d checks passed", version, scenario, passed)
		if passed == 0 {
			t.Fail()
		}
	}
}

// fixtureServer serves a session with the tools that the suite's scenarios call
// by name, added as a library user would add them.
func fixtureServer(t *testing.T) string {
	t.Helper()
	fixture := func(
		name string, requires []gate.Requirement, run func(context.Context) (tool.Result, error),
	) tool.Definition {
		return tool.Define([]string{name}, 0, func(tool.Bindings) ([]tool.Tool, error) {
			return []tool.Tool{
				tool.New(name, "For the conformance suite.", func(context.Context, struct{}) (tool.Plan, error) {
					return tool.Plan{Requires: requires, Run: run}, nil
				}),
			}, nil
		})
	}
	text := func(context.Context) (tool.Result, error) {
		return tool.Result{Text: "This is a simple text response for testing."}, nil
	}
	asks := []gate.Requirement{{Kind: gate.Command, Target: "echo hello"}}
	r := berthtest.New(t, askConfig)
	session, err := r.New(gittest.New(t, files{"a": ""}), "fix").OpenSession(r.Ctx, berth.SessionOptions{
		Tools: []tool.Definition{
			fixture("test_simple_text", nil, text),
			fixture("test_image_content", nil, func(context.Context) (tool.Result, error) {
				return tool.Result{Images: []api.Image{{MediaType: "image/png", Data: []byte(png)}}}, nil
			}),
			fixture("test_error_handling", nil, func(context.Context) (tool.Result, error) {
				return tool.Result{}, fault.New(fault.Invalid, "this tool always fails")
			}),
			fixture("test_tool_with_progress", nil, func(ctx context.Context) (tool.Result, error) {
				for step := range 3 {
					caller.Status(ctx, "step %d", step)
				}
				return text(ctx)
			}),
			fixture("test_input_required_result_elicitation", asks, text),
			fixture("test_input_required_result_request_state", asks, text),
			fixture("test_input_required_result_tampered_state", asks, text),
			fixture("test_streaming_elicitation", asks, text),
			fixture("test_logging_tool", nil, text),
		},
	})
	berthtest.Must(t, err)
	server := httptest.NewServer(mcp.Handler(func(*http.Request) (mcp.Backend, error) {
		return mcp.Backend{Tools: session.Tools(), Session: session, Approver: r}, nil
	}))
	t.Cleanup(func() {
		server.Close()
		berthtest.Must(t, session.Close(context.Background()))
	})
	return server.URL + "/mcp"
}

func TestRealInspector(t *testing.T) {
	need.Env(t, clientsVariable)
	if !netnstest.Enter(t) {
		return
	}
	stdio, served := newSite(t, "", files{"a": "one\n"}), newSite(t, "", files{"a": "one\n"}).serve()
	servers, err := json.Marshal(args{"mcpServers": args{
		"stdio": args{
			"command": "berth", "args": []string{"-C", stdio.repo, "mcp", "fix"}, "env": args{"BERTH_HOME": stdio.home},
		},
		"http": args{
			"type": "http", "url": served.url + "/v1/mcp?repo=shop&workspace=fix",
			"headers": args{"Authorization": "Bearer " + served.token},
		},
	}})
	berthtest.Must(t, err)
	dir := gittest.Dir(t)
	gittest.Write(t, dir, files{"servers.json": string(servers)})
	for name, s := range map[string]*site{"stdio": stdio, "http": served} {
		for _, era := range []string{"legacy", "modern"} {
			inspect := func(arguments ...string) string {
				out, err := runClient(t, "mcp-inspector", append([]string{
					"--cli", "--config", filepath.Join(dir, "servers.json"), "--server", name, "--protocol-era", era,
				}, arguments...)...)
				if err != nil {
					t.Fatalf("%s, %s: %v: %v\n%s", name, era, arguments, err, out)
				}
				return out
			}
			// With --strict it fails on a schema that some client would refuse.
			has(t, inspect("--method", "tools/list", "--strict"), `"Read"`, `"ApplyPatch"`)
			has(t, inspect("--method", "tools/call", "--tool-name", "Bash",
				"--tool-arg", "command=echo "+era+" >> a; cat a", "timeout=60000"), `one\nlegacy`)
		}
		has(t, s.berth("diff", "fix"), "+legacy\n+modern")
	}
}

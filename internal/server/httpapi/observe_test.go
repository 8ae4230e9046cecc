package httpapi

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
)

// scrape waits until the metrics have all the lines, or lines that start so.
func (r *replica) scrape(lines ...string) string {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		_, _, text := r.plain(ops.Admin, "GET", metricsPath, "")
		missing := slices.DeleteFunc(slices.Clone(lines), func(l string) bool { return strings.Contains(text, "\n"+l) })
		if len(missing) == 0 {
			return text
		} else if time.Now().After(deadline) {
			r.t.Fatalf("%q are not in\n%s", missing, text)
		}
	}
}

func TestMetricsCoverEveryTenantAndAreForTheServersOperator(t *testing.T) {
	r := newSite(t).start()
	ctx := t.Context()
	r.tokens["own"] = r.token(DefaultTenant, operator)
	for role, want := range map[ops.Role]int{reader: 403, agent: 403, operator: 403, "own": 200} {
		if status, _, _ := r.plain(role, "GET", metricsPath, ""); status != want {
			t.Errorf("%s got %d", role, status)
		}
	}
	must(t, r.create("secret-name").Stop(ctx))
	got(r.as(operator).Warm(ctx, api.WarmRequest{Dir: "shop", Count: new(2)}))(t)
	r.scrape(`berth_spares{state="ready"} 2`)
	r.create("warm")

	broken := gittest.New(t, map[string]string{"berth.toml": "[[check]]\nrun = 'false'\n"})
	must(t, access.Repositories{Store: r.store}.Add(ctx, "b", access.Repository{Name: "shop", Path: broken}))
	got(r.with(r.token("b", agent)).Create(ctx, api.CreateRequest{Name: "red", Dir: "shop"}))(t)
	text := r.scrape(
		`berth_workspaces{provider="local",state="active"} 2`+"\n",
		`berth_workspaces{provider="local",state="stopped"} 1`+"\n",
		`berth_workspaces{provider="docker",state="active"} 0`+"\n",
		`berth_workspaces_not_ready{provider="local"} 1`+"\n",
		`berth_sandboxes{provider="local"} 2`+"\n",
		`berth_sandbox_start_seconds_count{provider="local"} `,
		`berth_workspace_creation_seconds_count{provider="local",kind="new",outcome="ready"} 2`+"\n",
		`berth_workspace_creation_seconds_count{provider="local",kind="new",outcome="not_ready"} 1`+"\n",
		`berth_spare_claims_total{outcome="hit"} 1`+"\n",
		`berth_failures_total{kind="sandbox_start",provider="local"} 0`+"\n",
		`berth_disk_free_bytes{directory="trees"} `, `berth_disk_used_bytes{use="trees"} `, "berth_metrics_complete 1",
	)
	if strings.Contains(text, "secret-name") {
		t.Errorf("a workspace is named in\n%s", text)
	}

	gittest.Write(t, r.home, map[string]string{"config.toml": "[sandbox]\nrequire = 'container'\n"})
	fails(r.as(agent).Named("shop", "secret-name").Start(ctx, api.ExecRequest{Argv: []string{"true"}}))(
		t, fault.SandboxUnavailable)
	r.scrape(`berth_failures_total{kind="sandbox_start",provider="local"} 1`)
}

func TestARequestKeepsItsIDAndItsTraceAcrossReplicas(t *testing.T) {
	s := newSite(t)
	log := got(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	defer log.Close()
	spans := tracetest.NewSpanRecorder()
	observe := func(server *Server) {
		server.Logger = slog.New(slog.NewTextHandler(log, nil))
		server.Remote.Tracing = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		server.api = server.observed(server.serveAPI)
	}
	owner, other := s.start(observe), s.start(observe)
	ws := owner.create("fix")

	const traceID = "0af7651916cd43dd8448eb211c80319c"
	path := "/v1/workspaces/" + ws.ID() + "/stat?path=hunter2"
	var ids []string
	for _, own := range []string{"mine-1", "", "not <safe>", strings.Repeat("x", maxRequestID+1)} {
		status, header, body := other.plain(agent, "GET", path, "", httpwire.RequestIDHeader, own,
			"Traceparent", "00-"+traceID+"-b7ad6b7169203331-01")
		id := header.Values(httpwire.RequestIDHeader)
		if status != http.StatusNotFound || len(id) != 1 || (id[0] == own) != (own == "mine-1") ||
			slices.Contains(ids, id[0]) || !strings.Contains(body, `"request_id":"`+id[0]+`"`) {
			t.Fatalf("for the id %q the answer is %d %q %s", own, status, id, body)
		}
		ids = append(ids, id[0])
	}
	_, err := other.as(agent).Named("shop", "fix").Exec(t.Context(), api.ExecRequest{Argv: []string{"absent"}},
		api.Streams{})
	onSocket := fault.From(err).RequestID
	_, err = other.with("berth_wrong").List(t.Context(), api.ListRequest{})
	refused := fault.From(err).RequestID
	other.stop()
	owner.stop()

	logged := string(got(os.ReadFile(log.Name()))(t))
	for text, want := range map[string]int{
		"request_id=mine-1 trace_id=" + traceID: 2, "request_id=" + ids[1]: 2, "request_id=" + onSocket: 2,
		"request_id=" + refused: 1,
	} {
		if n := strings.Count(logged, text); n != want {
			t.Errorf("%s is %d times, not %d, in\n%s", text, n, want, logged)
		}
	}
	const route = "GET /v1/workspaces/{workspace}/stat"
	chains := chainsOf(t, spans.Ended())
	for _, want := range []string{
		route + " > " + route + " > statFile", "POST /v1/workspaces > createWorkspace > provision > start sandbox",
	} {
		if !slices.Contains(chains, want) {
			t.Errorf("there is no %q among\n%s", want, strings.Join(chains, "\n"))
		}
	}
}

// chainsOf names each span with those above it.
func chainsOf(t *testing.T, spans []sdktrace.ReadOnlySpan) (chains []string) {
	for _, s := range spans {
		for _, a := range s.Attributes() {
			if strings.Contains(a.Value.String(), "hunter2") || strings.Contains(a.Value.String(), "berth_") {
				t.Errorf("the span %s has %v", s.Name(), a)
			}
		}
		for chain := s.Name(); ; chain = s.Name() + " > " + chain {
			at := slices.IndexFunc(spans, func(o sdktrace.ReadOnlySpan) bool {
				return o.SpanContext().SpanID() == s.Parent().SpanID()
			})
			if at < 0 {
				chains = append(chains, chain)
				break
			}
			s = spans[at]
		}
	}
	return chains
}

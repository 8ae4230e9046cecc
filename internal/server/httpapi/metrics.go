package httpapi

import (
	"bytes"
	"context"
	"net/http"
	"runtime"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/build"
	"github.com/berth/berth/internal/base/metric"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

const (
	metricsPath = "/metrics"
	// countWait is half of what Prometheus waits by default.
	countWait = 5 * time.Second
)

// metrics counts requests by operation. Its labels come from the routes and the
// error codes, so their number is bounded and they name no tenant.
type metrics struct {
	requests  metric.Counter
	durations metric.Histogram
}

func (m *metrics) record(operation, code string, took time.Duration) {
	labels := metric.Label("operation", operation)
	m.requests.Add(labels.With("code", code), 1)
	m.durations.Observe(labels, took)
}

// serveMetrics answers in Prometheus's text format. It tells of every tenant, so
// the operator of any but the default one is refused.
func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	who := callerOf(r.Context())
	if !who.Role.Covers(ops.Admin) && (who.Role != ops.Operator || who.Tenant != DefaultTenant) {
		httpwire.Fail(w, fault.New(fault.Denied, "the metrics are of all tenants, and not for the token %s", who.Name).
			WithHint("make one for them on the server: berth token create metrics --role operator"))
		return
	}
	var out bytes.Buffer // so that a slow reader holds no lock
	s.metrics.requests.Write(&out, "berth_requests_total", "Requests that have ended, by operation and error code.")
	s.metrics.durations.Write(&out, "berth_request_duration_seconds", "How long requests took.")
	ctx, cancel := context.WithTimeout(r.Context(), countWait)
	defer cancel()
	complete := 1
	if err := s.Runtime.WriteMetrics(ctx, &out); err != nil {
		s.Logger.Warn("some metrics are missing", "error", err)
		complete = 0
	}
	gauge := func(name, help string, value int) {
		metric.WriteGauge(&out, name, help, metric.Series{"": float64(value)})
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	gauge("berth_metrics_complete", "Whether the store could be read for this scrape.", complete)
	gauge("berth_executions", "Assigned sessions with an execution open on this server.", s.router.Executions())
	gauge("berth_busy_workspaces", "Workspaces with running processes on this server.", len(s.Runtime.Busy()))
	gauge("go_goroutines", "Goroutines that exist.", runtime.NumGoroutine())
	gauge("go_memstats_sys_bytes", "Memory obtained from the system.", int(memory.Sys))
	metric.WriteGauge(&out, "berth_build_info", "The running build.",
		metric.Series{metric.Label("version", build.Current().Version): 1})
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = out.WriteTo(w) // it fails only when the client has gone
}

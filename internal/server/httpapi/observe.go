package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/build"
	"github.com/berth/berth/internal/server/access"
)

func (x *exchange) observe(err error, took time.Duration) {
	workspace := ""
	if x.subject != nil {
		workspace = x.subject.ID()
	}
	x.report(x.op.ID, x.caller, workspace, err, took)
}

// report counts and logs a request that has ended: never its query, headers
// or body, which may hold secrets.
func (s *Server) report(operation string, who access.Identity, workspace string, err error, took time.Duration) {
	code, level := "ok", slog.LevelInfo
	attrs := []any{"operation", operation, "tenant", who.Tenant, "token", who.Name}
	if errors.Is(err, errForwarded) {
		code = "forwarded"
	} else if err != nil {
		code = string(fault.From(err).Code)
	}
	if workspace != "" {
		attrs = append(attrs, "workspace", workspace)
	}
	if code == string(fault.Internal) {
		attrs, level = append(attrs, "error", err), slog.LevelError
	} else if s.Remote == nil {
		level = slog.LevelDebug
	}
	s.metrics.record(operation, code, took)
	s.Logger.Log(s.life, level, "request", append(attrs, "code", code, "seconds", took.Seconds())...)
}

var buckets = [...]float64{0.005, 0.025, 0.1, 0.5, 2, 10, 60, 600}

// metrics counts requests by operation. Its labels come from the routes and the
// error codes, so their number is bounded and they name no tenant.
type metrics struct {
	mu         sync.Mutex
	operations map[string]*tally
}

type tally struct {
	codes   map[string]int64
	count   int64
	seconds float64
	// within counts the requests that took at most each of the buckets.
	within [len(buckets)]int64
}

func (m *metrics) record(operation, code string, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.operations == nil {
		m.operations = map[string]*tally{}
	}
	t := cmp.Or(m.operations[operation], &tally{codes: map[string]int64{}})
	m.operations[operation] = t
	t.codes[code]++
	t.count++
	t.seconds += took.Seconds()
	for i, limit := range buckets {
		if took.Seconds() <= limit {
			t.within[i]++
		}
	}
}

func family(w io.Writer, name, kind, help string) {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (m *metrics) write(w io.Writer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := slices.Sorted(maps.Keys(m.operations))
	family(w, "berth_requests_total", "counter", "Requests that have ended, by operation and error code.")
	for _, name := range names {
		codes := m.operations[name].codes
		for _, code := range slices.Sorted(maps.Keys(codes)) {
			fmt.Fprintf(w, "berth_requests_total{operation=%q,code=%q} %d\n", name, code, codes[code])
		}
	}
	const duration = "berth_request_duration_seconds"
	family(w, duration, "histogram", "How long requests took.")
	for _, name := range names {
		t := m.operations[name]
		for i, limit := range buckets {
			fmt.Fprintf(w, "%s_bucket{operation=%q,le=\"%g\"} %d\n", duration, name, limit, t.within[i])
		}
		fmt.Fprintf(w, "%s_bucket{operation=%q,le=\"+Inf\"} %d\n", duration, name, t.count)
		fmt.Fprintf(w, "%s_sum{operation=%q} %g\n", duration, name, t.seconds)
		fmt.Fprintf(w, "%s_count{operation=%q} %d\n", duration, name, t.count)
	}
}

// serveMetrics answers in Prometheus's text format.
func (s *Server) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	var out strings.Builder // so that a slow reader holds no lock
	s.metrics.write(&out)
	gauge := func(name, help string, value int) {
		family(&out, name, "gauge", help)
		fmt.Fprintln(&out, name, value)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	gauge("berth_executions", "Assigned sessions with an execution open on this server.", s.router.Executions())
	gauge("berth_busy_workspaces", "Workspaces with running processes on this server.", len(s.Runtime.Busy()))
	gauge("go_goroutines", "Goroutines that exist.", runtime.NumGoroutine())
	gauge("go_memstats_sys_bytes", "Memory obtained from the system.", int(memory.Sys))
	family(&out, "berth_build_info", "gauge", "The running build.")
	fmt.Fprintf(&out, "berth_build_info{version=%q} 1\n", build.Current().Version)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	fmt.Fprint(w, out.String())
}

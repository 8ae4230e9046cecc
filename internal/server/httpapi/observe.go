package httpapi

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/server/access"
)

const maxRequestID = 128

// observed gives each request to a server that others reach an id and, if traces are on,
// a span. Both are put among its headers, and so go along when it is forwarded.
func (s *Server) observed(next http.HandlerFunc) http.Handler {
	if s.Remote == nil {
		return next
	}
	named := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get(httpwire.RequestIDHeader)
		if !isRequestID(id) {
			id = rand.Text()
		}
		r.Header.Set(httpwire.RequestIDHeader, id)
		w.Header().Set(httpwire.RequestIDHeader, id)
		if span := trace.SpanFromContext(r.Context()); span.SpanContext().IsValid() {
			span.SetAttributes(attribute.String("berth.request_id", id))
			propagation.TraceContext{}.Inject(r.Context(), propagation.HeaderCarrier(r.Header))
		}
		next(w, r.WithContext(context.WithValue(r.Context(), requestIDKey{}, id)))
	})
	if s.Remote.Tracing == nil {
		return named
	}
	return otelhttp.NewHandler(named, "",
		otelhttp.WithTracerProvider(s.Remote.Tracing), otelhttp.WithPropagators(propagation.TraceContext{}),
		otelhttp.WithFilter(func(r *http.Request) bool {
			return r.URL.Path != httpwire.HealthPath && r.URL.Path != readyPath && r.URL.Path != metricsPath
		}))
}

// isRequestID reports whether a caller's own is safe to repeat in a log, a header and a terminal.
func isRequestID(id string) bool {
	return id != "" && len(id) <= maxRequestID && !strings.ContainsFunc(id, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') &&
			!strings.ContainsRune("-_.:=+/", r)
	})
}

type requestIDKey struct{}

// about returns what a line in the log says of its request.
func about(ctx context.Context) slog.Attr {
	var attrs []any
	if id, _ := ctx.Value(requestIDKey{}).(string); id != "" {
		attrs = append(attrs, "request_id", id)
	}
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		attrs = append(attrs, "trace_id", span.TraceID().String())
	}
	return slog.Group("", attrs...)
}

// nameRoute names a request's span by the pattern that it matched.
func nameRoute(r *http.Request) {
	if span := trace.SpanFromContext(r.Context()); span.IsRecording() {
		_, route, _ := strings.Cut(r.Pattern, " ")
		span.SetName(r.Pattern)
		span.SetAttributes(attribute.String("http.route", route))
	}
}

func (x *exchange) observe(ctx context.Context, err error, took time.Duration) {
	workspace := ""
	if x.subject != nil {
		workspace = x.subject.ID()
	}
	x.report(ctx, x.op.ID, x.caller, workspace, err, took)
}

// report counts and logs a request that has ended, and describes its span: never with its
// query, headers or body, which may hold secrets.
func (s *Server) report(
	ctx context.Context, operation string, who access.Identity, workspace string, err error, took time.Duration,
) {
	code, level := "ok", slog.LevelInfo
	attrs := []any{"operation", operation, "tenant", who.Tenant, "token", who.Name, about(ctx)}
	if errors.Is(err, errForwarded) {
		code = "forwarded"
	} else if err != nil {
		code = string(fault.From(err).Code)
	}
	span := trace.SpanFromContext(ctx)
	span.SetName(operation) // one of E2B's has only the request's span
	span.SetAttributes(attribute.String("berth.tenant", who.Tenant), attribute.String("berth.code", code))
	if workspace != "" {
		attrs = append(attrs, "workspace", workspace)
		span.SetAttributes(attribute.String("berth.workspace", workspace))
	}
	if code == string(fault.Internal) {
		attrs, level = append(attrs, "error", err), slog.LevelError
	} else if s.Remote == nil {
		level = slog.LevelDebug
	}
	s.metrics.record(operation, code, took)
	s.Logger.Log(s.life, level, "request", append(attrs, "code", code, "seconds", took.Seconds())...)
}

package tracing

import (
	"compress/gzip"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
)

// otlp reads variables such as ENDPOINT=x, which stands for OTEL_EXPORTER_OTLP_ENDPOINT=x.
func otlp(entries ...string) (*exporter, error) {
	return newExporter(func(name string) string {
		for _, entry := range entries {
			if value, is := strings.CutPrefix(entry, strings.TrimPrefix(name, "OTEL_EXPORTER_OTLP_")+"="); is {
				return value
			}
		}
		return ""
	})
}

func TestTheStandardVariablesSayWhereTracesGo(t *testing.T) {
	const base = "ENDPOINT=http://collector:4318"
	for want, settings := range map[string][]string{
		"off": {"", "PROTOCOL=grpc", base + " OTEL_SDK_DISABLED=TRUE",
			base + " OTEL_TRACES_EXPORTER=none"},
		"http://collector:4318/v1/traces":       {base, base + "/", base + " PROTOCOL=grpc TRACES_PROTOCOL=http/json"},
		"http://collector:4318/otlp/v1/traces":  {base + "/otlp"},
		"https://traces.example.com/in":         {base + " TRACES_ENDPOINT=https://traces.example.com/in"},
		"http://localhost:4318/v1/traces":       {"OTEL_TRACES_EXPORTER=otlp"},
		"use http/protobuf or http/json":        {base + " PROTOCOL=grpc"},
		"write it as http://HOST:4318":          {"ENDPOINT=collector:4318"},
		"write it as NAME=VALUE":                {base + " HEADERS=hunter2", base + " HEADERS=key=hunter2%0a"},
		"berth has only otlp and none":          {"OTEL_TRACES_EXPORTER=zipkin"},
		"no number of milliseconds":             {base + " TIMEOUT=10s"},
		"/no/such/roots has no PEM certificate": {base + " CERTIFICATE=/no/such/roots"},
	} {
		for _, setting := range settings {
			got := "off"
			if e, err := otlp(strings.Fields(setting)...); err != nil {
				got = err.Error()
			} else if e != nil {
				got = e.endpoint.String()
			}
			if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
				t.Errorf("%s gives %q, want %q", setting, got, want)
			}
		}
	}
}

func oneSpan() []sdktrace.ReadOnlySpan {
	id := func(n byte) trace.SpanContext {
		return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{15: 1}, SpanID: trace.SpanID{7: n}})
	}
	return tracetest.SpanStubs{{
		Name: "get\xff", SpanContext: id(3), Parent: id(2), SpanKind: trace.SpanKindServer,
		StartTime: time.Unix(1, 0), EndTime: time.Unix(2, 0),
		Status: sdktrace.Status{Code: codes.Error, Description: "x"},
		Attributes: []attribute.KeyValue{
			attribute.Int("i", -1), attribute.Bool("b", true), attribute.Float64("f", 0.5),
		},
		Events:   []sdktrace.Event{{Name: "e", Time: time.Unix(1, 5)}},
		Resource: resource.NewSchemaless(attribute.String("service.name", "berth")),

		InstrumentationScope: instrumentation.Scope{Name: "berth"},
	}}.Snapshots()
}

// These were checked by decoding them with OpenTelemetry's own generated code.
const (
	asProtobuf = "0ab0010a190a170a0c736572766963652e6e616d6512070a0562657274681292010a090a05626572746812001284010a" +
		"1000000000000000000000000000000001120800000000000000031a002a06676574efbfbd30023900ca9a3b00000000" +
		"4100943577000000004a100a0169120b18ffffffffffffffffff014a070a0162120210014a0e0a016612092100000000" +
		"0000e03f5a0c0905ca9a3b000000001201657a05120178180222080000000000000002"
	asJSON = `{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"berth` +
		`"}}]},"scopeSpans":[{"scope":{"name":"berth","version":""},"spans":[{"attributes":[{"key":"i","v` +
		`alue":{"intValue":"-1"}},{"key":"b","value":{"boolValue":true}},{"key":"f","value":{"doubleValue` +
		`":0.5}}],"endTimeUnixNano":"2000000000","events":[{"attributes":[],"name":"e","timeUnixNano":"10` +
		`00000005"}],"kind":2,"name":"get\ufffd","parentSpanId":"0000000000000002","spanId":"000000000000` +
		`0003","startTimeUnixNano":"1000000000","status":{"code":2,"message":"x"},"traceId":"000000000000` +
		`00000000000000000001","traceState":""}]}]}]}`
)

func TestSpansAreWrittenInBothEncodings(t *testing.T) {
	m := request(oneSpan())
	if got := hex.EncodeToString(m.protobuf()); got != asProtobuf {
		t.Errorf("as protobuf it is %s", got)
	}
	if got, err := json.Marshal(m); string(got) != asJSON {
		t.Errorf("as JSON it is %s, %v", got, err)
	}
}

func TestABatchIsSentAgainOnlyAfterAPassingFailure(t *testing.T) {
	for first, wantTries := range map[int]int32{200: 1, 503: 2, 429: 2, 400: 1, 500: 1, 307: 1} {
		var tries atomic.Int32
		collector := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			unpacked, err := gzip.NewReader(r.Body)
			if err != nil {
				t.Error(err)
				return
			}
			body, _ := io.ReadAll(unpacked)
			if hex.EncodeToString(body) != asProtobuf || r.Header.Get("Authorization") != "Basic a=" ||
				r.Header.Get("Content-Type") != "application/x-protobuf" || r.URL.Path != "/v1/traces" {
				t.Errorf("the collector got %s %v %x", r.URL, r.Header, body)
			}
			if tries.Add(1) == 1 {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(first)
			}
		}))
		defer collector.Close()
		roots := filepath.Join(t.TempDir(), "roots.pem")
		root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: collector.Certificate().Raw})
		if err := os.WriteFile(roots, root, 0o600); err != nil {
			t.Fatal(err)
		}
		e, err := otlp("ENDPOINT="+collector.URL, "CERTIFICATE="+roots, "COMPRESSION=gzip", "TIMEOUT=0",
			"HEADERS= Authorization = Basic%20a= ,")
		if err != nil {
			t.Fatal(err)
		}
		err = e.ExportSpans(t.Context(), oneSpan())
		if sent := first == 200 || wantTries == 2; tries.Load() != wantTries || (err == nil) != sent {
			t.Errorf("after a %d there were %d tries, and then %v", first, tries.Load(), err)
		}
	}
}

func TestACallerCannotMakeABatchLarge(t *testing.T) {
	var size atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		size.Store(r.ContentLength)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	provider, stop := Start(t.Context(), slog.New(slog.DiscardHandler))
	defer stop()
	_, s := provider.Tracer("test").Start(t.Context(), "GET",
		trace.WithAttributes(attribute.String("url.path", strings.Repeat("x", 60_000))))
	s.End()
	err := provider.(*sdktrace.TracerProvider).ForceFlush(t.Context())
	if n := size.Load(); err != nil || n < longestValue || n > 4096 {
		t.Errorf("the batch has %d bytes: %v", n, err)
	}
}

// Package tracing sends a server's traces to the collector that the standard OTEL_*
// variables name.
//
// OpenTelemetry's SDK samples and batches them. The exporter is berth's own, because
// the SDK's links protobuf and gRPC, whose initialisation every command would pay for.
package tracing

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/net/http/httpguts"

	"github.com/berth/berth/internal/base/build"
)

const (
	defaultTimeout = 10 * time.Second
	// flushWait is how long a collector can hold up a shutdown.
	flushWait = 3 * time.Second
	// longestValue is the default for an attribute. Anybody can choose a path or a user agent, and
	// a collector refuses a batch that is too large, with everybody's spans.
	longestValue = 256
)

// Start returns nil if no traces are asked for. So it does for settings that cannot work,
// which it logs: a platform may set them for all of its programs. Stop sends what is left.
func Start(ctx context.Context, log *slog.Logger) (provider trace.TracerProvider, stop func()) {
	e, err := newExporter(os.Getenv)
	if err != nil {
		log.Error("traces are off", "error", err)
	}
	if e == nil {
		return nil, func() {}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed", "error", err) }))
	host, _ := os.Hostname()
	about, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", "berth"), attribute.String("service.version", build.Current().Version),
		attribute.String("host.name", host),
	), resource.WithFromEnv())
	if err != nil { // it has all that could be read
		otel.Handle(err)
	}
	limits := sdktrace.NewSpanLimits()
	if limits.AttributeValueLengthLimit < 0 {
		limits.AttributeValueLengthLimit = longestValue
	}
	sdk := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(e), sdktrace.WithResource(about), sdktrace.WithRawSpanLimits(limits))
	log.Info("sending traces", "host", e.endpoint.Host)
	return sdk, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushWait)
		defer cancel()
		if err := sdk.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}
}

// variables looks up the environment.
type variables func(name string) string

func (v variables) get(name string) string { return strings.TrimSpace(v(name)) }

// option is one of the exporter's, for which that of traces outranks that of all signals.
func (v variables) option(name string) string {
	return cmp.Or(v.get("OTEL_EXPORTER_OTLP_TRACES_"+name), v.get("OTEL_EXPORTER_OTLP_"+name))
}

// newExporter returns nil if none is asked for. Its errors quote no value that may hold a credential.
func newExporter(v variables) (_ *exporter, err error) {
	switch kind := strings.ToLower(v.get("OTEL_TRACES_EXPORTER")); {
	case strings.EqualFold(v.get("OTEL_SDK_DISABLED"), "true"), kind == "none", kind+v.option("ENDPOINT") == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and berth has only otlp and none", kind)
	}
	e := &exporter{timeout: defaultTimeout}
	switch protocol := strings.ToLower(v.option("PROTOCOL")); protocol {
	case "", "http/protobuf":
	case "http/json":
		e.json = true
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; use http/protobuf or http/json, "+
			"which a collector takes on port 4318", protocol)
	}
	compression := strings.ToLower(v.option("COMPRESSION"))
	if e.gzip = compression == "gzip"; !e.gzip && compression != "" && compression != "none" {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_COMPRESSION is %q; use gzip or none", compression)
	}
	if text := v.option("TIMEOUT"); text != "" {
		ms, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_TIMEOUT is %q, and no number of milliseconds", text)
		}
		e.timeout = time.Duration(ms) * time.Millisecond
	}
	e.endpoint, err = v.endpoint()
	if err != nil {
		return nil, err
	}
	e.header, err = v.header()
	if err != nil {
		return nil, err
	}
	security, err := v.tls()
	if err != nil {
		return nil, err
	}
	e.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: security}
	return e, nil
}

func (v variables) endpoint() (*url.URL, error) {
	u, err := url.Parse(cmp.Or(v.option("ENDPOINT"), "http://localhost:4318"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT is no URL; write it as http://HOST:4318")
	}
	if v.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		u = u.JoinPath("v1/traces")
	}
	return u, nil
}

func (v variables) header() (http.Header, error) {
	header := http.Header{}
	for pair := range strings.SplitSeq(v.option("HEADERS"), ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, escaped, paired := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if !paired || err != nil || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("OTEL_EXPORTER_OTLP_HEADERS cannot be read; write it as NAME=VALUE,NAME=VALUE")
		}
		header.Add(name, value)
	}
	return header, nil
}

func (v variables) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if file := v.option("CERTIFICATE"); file != "" {
		roots, err := os.ReadFile(file)
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, errors.Join(fmt.Errorf("OTEL_EXPORTER_OTLP_CERTIFICATE: %s has no PEM certificate", file), err)
		}
	}
	if cert, key := v.option("CLIENT_CERTIFICATE"), v.option("CLIENT_KEY"); cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

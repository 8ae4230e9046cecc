package tracing

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/berth/berth/internal/base/build"
)

const (
	firstPause = 200 * time.Millisecond
	attempts   = 6
)

// exporter speaks OTLP over HTTP.
type exporter struct {
	endpoint   *url.URL
	header     http.Header
	transport  *http.Transport
	json, gzip bool
	// timeout bounds a batch with all its tries, unless it is zero.
	timeout time.Duration
}

// ExportSpans implements [sdktrace.SpanExporter].
func (e *exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if e.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.timeout)
		defer cancel()
	}
	body, header, err := e.encode(request(spans))
	if err != nil {
		return err
	}
	for try, pause := 1, firstPause; ; try, pause = try+1, 2*pause {
		again, after, err := e.post(ctx, body, header)
		if err == nil {
			return nil
		}
		lost := fmt.Errorf("%d spans were not sent to %s: %w", len(spans), e.endpoint.Host, err)
		if !again || try == attempts {
			return lost
		}
		select {
		case <-ctx.Done():
			return lost
		case <-time.After(max(after, pause/2+rand.N(pause))):
		}
	}
}

func (e *exporter) encode(m message) (body []byte, header http.Header, err error) {
	header = e.header.Clone()
	header.Set("User-Agent", "berth/"+build.Current().Version)
	if e.json {
		header.Set("Content-Type", "application/json")
		body, err = json.Marshal(m)
	} else {
		header.Set("Content-Type", "application/x-protobuf")
		body = m.protobuf()
	}
	if err != nil || !e.gzip {
		return body, header, err
	}
	header.Set("Content-Encoding", "gzip")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(body) // Close reports a failure too
	err = packer.Close()
	return packed.Bytes(), header, err
}

// post says whether OTLP allows another try after a failure, and how long the collector asks to be left alone.
func (e *exporter) post(ctx context.Context, body []byte, h http.Header) (again bool, after time.Duration, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return false, 0, err
	}
	req.Header = h
	// No redirect is followed, since the headers may hold a credential.
	resp, err := e.transport.RoundTrip(req)
	if err != nil {
		return true, 0, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection can be used again
	if resp.StatusCode/100 == 2 {
		return false, 0, nil
	}
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
	passing := []int{
		http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}
	err = fmt.Errorf("it answered %s", resp.Status)
	return slices.Contains(passing, resp.StatusCode), time.Duration(seconds) * time.Second, err
}

// Shutdown implements [sdktrace.SpanExporter].
func (e *exporter) Shutdown(context.Context) error {
	e.transport.CloseIdleConnections()
	return nil
}

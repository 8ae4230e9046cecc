package daemon

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestServeSendsItsLastTracesBeforeItEnds(t *testing.T) {
	batches := make(chan string, 100)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		batches <- string(body)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
	t.Setenv("OTEL_SERVICE_NAME", "sandboxes")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
	ctx, stop := context.WithCancel(caller.WithEnv(t.Context(), append(gittest.Env(), "BERTH_HOME="+t.TempDir())))
	defer stop()
	var refusal error
	must(t,
		Serve(ctx, ServeOptions{Listen: "127.0.0.1:0", Rate: 1}, slog.New(slog.DiscardHandler), func(url string) error {
			defer stop()
			c, err := client.New(client.Options{Server: url, Token: "berth_wrong"})
			if err == nil {
				_, refusal = c.List(ctx, api.ListRequest{})
			}
			return err
		}))
	if len(batches) != 1 || fault.From(refusal).RequestID == "" {
		t.Fatalf("there are %d batches, after the refusal %+v", len(batches), refusal)
	}
	batch := <-batches
	for _, want := range []string{`"sandboxes"`, `"/v1/workspaces"`, `"401"`, fault.From(refusal).RequestID} {
		if !strings.Contains(batch, want) {
			t.Errorf("%s is not in %s", want, batch)
		}
	}
}

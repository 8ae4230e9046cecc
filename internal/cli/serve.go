package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/server/daemon"
	"github.com/berth/berth/internal/server/httpapi"
)

func (a *app) serveCommand() *cobra.Command {
	var (
		o        daemon.ServeOptions
		describe bool
	)
	cmd := a.command(&cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API to other people and machines",
		Long: `Serve the HTTP API, with MCP, until a signal arrives. Callers need a token
(berth token) and can use only registered repositories (berth repo). Any address
but loopback needs TLS. Replicas that share a PostgreSQL store form a fleet.

It prints its URL on stdout, and logs to stderr in JSON. It sends traces where
OTEL_EXPORTER_OTLP_ENDPOINT says.`,
		Example: `berth serve
berth serve --listen :7433 --tls-cert cert.pem --tls-key key.pem`,
	}, func(ctx context.Context, _ []string) error {
		a.progress.stop()
		if describe {
			return json.NewEncoder(a.output()).Encode(httpapi.Document())
		}
		o.Store = a.storeURL(o.Store)
		return daemon.Serve(ctx, o, slog.New(slog.NewJSONHandler(a.stderr, nil)), func(url string) error {
			return a.printf(map[string]string{"url": url}, "%s", url)
		})
	})
	flags := cmd.Flags()
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:7433", "listen on `HOST:PORT`")
	flags.StringVar(&o.Store, "store", "", storeUsage)
	flags.StringVar(&o.CertFile, "tls-cert", "", "the certificate's PEM `FILE`")
	flags.StringVar(&o.KeyFile, "tls-key", "", "the private key's PEM `FILE`")
	flags.StringVar(&o.Advertise, "advertise", "", "the `URL` at which other replicas reach this one")
	flags.StringArrayVar(&o.Hosts, "host", nil, "also answer to `NAME`, beside the certificate's names")
	flags.StringArrayVar(&o.Origins, "origin", nil, "let web pages from `ORIGIN` call")
	flags.StringVar(&o.Previews, "preview-url", "", "serve previews at the hosts just below `URL`")
	flags.IntVar(&o.Rate, "rate", 1000, "allow each token `N` requests a second")
	flags.BoolVar(&describe, "openapi", false, "print the OpenAPI description instead of serving")
	return cmd
}

const storeUsage = "keep state in PostgreSQL at `URL` (or $BERTH_STORE)"

func (a *app) storeURL(flag string) string {
	return strings.TrimSpace(cmp.Or(flag, a.env.Get("BERTH_STORE")))
}

package berth

import (
	"bytes"
	"cmp"
	"context"
	"io"
)

// WriteMetrics describes the workspaces, sandboxes, spares, disk and failures of all
// tenants, in Prometheus's text format. If the store fails, it writes what it has
// without that, and returns the error.
func (rt *Runtime) WriteMetrics(ctx context.Context, w io.Writer) error {
	var text bytes.Buffer
	incomplete := rt.metrics.Write(ctx, &text, rt.tenant)
	_, err := text.WriteTo(w)
	return cmp.Or(err, incomplete)
}

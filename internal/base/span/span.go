// Package span adds to the trace that a context belongs to. Outside one it does nothing.
package span

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/berth/berth/fault"
)

// Start begins a span. Of the error that ends it only the code is recorded, since
// a message may quote a command or its output.
func Start(ctx context.Context, name string, attrs ...attribute.KeyValue) (_ context.Context, end func(error)) {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return ctx, func(error) {}
	}
	ctx, s := parent.TracerProvider().Tracer("berth").Start(ctx, name, trace.WithAttributes(attrs...))
	return ctx, func(err error) {
		if err != nil {
			code := fault.From(err).Code
			s.SetAttributes(attribute.String("error.type", string(code)))
			if !code.Rejects() && code != fault.Canceled {
				s.SetStatus(codes.Error, string(code))
			}
		}
		s.End()
	}
}
